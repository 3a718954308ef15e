"""The interfaces through which training and evaluation use an environment."""

from collections.abc import Callable, Iterator
from typing import Protocol, runtime_checkable

import jax
import numpy as np

from repr_jax.data.specs import Spec
from repr_jax.data.transitions import Rollout
from repr_jax.utils.types import PRNGKey, PyTree

type Policy = Callable[[jax.Array, PRNGKey], tuple[jax.Array, jax.Array]]
"""A callable pytree: `(observations [B, H, W, C], key) -> (actions [B], network outputs)`."""


class VectorEnv(Protocol):
    """Copies of one environment that step together. Each resets when its episode is done.

    With `training=False`, a copy may stop stepping after its first episode instead.
    """

    def init(self, key: PRNGKey) -> PyTree:
        """Returns the initial value of the part of the state that can be checkpointed."""

    def collect_rollout(
        self, state: PyTree, policy: Policy, key: PRNGKey, num_steps: int
    ) -> Callable[[], tuple[PyTree, Rollout]]:
        """Starts a rollout. The loop then starts its updates, and calls the result on this thread.

        Args:
            state: From `init` or from the previous rollout.
            policy: Selects the actions.
            key: Seeds the policy and the environments.
            num_steps: The rollout length T.

        Returns:
            A function that blocks until the rollout is complete, then returns the next state and
            the rollout, whose arrays are `[T, num_envs, ...]`.
        """


@runtime_checkable
class DeviceVectorEnv(VectorEnv, Protocol):
    """A hashable `VectorEnv` written in JAX, so that a chunk of training is one compiled loop."""

    def scan_rollout(
        self, state: PyTree, policy: Policy, key: PRNGKey, num_steps: int
    ) -> tuple[PyTree, Rollout]:
        """Computes the result of `collect_rollout`, as a pure function that can be traced."""


class EnvFactory(Protocol):
    """Describes one reinforcement-learning task and constructs its environments.

    Reports show its real observations only if it also has `has_public_observations = True`.
    """

    @property
    def spec(self) -> Spec:
        """The observation shape and action count."""

    @property
    def library(self) -> str:
        """The distribution that implements the environment. Its version affects the results."""

    @property
    def frame_rate(self) -> float:
        """Environment steps per second of video."""

    def make_vector_env(self, num_envs: int, training: bool) -> VectorEnv:
        """Constructs a vector environment.

        Args:
            num_envs: The number of copies.
            training: If False, a rollout may omit its observations, actions and outputs, and is
                valid only for each copy's first episode.

        Returns:
            The vector environment.
        """

    def render_episode(self, policy: Policy, key: PRNGKey) -> Iterator[np.ndarray]:
        """Yields a `[H, W, 3]` uint8 RGB frame for each step of one episode of `policy`."""
