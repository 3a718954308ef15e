"""The base class of a reinforcement learner that `stm.learner` names as `module:Class`."""

import abc
from typing import Any, ClassVar

import jax
import optax
from jax.typing import ArrayLike
from ml_collections import FrozenConfigDict

from repr_jax.agents.train_state import TrainState
from repr_jax.data.specs import Spec
from repr_jax.data.transitions import Unrolls
from repr_jax.utils.types import Metrics, Params, PRNGKey


class RolloutLearner(abc.ABC):
    """Learns from each rollout, in mini-batches of whole unrolls. Every method is pure.

    Attributes:
        actor_critic: Whether the network's outputs are action logits and then the state's value,
            rather than Q-values. Declare it on the class.
        config: The sections that identify a teacher in the cache: `seed`, `precision`, `env` and
            `stm`, which has the learner's own keys in `stm.options`.
        spec: The shape of an observation, and the number of actions.
    """

    actor_critic: ClassVar[bool] = False

    def __init__(self, config: FrozenConfigDict, spec: Spec) -> None:
        self.config, self.spec = config, spec

    def init(
        self, params: Params, optimizer: optax.GradientTransformation, key: PRNGKey
    ) -> TrainState:
        """Returns the state before a task. A subclass of `TrainState` may hold further arrays."""
        return TrainState.create(params, optimizer)

    def compute_epsilon(self, progress: jax.Array) -> ArrayLike:
        """Returns the probability of a uniformly random action.

        Any other action is the argmax of the Q-values, or a sample of the actor.

        Args:
            progress: The completed fraction of the task's budget. It is 1 throughout a revisit.
        """
        return 0.0 if self.actor_critic else optax.linear_schedule(1.0, 0.02, 0.1)(progress)

    @abc.abstractmethod
    def update(
        self, state: TrainState, unrolls: Unrolls, key: PRNGKey, **step_arguments: Any
    ) -> tuple[TrainState, Metrics]:
        """Applies one update.

        Args:
            state: From `init`, or an earlier update.
            unrolls: A mini-batch of the newest rollout.
            key: Differs for each update.
            **step_arguments: The keyword arguments that every train step takes: `apply_fn`,
                `train_fn` and `optimizer`, and the memory's `retention_loss`, `alpha` and
                `retention_weight` if it has a retention loss.

        Returns:
            A state with the same shapes and dtypes, and scalar metrics.
        """
