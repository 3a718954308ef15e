"""The MinAtar games as environments with autoreset, and their `EnvFactory`."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import FrozenConfigDict

from repr_jax.data.specs import Spec
from repr_jax.envs.compiled import JaxVectorEnv
from repr_jax.envs.minatar import asterix, breakout, freeway, seaquest, space_invaders
from repr_jax.envs.minatar.grid import Bitboard, unpack_channels
from repr_jax.envs.protocols import Policy
from repr_jax.utils.types import PRNGKey, PyTree


class Game(Protocol):
    """The functions of a game's module. Each is pure, and is for a single environment."""

    def reset(self, key: PRNGKey) -> PyTree:
        """Returns the first state of an episode."""

    def step(
        self, state: PyTree, action: jax.Array, key: PRNGKey
    ) -> tuple[PyTree, jax.Array, jax.Array]:
        """Returns `(next_state, reward, terminated)`."""

    def render_channels(self, state: PyTree) -> Sequence[Bitboard]:
        """Returns the channels of the observation."""


GAMES: dict[str, Game] = {
    "asterix": asterix,
    "breakout": breakout,
    "freeway": freeway,
    "seaquest": seaquest,
    "space_invaders": space_invaders,
}


@dataclasses.dataclass(frozen=True)
class MinAtarEnv:
    """The `JaxEnv` of a game.

    Freeway ends only at a time limit that its observations do not show, so that is a truncation.
    As a termination, it would reach every environment in the same rollout, and the resulting TD
    errors can make a teacher collapse.
    """

    game: Game

    def reset(self, key: PRNGKey) -> tuple[jax.Array, PyTree]:
        """See `JaxEnv.reset`."""
        state = self.game.reset(key)
        return unpack_channels(self.game.render_channels(state)), state

    def step(
        self, key: PRNGKey, state: PyTree, action: jax.Array
    ) -> tuple[jax.Array, PyTree, jax.Array, jax.Array, jax.Array]:
        """See `JaxEnv.step`."""
        step_key, reset_key = jax.random.split(key)
        state, reward, is_done = self.game.step(state, action, step_key)
        state = jax.tree.map(
            lambda initial, current: jnp.where(is_done, initial, current),
            self.game.reset(reset_key),
            state,
        )
        observation = unpack_channels(self.game.render_channels(state))
        truncated = is_done & (self.game is freeway)
        return observation, state, reward.astype(jnp.float32), is_done & ~truncated, truncated


@dataclasses.dataclass(frozen=True)
class MinAtarFactory:
    """The `EnvFactory` of a MinAtar game.

    Attributes:
        name: A key of `GAMES`.
        config: The task's `env` config.
    """

    name: str
    config: FrozenConfigDict
    # Seaquest has the most channels, 10. Padding to that lets one network take all five games.
    spec = Spec(shape=(10, 10, 10), outputs=6, binary=True)
    library = "repr-jax"
    frame_rate = 15
    has_public_observations = True
    has_device_envs = True  # A sweep can therefore map its seeds.

    def make_vector_env(self, num_envs: int, training: bool) -> JaxVectorEnv:
        """Constructs a vector environment. See `EnvFactory.make_vector_env`."""
        env = MinAtarEnv(GAMES[self.name])
        return JaxVectorEnv(env, self.spec, num_envs, training, self.config.sticky_actions)

    def render_episode(self, policy: Policy, key: PRNGKey) -> Iterator[np.ndarray]:
        """Yields the `[10, 10, 3]` RGB frames of one episode of `policy`, which may be endless."""
        envs = self.make_vector_env(1, training=True)  # Only training rollouts have observations.
        state = envs.init(key)
        for step in itertools.count():
            state, rollout = envs.collect_rollout(state, policy, jax.random.fold_in(key, step), 1)()
            yield self.spec.to_rgb(np.asarray(rollout.observations)[0, 0])
            if rollout.episode_done.item():
                return
