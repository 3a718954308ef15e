"""Rollout collection for environments written in JAX. A whole rollout is one `lax.scan`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from flax import struct

from repr_jax.data.specs import Spec
from repr_jax.data.transitions import Rollout
from repr_jax.envs.protocols import Policy
from repr_jax.utils.types import PRNGKey, PyTree


class JaxEnv(Protocol):
    """A hashable, pure-JAX environment with autoreset and `[H, W, C]` observations in [0, 1]."""

    def reset(self, key: PRNGKey) -> tuple[jax.Array, PyTree]:
        """Returns `(observation, env_state)`."""

    def step(
        self, key: PRNGKey, state: PyTree, action: jax.Array
    ) -> tuple[jax.Array, PyTree, jax.Array, jax.Array, jax.Array]:
        """Returns `(observation, env_state, reward, terminated, truncated)`."""


@runtime_checkable
class PaddingAwarePolicy(Protocol):
    """A `Policy` that can skip the computation on channels that are always zero."""

    def skip_padded_channels(self, channel_count: int) -> Policy:
        """Returns a policy that reads only the first `channel_count` channels."""


class JaxVectorState(struct.PyTreeNode):
    """The checkpointed state of N environments."""

    env_state: PyTree  # The `JaxEnv`'s state, with a leading axis of N.
    observations: jax.Array  # [N, H, W, C] uint8
    first: jax.Array  # [N] bool. The observation is the first of its episode.
    actions: jax.Array  # [N]. The last actions executed, which sticky actions repeat.
    scores: jax.Array  # [N]. The episode returns up to the last step.


@dataclasses.dataclass(frozen=True)
class JaxVectorEnv:
    """A `VectorEnv` that maps a `JaxEnv` with `jax.vmap`.

    Attributes:
        env: The environment.
        spec: Observations are scaled to 0..255 and zero-padded to this spec's channel count.
        num_envs: The number of copies.
        training: If False, `Rollout.observations` is None.
        sticky_actions: The probability that the previous action replaces the selected one. As in
            MinAtar, that action is 0 at first, and is kept from one episode to the next.
    """

    env: JaxEnv
    spec: Spec
    num_envs: int
    training: bool
    sticky_actions: float = 0.0

    @functools.partial(jax.jit, static_argnums=0)
    def init(self, key: PRNGKey) -> JaxVectorState:
        """Resets every environment and returns the initial state."""
        observations, env_state = jax.vmap(self.env.reset)(jax.random.split(key, self.num_envs))
        return JaxVectorState(
            env_state=env_state,
            observations=self._encode_observations(observations),
            first=jnp.ones(self.num_envs, bool),
            actions=jnp.zeros(self.num_envs, int),
            scores=jnp.zeros(self.num_envs),
        )

    def collect_rollout(
        self, state: JaxVectorState, policy: Policy, key: PRNGKey, num_steps: int
    ) -> Callable[[], tuple[JaxVectorState, Rollout]]:
        """Starts collecting a rollout. See `VectorEnv.collect_rollout`."""
        result = self.scan_rollout(state, policy, key, num_steps)
        return lambda: result

    @functools.partial(jax.jit, static_argnums=(0, 4))
    def scan_rollout(
        self, state: JaxVectorState, policy: Policy, key: PRNGKey, num_steps: int
    ) -> tuple[JaxVectorState, Rollout]:
        """Computes a rollout. See `DeviceVectorEnv.scan_rollout`."""
        channel_count = jax.eval_shape(self.env.reset, key)[0].shape[-1]
        if isinstance(policy, PaddingAwarePolicy):
            policy = policy.skip_padded_channels(channel_count)
        step_fn = functools.partial(self._step_envs, policy)
        state, fields = jax.lax.scan(step_fn, state, jax.random.split(key, num_steps))
        return state, Rollout(
            **fields, last_observations=state.observations, channel_count=channel_count
        )

    def _step_envs(
        self, policy: Policy, state: JaxVectorState, key: PRNGKey
    ) -> tuple[JaxVectorState, dict[str, PyTree]]:
        """Returns the next state, and this step's `Rollout` fields."""
        policy_key, sticky_key, env_key = jax.random.split(key, 3)
        selected_actions, outputs = policy(state.observations, policy_key)
        actions = selected_actions
        if self.sticky_actions:
            repeat = jax.random.bernoulli(sticky_key, self.sticky_actions, actions.shape)
            actions = jnp.where(repeat, state.actions, selected_actions)
        observations, env_state, rewards, terminated, truncated = jax.vmap(self.env.step)(
            jax.random.split(env_key, self.num_envs), state.env_state, actions
        )
        episode_done = terminated | truncated
        scores = jnp.where(state.first, 0.0, state.scores) + rewards
        fields = {
            "observations": state.observations if self.training else None,
            "first": state.first,
            "actions": selected_actions,
            "outputs": outputs,
            "rewards": rewards.astype(jnp.float32),
            "terminated": terminated.astype(bool),
            "episode_done": episode_done,
            "scores": scores,
        }
        next_state = JaxVectorState(
            env_state=env_state,
            observations=self._encode_observations(observations),
            first=episode_done,
            actions=actions,
            scores=scores,
        )
        return next_state, fields

    def _encode_observations(self, observations: jax.Array) -> jax.Array:
        channel_padding = self.spec.shape[-1] - observations.shape[-1]
        pixels = (observations * 255).astype(jnp.uint8)
        return jnp.pad(pixels, [(0, 0), (0, 0), (0, 0), (0, channel_padding)])
