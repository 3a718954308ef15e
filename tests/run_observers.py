"""Callbacks that record or interrupt a run, and readers of its workdir."""

import contextlib
import json
from typing import NamedTuple

import fake_envs
import numpy as np
import pytest

import repr_jax
from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.workdir.checkpoints import CheckpointStore


class Interruption(Exception):
    """Raised by an `Interrupter`."""


class Interrupter(repr_jax.Callback):
    """Raises `Interruption` the first time that the run reaches each of `positions`.

    A position is `(task, phase, step)` for a chunk, or `(task, name)` for an evaluation. Both are
    reported before their checkpoint, so a resumed run repeats them.

    Attributes:
        history: Every position reached, in order.
    """

    def __init__(self, *positions):
        self.positions, self.history = positions, []

    def on_metrics(self, task, phase, step, metrics):
        self._record_position(task, phase, step)

    def on_evaluation(self, task, name, returns):
        self._record_position(task, name)

    def _record_position(self, *position):
        self.history.append(position)
        if position in self.positions and self.history.count(position) == 1:
            raise Interruption


class RolloutCall(NamedTuple):
    env: fake_envs.CueEnv
    policy: EpsilonGreedy


class RolloutRecorder(repr_jax.Callback):
    """Records the training rollouts in the cue environments, inside its `train` method.

    Attributes:
        calls: The `RolloutCall`s by `(task, phase)` of the first metrics logged after them.
    """

    def __init__(self):
        self.calls, self._pending_calls = {}, []

    def train(self, config, workdir, teachers=None, callbacks=()):
        with fake_envs.observe_rollouts(self._record_call):
            results = repr_jax.train(config, workdir, teachers, [self, *callbacks])
        assert not self._pending_calls
        return results

    def on_metrics(self, task, phase, step, metrics):
        self.calls.setdefault((task, phase), []).extend(self._pending_calls)
        self._pending_calls = []

    def _record_call(self, env, policy):
        self._pending_calls.append(RolloutCall(env, policy))


def train_until(position, config, workdir, teachers=None):
    """Trains until an `Interrupter`'s position, which the run must reach."""
    with pytest.raises(Interruption):
        repr_jax.train(config, workdir, teachers, [Interrupter(position)])


def load_checkpoint(workdir):
    """Returns the arrays and the record of the latest checkpoint, or None if there is none."""
    with contextlib.closing(CheckpointStore(workdir / "checkpoints")) as store:
        return store.load_latest()


def load_checkpoint_arrays(workdir):
    arrays, _ = load_checkpoint(workdir)
    return arrays


def read_checkpoint_records(workdir):
    """Returns the record of every complete checkpoint, including the backup."""
    paths = workdir.glob("checkpoints/[0-9]*/record.json")
    return [json.loads(path.read_text())["record"] for path in paths]


def load_snapshot_arrays(workdir, task):
    with np.load(workdir / f"snapshots/task_{task}.npz") as arrays:
        return dict(arrays)


def assert_runs_equal(actual_workdir, expected_workdir):
    """Asserts that the results, logs and final checkpoints are bit-exact, apart from the times."""

    def read_outputs(workdir):
        return {
            "results": json.loads((workdir / "results.json").read_text()) | {"seconds": None},
            "log": (workdir / "metrics.jsonl").read_text(),
            "arrays": load_checkpoint_arrays(workdir),
        }

    np.testing.assert_equal(read_outputs(actual_workdir), read_outputs(expected_workdir))
