import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct

from benchmarks.builders import build_teacher_phase
from benchmarks.counters import record_device_traffic
from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.training.host_rounds import run_host_rounds
from repr_jax.training.learners.base import RoundSize

TIMEOUT_SECONDS = 60


class FakeRollout(struct.PyTreeNode):
    scores: np.ndarray
    episode_done: np.ndarray
    epsilon: object = None


class CountingLearner(struct.PyTreeNode):
    """Its state and its policy's model are the number of updates so far."""

    updates_per_round: int = struct.field(pytree_node=False)
    warmup_steps: int = struct.field(pytree_node=False, default=0)
    on_slice: object = struct.field(pytree_node=False, default=lambda plan: None)
    round_size = RoundSize(env_count=2, rollout_length=4)

    def make_policy(self, state, step):
        return EpsilonGreedy(jnp.copy(state), 0.0)

    def record(self, state, rollout):
        return state

    def plan_updates(self, state, rollout, key):
        return jnp.arange(self.updates_per_round)

    def apply_updates(self, state, rollout, plan):
        jax.debug.callback(self.on_slice, plan)
        return state + len(plan), {"loss": plan}


class RecordingEnvs:
    def __init__(self, on_wait=lambda policy: None):
        self.policies, self.threads, self._on_wait = [], set(), on_wait

    def collect_rollout(self, state, policy, key, num_steps):
        self.policies.append(int(policy.model))

        def wait_for_rollout():
            self.threads.add(threading.current_thread())
            self._on_wait(len(self.policies))
            return state, FakeRollout(np.zeros((num_steps, 2)), np.zeros((num_steps, 2), bool))

        return wait_for_rollout


@pytest.mark.parametrize(
    ("warmup_steps", "expected_policies", "expected_updates"),
    [(0, [0, 0, 6, 12, 18], 30), (16, [0, 0, 0, 0, 6], 18)],
)
def test_policy_lags_by_one_round(warmup_steps, expected_policies, expected_updates, key):
    envs, learner = RecordingEnvs(), CountingLearner(6, warmup_steps)
    state, _, _ = run_host_rounds(envs, learner, jnp.int32(0), None, key, range(40))
    assert envs.policies == expected_policies and state == expected_updates
    assert envs.threads == {threading.current_thread()}


@pytest.mark.parametrize(
    ("update_count", "expected_slices"),
    [(1, [[0]]), (5, [[0, 1, 2, 3, 4]]), (6, [[0, 1], [2, 3], [4, 5]]), (4, [[0], [1], [2], [3]])],
)
def test_slices_apply_each_update_once(update_count, expected_slices, key):
    slices = []
    learner = CountingLearner(update_count, on_slice=lambda plan: slices.append(plan.tolist()))
    run_host_rounds(RecordingEnvs(), learner, jnp.int32(0), None, key, range(8))
    jax.effects_barrier()
    assert slices == expected_slices


def test_rollout_runs_during_updates(key):
    """The second rollout and the first update each wait for the other to have started."""
    barrier, arrivals = threading.Barrier(2, timeout=TIMEOUT_SECONDS), []

    def on_slice(plan):
        if not arrivals:
            arrivals.append(barrier.wait())

    envs = RecordingEnvs(lambda rollout_count: rollout_count == 2 and barrier.wait())
    run_host_rounds(envs, CountingLearner(4, on_slice=on_slice), jnp.int32(0), None, key, range(16))
    assert len(arrivals) == 1 and not barrier.broken


@pytest.mark.slow
def test_atari_transfers_each_frame_once(key):
    network = {"conv": ((2, 8, 8),), "dense": (4,)}
    stm = {"network": network, "centre_inputs": False, "pqn": {"envs": 4, "batch_size": 16}}
    phase = build_teacher_phase("atari_cpu:std", "atari/boxing", stm=stm)
    step_count = 3 * phase.learner.round_size.steps
    state, _ = phase.run_chunk(phase.init(key), range(step_count), key)
    with record_device_traffic() as traffic:
        phase.run_chunk(state, range(step_count, 2 * step_count), key)
    frame_bytes = 84 * 84
    assert frame_bytes <= sum(traffic.host_to_device) / step_count < frame_bytes + 32
    assert sum(traffic.device_to_host) / step_count < 8  # An int32 action, and the metrics.
