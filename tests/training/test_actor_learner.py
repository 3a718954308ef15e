import dataclasses

import chex
import fake_envs
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from ml_collections import FrozenConfigDict

from repr_jax.config.schema import flatten_config
from repr_jax.training.actor_learner import ActorLearnerPhase
from repr_jax.training.learners.base import RoundSize
from repr_jax.training.phases import iterate_chunks
from repr_jax.training.selection import WindowSelection
from repr_jax.training.teacher import initialize_teacher, make_teacher_phase

CHUNK_STEPS = 10


class FakePolicy(fake_envs.ConstantPolicy):
    epsilon = 0.0


class FakeModel(struct.PyTreeNode):
    params: jnp.ndarray


class FakeLearnerState(struct.PyTreeNode):
    model: FakeModel

    def with_model(self, model):
        return self.replace(model=model)


class FakeLearner(struct.PyTreeNode):
    """Its only parameter is the step count, and its loss in each chunk is given by `losses`."""

    losses: jnp.ndarray
    round_size = RoundSize(env_count=1, rollout_length=5)
    steps = 40
    warmup_steps = 0
    updates_per_round = 1

    def init(self, key):
        return FakeLearnerState(FakeModel(jnp.zeros(())))

    def calibrate(self, state, env_factory, key):
        return state

    def make_policy(self, state, step):
        return FakePolicy(0)

    def record(self, state, rollout):
        return FakeLearnerState(FakeModel(state.model.params + rollout.rewards.size))

    def plan_updates(self, state, rollout, key):
        return None

    def apply_updates(self, state, rollout, plan):
        loss = self.losses[(state.model.params.astype(int) - 1) // CHUNK_STEPS]
        return state, {"loss": loss[None]}

    def get_result(self, state):
        return state.model.params


@pytest.mark.parametrize(
    ("best_window", "window_steps", "selected_step"),
    [(True, 10, 30), (True, 20, 20), (True, 1000, 40), (False, 10, 40)],
)
def test_result_has_params_of_best_window(best_window, window_steps, selected_step, key):
    config = {"best_window": best_window, "window_steps": window_steps, "chunk_steps": CHUNK_STEPS}
    learner = FakeLearner(jnp.array([3, 2, 1, 9]))
    phase = ActorLearnerPhase.create(
        learner, fake_envs.CounterEnv(), FrozenConfigDict(config), "loss"
    )
    state = phase.init(key)
    for steps, loss in zip(iterate_chunks(phase), learner.losses, strict=True):
        state, metrics = phase.run_chunk(state, steps, key)
        assert metrics == {"loss": loss, "score": 5}
    assert phase.get_result(state) == selected_step


def test_selection_uses_mean_loss_and_skips_empty_windows():
    selection = WindowSelection.create(jnp.zeros(()))
    assert selection.select_params(jnp.float32(9)) == 9
    for params, losses in enumerate([[5], [1, 2, 3], [], [3]]):
        selection = selection.add_losses(np.array(losses)).close_window(jnp.float32(params))
    assert selection.select_params(jnp.float32(9)) == 1


@dataclasses.dataclass(frozen=True)
class UntracedVectorEnv:
    """Hides `scan_rollout`, so that the host's loop runs."""

    envs: object

    def init(self, key):
        return self.envs.init(key)

    def collect_rollout(self, state, policy, key, num_steps):
        return self.envs.collect_rollout(state, policy, key, num_steps)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["pqn", "dqn"])
def test_compiled_loop_matches_host_loop(learner, key):
    stm = {"learner": learner, "steps": 640, "chunk_steps": 256}  # DQN's first chunk is warm-up.
    config, env = fake_envs.make_shared_config(**flatten_config({"stm": stm})), fake_envs.CueEnv(1)
    phase = make_teacher_phase(config, env, initialize_teacher(config, env.spec, key))
    histories = []
    for envs in (phase.envs, UntracedVectorEnv(phase.envs)):
        state, history = phase.init(key), []
        for steps in iterate_chunks(phase):
            state, metrics = dataclasses.replace(phase, envs=envs).run_chunk(state, steps, key)
            history.append(metrics)
        histories.append((history, state))
    assert "loss" in history[-1] and "score" in history[-1]
    chex.assert_trees_all_close(*histories, rtol=1e-4, atol=1e-6)
