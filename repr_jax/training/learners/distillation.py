"""The learners of consolidation (section 4.1.2): the LTM learns a teacher's outputs."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from ml_collections import FrozenConfigDict

from repr_jax.agents.distillation import ltm_train_step
from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.data.items import Items
from repr_jax.data.labelled import LabelledBatch, LabelledItems
from repr_jax.data.replay import ReplayBuffer
from repr_jax.data.transitions import Rollout
from repr_jax.envs.protocols import EnvFactory
from repr_jax.losses.target_transform import TargetTransform
from repr_jax.memories.rehearsal import select_distillation_loss
from repr_jax.networks.dense_layers import get_layer, replace_layer
from repr_jax.networks.model import Model
from repr_jax.training.actor_learner import collect_calibration_data
from repr_jax.training.learners.base import GradientLearner, LearnerState, copy_to_policy
from repr_jax.utils.sharding import replicate_tree, shard_batch
from repr_jax.utils.trees import copy_tree
from repr_jax.utils.types import Metrics, PRNGKey


class DistillationState(LearnerState):
    """A `LearnerState` with the target transform, and a replay buffer of the teacher's outputs."""

    target_transform: TargetTransform
    replay: ReplayBuffer | None = None


class _DistillationBase(GradientLearner):
    def init(self, key: PRNGKey) -> DistillationState:
        transform = TargetTransform.create(self.config.target)
        return DistillationState.create(
            self.initial_model, self._optimizer, hooks=self.hooks, target_transform=transform
        )

    def _sample_and_update(
        self, data: ReplayBuffer | LabelledItems, state: DistillationState, key: PRNGKey
    ) -> tuple[DistillationState, Metrics]:
        sample_key, retention_key = jax.random.split(key)
        observations, outputs = shard_batch(data.sample(sample_key, self.config.batch_size))
        train_state, metrics = ltm_train_step(
            state.train_state,
            LabelledBatch(observations, state.target_transform(outputs)),
            retention_key,
            apply_fn=state.model.apply,
            train_fn=state.model.apply_in_training,
            optimizer=self._optimizer,
            loss_fn=select_distillation_loss(self.config, self.initial_model),
            **self.objective,
        )
        return state.replace(train_state=train_state), metrics


class DistillationLearner(_DistillationBase):
    """Distils on observations from play. Its result is the LTM and the items in its replay."""

    teacher: Model

    def init(self, key: PRNGKey) -> DistillationState:
        network = self.initial_model.network
        replay = ReplayBuffer.create(
            network.spec,
            min(self.config.replay_size, self.steps),
            self.round_size.env_count,
            jnp.zeros(network.output_size),
        )
        return super().init(key).replace(replay=replay)

    def calibrate(
        self, state: DistillationState, env_factory: EnvFactory, key: PRNGKey
    ) -> DistillationState:
        transform = _fit_target_transform(self.config, self.teacher, env_factory, key)
        return state.replace(target_transform=transform)

    def make_policy(self, state: DistillationState, step: ArrayLike) -> EpsilonGreedy:
        model = self.teacher if self.config.player == "teacher" else state.model
        return copy_to_policy(model, self.config.epsilon)

    def record(self, state: DistillationState, rollout: Rollout) -> DistillationState:
        assert state.replay is not None
        outputs = rollout.outputs
        if self.config.player != "teacher":
            outputs = _label_rollout(self.teacher, rollout.observations)
        replay = replicate_tree(state.replay).add(rollout.observations, rollout.first, outputs)
        return super().record(state, rollout).replace(replay=replay)

    def get_result(self, state: DistillationState) -> tuple[Model, Items]:
        assert state.replay is not None
        return state.model, state.replay.items(self.steps)


class PoolDistillationLearner(_DistillationBase):
    """Applies the same updates to a fixed pool that the teacher has labelled, with no play."""

    pool: LabelledItems

    def calibrate(
        self, state: DistillationState, env_factory: EnvFactory, key: PRNGKey
    ) -> DistillationState:
        transform = TargetTransform.from_q_values(self.config.target, self.pool.targets)
        return state.replace(target_transform=transform)

    def make_policy(self, state: DistillationState, step: ArrayLike) -> None:
        return None

    def apply_updates(
        self, state: DistillationState, rollout: None, plan: PRNGKey
    ) -> tuple[DistillationState, Metrics]:
        return self._run_updates(state, self.pool, plan)

    def get_result(self, state: DistillationState) -> Model:
        return state.model


def can_copy_teacher(ltm_config: FrozenConfigDict, teacher: Model, ltm: Model) -> bool:
    """Returns whether the networks are equal, and `ltm.target` can be folded into the teacher."""
    is_identity = not TargetTransform.create(ltm_config.target).needs_statistics
    return teacher.network == ltm.network and (is_identity or ltm.network.output_path is not None)


def copy_teacher(
    ltm_config: FrozenConfigDict, teacher: Model, env_factory: EnvFactory, key: PRNGKey
) -> Model:
    """Returns the first task's LTM (section 4.2.3): the teacher, with `ltm.target` folded in."""
    transform = _fit_target_transform(ltm_config, teacher, env_factory, key)
    if not transform.needs_statistics:
        return copy_tree(teacher)
    path = teacher.network.require_output_path(f"ltm.target={ltm_config.target}")
    output_layer = transform.fold_into_layer(get_layer(teacher.params, path))
    return teacher.replace(params=replace_layer(teacher.params, path, output_layer))


def _fit_target_transform(
    ltm_config: FrozenConfigDict, teacher: Model, env_factory: EnvFactory, key: PRNGKey
) -> TargetTransform:
    transform = TargetTransform.create(ltm_config.target)
    if not transform.needs_statistics:
        return transform
    policy, min_steps = EpsilonGreedy(teacher, ltm_config.epsilon), ltm_config.statistics_steps
    q_values = collect_calibration_data(env_factory, policy, min_steps, key, "outputs")
    return TargetTransform.from_q_values(ltm_config.target, q_values)


def _label_rollout(teacher: Model, observations: jax.Array) -> jax.Array:
    """Maps [T, N, ...] observations to [T, N, A] outputs, without leaving the device."""
    return teacher(jax.lax.collapse(observations, 0, 2)).reshape(*observations.shape[:2], -1)
