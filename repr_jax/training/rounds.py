"""The rounds of the actor-learner loop: what they need of a learner, and their schedule.

The iteration at step s collects the rollout that starts at s, and learns from the one that ends at
s. The policy therefore lags the learner by exactly one round, whichever of the two is faster.
"""

from typing import Any, Protocol

import jax
from jax.typing import ArrayLike

from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.envs.protocols import EnvFactory
from repr_jax.training.learners.base import RoundSize
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import Metrics, PRNGKey, PyTree


class Learner(Protocol):
    """What the loop trains: a pytree, whose state is a `LearnerState` if it trains a model.

    `steps` and every `step` count agent steps, over all environments. `make_policy`, `record`,
    `plan_updates` and `apply_updates` are pure, and the loop compiles them.
    """

    @property
    def round_size(self) -> RoundSize: ...

    @property
    def steps(self) -> int: ...

    @property
    def warmup_steps(self) -> int:
        """A rollout that ends at or before this step is recorded, but followed by no update."""

    @property
    def updates_per_round(self) -> int:
        """The number of updates U after each rollout."""

    def init(self, key: PRNGKey) -> PyTree:
        """Returns the state before training."""

    def calibrate(self, state: PyTree, env_factory: EnvFactory, key: PRNGKey) -> PyTree:
        """Returns the state with any statistics that it needs from the environment."""

    def make_policy(self, state: PyTree, step: ArrayLike) -> EpsilonGreedy | None:
        """Returns the policy for the rollout that starts at `step`, or None to collect none.

        It must not share arrays with `state`, which is donated while the policy is in use.
        """

    def record(self, state: PyTree, rollout: Any) -> PyTree:
        """Stores a `Rollout`, which is None if there was no policy."""

    def plan_updates(self, state: PyTree, rollout: Any, key: PRNGKey) -> PyTree:
        """Returns the [U, ...] inputs of the updates after a recorded rollout, such as keys."""

    def apply_updates(self, state: PyTree, rollout: Any, plan: PyTree) -> tuple[PyTree, Metrics]:
        """Applies an update for each row of a slice of the plan. Each metric has a row for each."""

    def get_result(self, state: PyTree) -> PyTree:
        """Returns the result of training."""


def derive_round_keys(key: PRNGKey, step: int | jax.Array) -> tuple[PRNGKey, PRNGKey]:
    """Returns the keys of the rollout that starts at `step`, and of the update at `step`."""
    return derive_key(key, "play", step), derive_key(key, "learn", step)


def has_update(learner: Learner, chunk_start: Any, step: Any) -> Any:
    """Returns whether the iteration at `step` updates the learner. Steps may be arrays."""
    return (step > chunk_start) & (step > learner.warmup_steps)
