import fake_envs
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from repr_jax.data.labelled import LabelledItems
from repr_jax.training.actor_learner import ActorLearnerPhase
from repr_jax.training.learners.base import Objective, RoundSize
from repr_jax.training.learners.collection import make_collection_phase
from repr_jax.training.learners.distillation import (
    DistillationLearner,
    PoolDistillationLearner,
    copy_teacher,
)
from repr_jax.training.phases import run_phase

ENV = fake_envs.CueEnv(1)


def make_phase(learner_class, teacher_or_pool, actor_critic=False, **overrides):
    config = fake_envs.make_shared_config(**overrides).ltm
    ltm = fake_envs.make_model(ENV.spec, seed=1, actor_critic=actor_critic)
    learner = learner_class(config, config.steps, ltm, Objective(), teacher_or_pool)
    return ActorLearnerPhase.create(learner, ENV, config, "loss")


def predict(model, items):
    return np.asarray(_apply_to_all(model, items))


@jax.jit
def _apply_to_all(model, items):
    return model(items.take(jnp.arange(items.count)))


@pytest.mark.slow
@pytest.mark.parametrize("player", ["ltm", "teacher"])
def test_ltm_learns_teacher_outputs(player, key):
    teacher, overrides = fake_envs.make_model(ENV.spec), {"ltm.player": player, "ltm.target": "q"}
    model, items = run_phase(make_phase(DistillationLearner, teacher, **overrides), key)
    np.testing.assert_allclose(predict(model, items), predict(teacher, items), atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(("value_weight", "learns_value"), [(0.8, True), (0, False)])
def test_actor_critic_learns_greedy_action_and_weighted_value(value_weight, learns_value, key):
    teacher = fake_envs.make_model(ENV.spec, actor_critic=True)
    teacher = teacher.replace(params=jax.tree.map(lambda array: 8 * array, teacher.params))
    overrides = {"condition": "ac-repr", "ltm.value_weight": value_weight}
    phase = make_phase(DistillationLearner, teacher, actor_critic=True, **overrides)
    model, items = run_phase(phase, key)
    outputs, targets = predict(model, items), predict(teacher, items)
    policy = special.softmax(outputs[:, :-1], axis=1)
    assert policy[np.arange(items.count), targets[:, :-1].argmax(axis=1)].min() > 0.95
    assert np.allclose(outputs[:, -1], targets[:, -1], atol=0.1) == learns_value


@pytest.mark.slow
def test_pool_learner_has_same_update_count_and_no_rollouts(key):
    observations = 255 * np.eye(3, 16, dtype="uint8").reshape(3, *ENV.spec.shape)
    pool = LabelledItems.from_arrays(observations, np.eye(3, 4))
    phase = make_phase(PoolDistillationLearner, pool, **{"ltm.target": "q"})
    state, _ = phase.run_chunk(phase.init(key), range(phase.steps), key)
    outputs = predict(phase.get_result(state), pool.items)
    np.testing.assert_allclose(outputs, pool.targets, atol=0.01)
    assert state.learner.train_state.step == (4096 - 256) / 8
    assert state.envs.first.all()


def test_copy_teacher_is_exact_for_raw_q_values(key):
    teacher = fake_envs.make_model(ENV.spec)
    config = fake_envs.make_shared_config(**{"ltm.target": "q"}).ltm
    model = copy_teacher(config, teacher, ENV, key)
    jax.tree.map(np.testing.assert_array_equal, model.params, teacher.params)


@pytest.mark.parametrize("target", ["standardised_q", "advantage"])
def test_copy_teacher_normalizes_outputs(target, key):
    teacher = fake_envs.make_model(ENV.spec)
    config = fake_envs.make_shared_config(**{"ltm.target": target}).ltm
    model = copy_teacher(config, teacher, ENV, key)
    items = run_phase(make_collection_phase(config, ENV, model, RoundSize(16, 8), 4000), key)
    assert items.count == 4096
    outputs = predict(model, items)
    np.testing.assert_allclose([outputs.mean(), outputs.std()], [0, 1], atol=0.06)
    np.testing.assert_array_equal(outputs.argmax(axis=1), predict(teacher, items).argmax(axis=1))
