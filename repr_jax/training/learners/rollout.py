"""The adapter that runs a `RolloutLearner` in the actor-learner loop."""

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike
from ml_collections import FrozenConfigDict

from repr_jax.agents.learner import RolloutLearner
from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.agents.train_state import TrainState
from repr_jax.agents.unrolls import make_unrolls
from repr_jax.data.transitions import Rollout
from repr_jax.training.learners.base import LearnerState, copy_to_policy
from repr_jax.training.learners.reinforcement import EpochLearner
from repr_jax.utils.loops import record_steps
from repr_jax.utils.prng import derive_key
from repr_jax.utils.trees import copy_tree
from repr_jax.utils.types import Metrics, PRNGKey

type _Plan = tuple[jax.Array, PRNGKey]
"""For U updates: [U, batch_size / rollout] environment indices, and [U] keys."""


class RolloutLearnerAdapter(EpochLearner):
    """Shuffles each rollout's environments into mini-batches, and passes them to `update`.

    It holds the learner's class and not an instance, so that equal adapters share compiled code.

    Attributes:
        learner_class: The class that `stm.learner` names.
        teacher_config: The first argument of its constructor.
    """

    learner_class: type[RolloutLearner] = struct.field(pytree_node=False, kw_only=True)
    teacher_config: FrozenConfigDict = struct.field(pytree_node=False, kw_only=True)

    @property
    def learner(self) -> RolloutLearner:
        return self.learner_class(self.teacher_config, self.initial_model.network.spec)

    def init(self, key: PRNGKey) -> LearnerState:
        train_state = self.create_train_state(key).replace(hooks=self.hooks)
        return copy_tree(LearnerState(train_state, self.initial_model.replace(params=None)))

    def create_train_state(self, key: PRNGKey) -> TrainState:
        """Returns the result of the learner's `init`."""
        return self.learner.init(self.initial_model.params, self._optimizer, key)

    def make_policy(self, state: LearnerState, step: ArrayLike) -> EpsilonGreedy:
        progress = jnp.float32(1) if self.skip_exploration else jnp.divide(step, self.steps)
        return copy_to_policy(state.model, self.learner.compute_epsilon(progress))

    def plan_updates(self, state: LearnerState, rollout: Rollout, key: PRNGKey) -> _Plan:
        env_indices = jnp.tile(jnp.arange(self.config.envs), (self.config.epochs, 1))
        env_indices = jax.random.permutation(key, env_indices, axis=1, independent=True)
        keys = jax.random.split(derive_key(key, "updates"), self.updates_per_round)
        return env_indices.reshape(self.updates_per_round, -1), keys

    @jax.jit  # So that `eval_shape` and the loop share one trace.
    def apply_updates(
        self, state: LearnerState, rollout: Rollout, plan: _Plan
    ) -> tuple[LearnerState, Metrics]:
        def apply_update(train_state: TrainState, row: _Plan) -> tuple[TrainState, Metrics]:
            return self.apply_update(state.replace(train_state=train_state), rollout, *row)

        train_state, metrics = record_steps(apply_update, state.train_state, plan, len(plan[1]))
        return state.replace(train_state=train_state), metrics

    def apply_update(
        self, state: LearnerState, rollout: Rollout, env_indices: jax.Array, key: PRNGKey
    ) -> tuple[TrainState, Metrics]:
        """Returns the result of the learner's `update` on the environments at `env_indices`."""
        batch = self._define_returns(rollout).take_envs(env_indices)
        unrolls = make_unrolls(batch, self.learner_class.actor_critic)
        model = state.model  # With no channel skipped, as a learner may apply it to any input.
        return self.learner.update(
            state.train_state,
            unrolls,
            key,
            apply_fn=model.apply,
            train_fn=model.apply_in_training,
            optimizer=self._optimizer,
            **self.objective,
        )
