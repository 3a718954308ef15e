import fake_envs
import numpy as np
import pytest
from ml_collections import FrozenConfigDict

from repr_jax.training.actor_learner import ActorLearnerPhase
from repr_jax.training.learners.base import Objective
from repr_jax.training.learners.reinforcement import ActorCriticLearner, DqnLearner, PqnLearner

LEARNER_CLASSES = {"dqn": DqnLearner, "pqn": PqnLearner, "actor_critic": ActorCriticLearner}
SPEC = fake_envs.CounterEnv.spec
EPISODE_OBSERVATIONS = 255 * np.eye(5, 8, dtype="uint8").reshape(5, *SPEC.shape)
PHASE_CONFIG = FrozenConfigDict({"best_window": False, "chunk_steps": 10**6})


def make_learner(name, steps, skip_exploration=False, **overrides):
    config = fake_envs.make_shared_config(
        **{f"stm.{name}.{config_key}": value for config_key, value in overrides.items()}
    )
    model = fake_envs.make_model(SPEC, actor_critic=name == "actor_critic", dense=())
    return LEARNER_CLASSES[name](config.stm[name], steps, model, Objective(), skip_exploration)


def train_learner(learner, key, truncates=False):
    """Returns the learner's final state."""
    env = fake_envs.CounterEnv(truncates=truncates)
    phase = ActorLearnerPhase.create(learner, env, PHASE_CONFIG, "score")
    state, _ = phase.run_chunk(phase.init(key), range(phase.steps), key)
    return state.learner


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "overrides"), [("dqn", {"target_every": 128}), ("pqn", {"trace_decay": 0.5})]
)
@pytest.mark.parametrize("truncates", [False, True])
def test_q_values_at_termination_and_truncation(name, overrides, truncates, key):
    learner = make_learner(name, 40_000, discount=0.5, final_epsilon=1, **overrides)
    model = train_learner(learner, key, truncates).model
    values = np.asarray(model(EPISODE_OBSERVATIONS)).max(axis=1)
    np.testing.assert_allclose(values[:4], 1 + 0.5 * values[1:], atol=0.03)
    if truncates:
        # A truncated transition is masked, so the last observation's kernel row is never updated.
        initial_kernel = learner.initial_model.params["output"]["kernel"]
        np.testing.assert_array_equal(model.params["output"]["kernel"][4], initial_kernel[4])
    else:
        assert values[4] == pytest.approx(1, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("truncates", [False, True])
def test_critic_learns_discounted_return(truncates, key):
    model = train_learner(make_learner("actor_critic", 40_000, discount=0.5), key, truncates).model
    values = np.asarray(model(EPISODE_OBSERVATIONS))[:, -1]
    np.testing.assert_allclose(values[:4], 1 + 0.5 * values[1:], atol=0.03)
    # A truncated transition is masked, so only the shared bias changes the last value.
    assert (abs(values[4] - 1) < 0.03) != truncates


@pytest.mark.slow
def test_pqn_anneals_over_all_epochs(key):
    """A schedule that counted one epoch would reach a learning rate of zero halfway."""
    learner = make_learner("pqn", 512, epochs=2)
    phase = ActorLearnerPhase.create(learner, fake_envs.CounterEnv(), PHASE_CONFIG, "score")
    state, _ = phase.run_chunk(phase.init(key), range(384), key)
    earlier_bias = np.array(state.learner.model.params["output"]["bias"])
    state, _ = phase.run_chunk(state, range(384, 512), key)
    assert state.learner.train_state.step == 2 * 512 // 32
    assert not np.array_equal(state.learner.model.params["output"]["bias"], earlier_bias)


@pytest.mark.slow
def test_replay_stores_each_step_once(key):
    replay = train_learner(make_learner("dqn", 400, envs=2, rollout=4), key).replay
    _, rewards, terminated = replay.data
    times = np.asarray(replay.frames).reshape(200, 2, 8).argmax(axis=-1)
    np.testing.assert_array_equal(times.T, [np.arange(200) % 5] * 2)
    np.testing.assert_array_equal(terminated, times.ravel() == 4)
    assert rewards.sum() == 400


@pytest.mark.slow
@pytest.mark.parametrize("env_count", [1, 3, 16])
def test_update_count_is_independent_of_env_count(env_count, key):
    learner = make_learner("dqn", 480, envs=env_count, rollout=1, warmup_steps=96)
    assert train_learner(learner, key).train_state.step == (480 - 96) / 4


@pytest.mark.slow
def test_target_every_counts_agent_steps(key):
    learner = make_learner("dqn", 96 + 80, rollout=1, warmup_steps=96, target_every=32)
    phase = ActorLearnerPhase.create(learner, fake_envs.CounterEnv(), PHASE_CONFIG, "score")
    state = phase.init(key)
    for steps, is_synchronized in [(range(96 + 64), True), (range(96 + 64, 96 + 80), False)]:
        state, _ = phase.run_chunk(state, steps, key)
        params, target_params = state.learner.model.params, state.learner.train_state.target_params
        kernels = params["output"]["kernel"], target_params["output"]["kernel"]
        assert np.array_equal(*kernels) == is_synchronized


def test_epsilon_is_one_in_warmup_then_decays(key):
    learner = make_learner("dqn", 4000, warmup_steps=256, exploration_steps=1000)
    state = learner.init(key)
    epsilons = [learner.make_policy(state, step).epsilon for step in (255, 500, 1000, 3000)]
    assert epsilons == pytest.approx([1, 0.55, 0.1, 0.1])


def test_entropy_weight_decays_by_agent_steps():
    overrides = {"entropy.first_weight": 0.01, "entropy.final_weight": 0.001, "entropy.steps": 8000}
    learner = make_learner("actor_critic", 10**5, warmup_steps=800, update_every=4, **overrides)
    weights = [learner.get_entropy_weight(update_count) for update_count in (0, 800, 1800, 9000)]
    assert weights == pytest.approx([0.0091, 0.0055, 0.001, 0.001])
    assert learner.replace(skip_exploration=True).get_entropy_weight(0) == 0.001


@pytest.mark.parametrize("name", LEARNER_CLASSES)
def test_skip_exploration_starts_at_final_epsilon(name, key):
    learner = make_learner(name, 4000, skip_exploration=True, final_epsilon=0.2)
    assert learner.make_policy(learner.init(key), 0).epsilon == 0.2


@pytest.mark.parametrize("name", ["dqn", "actor_critic"])
def test_summed_loss_scales_gradient_by_batch_size(name, key):
    # With so large an epsilon, RMSProp's update is proportional to the gradient.
    optimiser = {"name": "rmsprop", "epsilon": 1e6, "learning_rate": 1, "clip_norm": 0}
    updates = {}
    for reduction in ("sum", "mean"):
        options = {"warmup_steps": 0, "update_every": 128, "loss_reduction": reduction}
        learner = make_learner(name, 128, optimiser=optimiser | {"anneal": False}, **options)
        updates[reduction] = train_learner(learner, key).model.params["output"]["bias"]
    assert np.abs(updates["mean"]).max() > 0
    np.testing.assert_allclose(updates["sum"], 32 * updates["mean"], rtol=1e-4)
