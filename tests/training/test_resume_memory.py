import fake_envs
import jax
import pytest

import repr_jax
from repr_jax.workdir.run_state import RunState

REPLAY_SIZE = 4_000


class StopInLtmPhase(repr_jax.Callback):
    is_training = False

    def on_metrics(self, task, phase, step, metrics):
        self.is_training = phase == "ltm"

    def on_checkpoint(self, task):
        if self.is_training:
            raise KeyboardInterrupt


@pytest.mark.slow
def test_resuming_allocates_one_replay_buffer(tmp_path, teachers, monkeypatch):
    overrides = {"ltm.replay_size": REPLAY_SIZE, "ltm.copy_first": False}
    config = fake_envs.make_config("std", checkpoint={"every_seconds": 0}, **overrides)
    with pytest.raises(KeyboardInterrupt):
        repr_jax.train(config, tmp_path, teachers, [StopInLtmPhase()])
    restore, old_arrays, replay_counts = RunState.restore, jax.live_arrays(), []

    def count_replay_buffers(arrays):
        return sum(array.shape == (REPLAY_SIZE, *fake_envs.CueEnv.spec.shape) for array in arrays)

    def restore_and_count(state, name, template):
        tree = restore(state, name, template)
        replay_counts.append(count_replay_buffers(jax.live_arrays()))
        return tree

    monkeypatch.setattr(RunState, "restore", restore_and_count)
    with pytest.raises(KeyboardInterrupt):
        repr_jax.train(config, tmp_path, teachers, [StopInLtmPhase()])
    assert max(replay_counts) - count_replay_buffers(old_arrays) == 1
