"""What the learners share: their state, their objective, and for games, the size of a round."""

import dataclasses
import functools
import math
from typing import Any, Self, TypedDict

import jax
import optax
from flax import struct
from jax.typing import ArrayLike
from ml_collections import FrozenConfigDict

from repr_jax.agents.hooks import Hooks
from repr_jax.agents.optimizers import build_optimizer
from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.agents.train_state import TrainState
from repr_jax.losses.retention import RetentionLoss
from repr_jax.networks.model import Model
from repr_jax.utils.loops import record_steps
from repr_jax.utils.trees import copy_tree
from repr_jax.utils.types import Metrics, PRNGKey, PyTree


@dataclasses.dataclass(frozen=True)
class RoundSize:
    """In a round, `env_count` environments each take `rollout_length` steps."""

    env_count: int
    rollout_length: int

    @classmethod
    def from_update_period(cls, env_count: int, rollout_length: int, update_period: int) -> Self:
        """Lengthens the rollout if needed, so that a round has a whole number of updates."""
        multiple = update_period // math.gcd(env_count, update_period)
        return cls(env_count, math.ceil(rollout_length / multiple) * multiple)

    @property
    def steps(self) -> int:
        return self.env_count * self.rollout_length

    def round_up(self, steps: int) -> int:
        """Returns `steps` rounded up to whole rounds."""
        return math.ceil(steps / self.steps) * self.steps


class Objective(TypedDict, total=False):
    """The keyword arguments by which a train step retains earlier tasks. Empty on the first."""

    retention_loss: RetentionLoss | None
    alpha: float
    retention_weight: float


class LearnerState(struct.PyTreeNode):
    """A model in training.

    Attributes:
        train_state: Its parameters and optimizer state.
        unbound_model: The model with `params=None`: its network and input normalisation.
    """

    train_state: TrainState
    unbound_model: Model

    @classmethod
    def create(
        cls,
        model: Model,
        optimizer: optax.GradientTransformation,
        train_state_class: type[TrainState] = TrainState,
        hooks: Hooks | None = None,
        **fields: PyTree,
    ) -> Self:
        """Returns the state with copies of `model` and `hooks`. `fields` are a subclass's."""
        model, hooks = copy_tree((model, hooks or Hooks()))
        train_state = train_state_class.create(model.params, optimizer, hooks=hooks)
        return cls(train_state, model.replace(params=None), **fields)

    @property
    def model(self) -> Model:
        return self.unbound_model.replace(params=self.train_state.params)

    def with_model(self, model: Model) -> Self:
        """Returns the state with this model's parameters and input normalisation."""
        train_state = self.train_state.replace(params=model.params)
        return self.replace(train_state=train_state, unbound_model=model.replace(params=None))


class GradientLearner(struct.PyTreeNode):
    """The base of the learners that train a model in the actor-learner loop.

    Attributes:
        config: The learner's section, such as `config.stm.dqn` or `config.ltm`.
        min_steps: The budget in agent steps, which `steps` rounds up to whole rounds.
        initial_model: The model before training.
        objective: Passed to the train step.
        hooks: The memory's hooks before training.
    """

    config: FrozenConfigDict = struct.field(pytree_node=False)
    min_steps: int = struct.field(pytree_node=False)
    initial_model: Model
    objective: Objective
    hooks: Hooks = struct.field(default_factory=Hooks, kw_only=True)

    @property
    def round_size(self) -> RoundSize:
        config = self.config
        return RoundSize.from_update_period(config.envs, config.rollout, self._update_period)

    @property
    def steps(self) -> int:
        return self.round_size.round_up(self.min_steps)

    @property
    def warmup_steps(self) -> int:
        return self.config.warmup_steps

    @property
    def updates_per_round(self) -> int:
        return self.round_size.steps // self._update_period

    @property
    def update_count(self) -> int:
        """The number of updates over which the learning rate is annealed."""
        learning_steps = self.steps - self.config.get("warmup_steps", 0)
        return learning_steps * self.updates_per_round // self.round_size.steps

    def record(self, state: PyTree, rollout: Any) -> PyTree:
        if rollout is None:
            return state
        hooks = state.train_state.hooks.observe_rollout(rollout)
        return state.replace(train_state=state.train_state.replace(hooks=hooks))

    def plan_updates(self, state: PyTree, rollout: Any, key: PRNGKey) -> PyTree:
        return jax.random.split(key, self.updates_per_round)

    def apply_updates(self, state: PyTree, rollout: Any, plan: PyTree) -> tuple[PyTree, Metrics]:
        """Applies the updates to batches from `state.replay`."""
        new_state, metrics = self._run_updates(state.replace(replay=None), state.replay, plan)
        return new_state.replace(replay=state.replay), metrics

    @property
    def _update_period(self) -> int:
        return self.config.update_every

    @property
    def _optimizer(self) -> optax.GradientTransformation:
        return build_optimizer(self.config.optimiser, self.update_count)

    def _sample_and_update(
        self, data: PyTree, state: PyTree, key: PRNGKey
    ) -> tuple[PyTree, Metrics]:
        """Applies the train step to one batch drawn from `data`."""
        raise NotImplementedError

    @jax.jit  # So that the loops of all tasks share one trace.
    def _run_updates(self, state: PyTree, data: PyTree, keys: PRNGKey) -> tuple[PyTree, Metrics]:
        """Applies an update per key. `data` is outside `state`, so the loop never copies it."""
        return record_steps(
            functools.partial(self._sample_and_update, data), state, keys, len(keys)
        )


def copy_to_policy(model: Model, epsilon: ArrayLike) -> EpsilonGreedy:
    """Returns the policy of a copy of `model`."""
    return copy_tree(EpsilonGreedy(model, epsilon))
