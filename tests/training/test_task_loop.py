"""The task loop, its callbacks and its checkpoints, on the cue environments."""

import functools
import importlib
import json
import shutil
import sys
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import fake_envs
import jax
import numpy as np
import pytest
from ml_collections import ConfigDict
from run_observers import (
    Interrupter,
    Interruption,
    RolloutRecorder,
    assert_runs_equal,
    load_checkpoint,
    load_checkpoint_arrays,
    read_checkpoint_records,
    train_until,
)

import repr_jax
from repr_jax.workdir.reading import read_metrics_log

TWO_TASKS = ["cue/1", "cue/2"]
MARKUP_NAME = r"<b>$\oops$ [/]"
# Too short to learn. The STM's and the LTM's phases have four chunks in two selection windows, and
# no chunk ends at an update of the target network.
SHORT_RUN = {
    "tasks": TWO_TASKS,
    "checkpoint.every_seconds": 0,
    "stm.learner": "dqn",
    "stm.steps": 2048,
    "stm.chunk_steps": 512,
    "stm.best_window": True,
    "stm.window_steps": 1024,
    "stm.dqn.target_every": 300,
    "stm.dqn.replay_size": 750,
    "ltm.player": "ltm",
    "ltm.steps": 1024,
    "ltm.chunk_steps": 256,
    "ltm.best_window": True,
    "ltm.window_steps": 512,
    "generator.steps": 8,
    "generator.chunk_steps": 4,
}
CONDITION_OVERRIDES = {
    "online-ewc": {"tasks": [*TWO_TASKS, {"id": "cue/1", "stm.steps": 1536}]},
    "reh": {"tasks": ["cue/1", {"id": "cue/2", "name": MARKUP_NAME}]},
    "repr-plus": {"generator.tiles.width": 16},
}


def make_short_config(condition, **overrides):
    overrides = SHORT_RUN | CONDITION_OVERRIDES.get(condition, {}) | overrides
    return fake_envs.make_config(condition, **overrides)


def has_items(arrays):
    return any(array.shape[-3:] == fake_envs.CueEnv.spec.shape for array in arrays.values())


class CheckpointRecorder(repr_jax.Callback):
    """Records what is on the disk after each task, and whether any checkpoint had real items."""

    def __init__(self, workdir):
        self._workdir = workdir
        self.has_seen_items, self.task_arrays, self.task_records = False, [], []

    def on_checkpoint(self, task):
        if not self.has_seen_items:
            self.has_seen_items = has_items(load_checkpoint_arrays(self._workdir))

    def on_task_end(self, task, results):
        self.task_records += read_checkpoint_records(self._workdir)
        self.task_arrays.append(load_checkpoint_arrays(self._workdir))


class ReferenceRun(NamedTuple):
    """An uninterrupted run that trained its own teachers. Tests must not modify its workdir."""

    config: ConfigDict
    workdir: Path
    results: dict
    positions: list
    rollouts: RolloutRecorder
    checkpoints: CheckpointRecorder
    callback: mock.Mock


@pytest.fixture(scope="module")
def get_reference_run(tmp_path_factory):
    @functools.cache
    def train_reference(condition):
        config, workdir = make_short_config(condition), tmp_path_factory.mktemp(condition)
        rollouts, checkpoints = RolloutRecorder(), CheckpointRecorder(workdir)
        interrupter, callback = Interrupter(), mock.create_autospec(repr_jax.Callback())
        results = rollouts.train(config, workdir, callbacks=[checkpoints, interrupter, callback])
        positions = interrupter.history
        return ReferenceRun(config, workdir, results, positions, rollouts, checkpoints, callback)

    return train_reference


@pytest.mark.slow
def test_callback_arguments(get_reference_run):
    run = get_reference_run("reh")
    assert run.callback.on_metrics.mock_calls == [
        mock.call(line["task"], line["phase"], line["step"], line["metrics"])
        for line in read_metrics_log(run.workdir)
    ]

    evaluations = {call.args[:2]: call.args[2] for call in run.callback.on_evaluation.mock_calls}
    for task in range(2):
        returns = [evaluations[task, f"ltm on {name}"] for name in run.results["tasks"]]
        assert returns == run.results["episode_returns"][task]

    first, last = (call.args for call in run.callback.on_task_end.mock_calls)
    assert first[0] == 0 and first[1]["scores"] == run.results["scores"][:1]
    assert last == (1, json.loads((run.workdir / "progress.json").read_text()))


@pytest.mark.slow
def test_callback_order(get_reference_run):
    """With `checkpoint.every_seconds=0`, a checkpoint follows each chunk and each evaluation."""
    calls = [(name, args[0]) for name, args, _ in get_reference_run("reh").callback.mock_calls]
    for index, (name, task) in enumerate(calls):
        if name in ("on_metrics", "on_evaluation"):
            assert calls[index + 1] == ("on_checkpoint", task)
        elif name == "on_task_end":
            assert calls[index - 1] == ("on_checkpoint", task + 1)


@pytest.mark.slow
@pytest.mark.parametrize("condition", ["repr-plus", "dgdmn"])
class TestPseudoRehearsalInvariants:
    def test_carried_state_size_is_constant(self, condition, get_reference_run):
        run = get_reference_run(condition)
        first, second = (jax.tree.map(np.shape, arrays) for arrays in run.checkpoints.task_arrays)
        assert first == second and len(set(run.results["memory_bytes"])) == 1

    def test_training_uses_only_current_task(self, condition, get_reference_run):
        calls_by_phase = get_reference_run(condition).rollouts.calls
        used_envs = {
            (task, call.env) for (task, _), calls in calls_by_phase.items() for call in calls
        }
        assert used_envs == {(0, fake_envs.CueEnv(1)), (1, fake_envs.CueEnv(2))}

    def test_real_items_are_deleted_after_task(self, condition, get_reference_run):
        run = get_reference_run(condition)
        assert run.checkpoints.has_seen_items
        snapshots = [dict(np.load(path)) for path in (run.workdir / "snapshots").iterdir()]
        assert len(snapshots) == 2
        assert not any(map(has_items, run.checkpoints.task_arrays + snapshots))
        records = run.checkpoints.task_records  # The checkpoint and its backup, for each task.
        assert len(records) == 4
        assert not any(record["stages_done"] or record["phase"] for record in records)


@pytest.mark.slow
def test_evaluation_does_not_affect_training(get_reference_run, tmp_path):
    overrides = {"eval.episodes": 3, "eval.stm_points": 4, "eval.ltm_points": 4}
    repr_jax.train(make_short_config("pr", **overrides), tmp_path)
    expected = load_checkpoint_arrays(get_reference_run("pr").workdir)
    np.testing.assert_equal(load_checkpoint_arrays(tmp_path), expected)


# A phase's last chunk resumes in the middle of its second selection window, and an evaluation
# resumes with the result of every stage. The conditions with no `stm` position use cached teachers.
INTERRUPTIONS = {
    "reh": [(0, "states", 512), (1, "ltm", 512), (1, f"ltm on {MARKUP_NAME}")],
    "dgdmn": [
        (0, "generator", 8),
        (1, "states", 1024),
        (1, "stm_generator", 8),
        (1, "ltm", 1024),
        (1, "generator", 8),
        (1, "teacher on cue/2"),
    ],
    "pr": [(1, "ltm", 2048), (1, "states", 512)],
    "online-ewc": [
        (0, "stm", 1024),
        (1, "stm", 2048),
        (1, "ltm", 1024),
        (1, "ltm on cue/2"),
        (2, "stm", 1024),
    ],
}


@pytest.mark.slow
@pytest.mark.parametrize("condition", INTERRUPTIONS)
def test_resume_is_bit_exact(condition, get_reference_run, tmp_path):
    reference, positions = get_reference_run(condition), INTERRUPTIONS[condition]
    interrupts_stm = any(position[1] == "stm" for position in positions)
    teachers = None if interrupts_stm else reference.workdir / "teachers"
    interrupter = Interrupter(*positions)
    for _ in positions:
        with pytest.raises(Interruption):
            repr_jax.train(reference.config, tmp_path, teachers, [interrupter])
        assert not (tmp_path / "results.json").exists()
    repr_jax.train(reference.config, tmp_path, teachers, [interrupter])

    assert_runs_equal(tmp_path, reference.workdir)
    # Only the interrupted chunk or evaluation is repeated.
    assert interrupter.history == sorted(
        reference.positions + positions, key=reference.positions.index
    )


@pytest.mark.slow
def test_completed_stage_is_checkpointed_immediately(tmp_path):
    config = make_short_config("std", tasks="cue/1", **{"checkpoint.every_seconds": 3600})
    train_until((0, "states", 256), config, tmp_path)
    interrupter = Interrupter()
    repr_jax.train(config, tmp_path, callbacks=[interrupter])
    assert interrupter.history[0] == (0, "states", 256)
    assert [line["phase"] for line in read_metrics_log(tmp_path)] == ["stm"] * 4 + ["states"] * 4


EDITABLE_ENV_SOURCE = """
import fake_envs
from repr_jax.envs.registry import register_env

class EditableEnv(fake_envs.FakeEnv):
    spec = fake_envs.CueEnv.spec

    def make_vector_env(self, num_envs, training):
        return fake_envs.CueEnv({arguments}).make_vector_env(num_envs, training)

register_env("cue/editable", lambda env_config: EditableEnv())
"""


@pytest.mark.slow
def test_partial_teacher_restarts_after_code_change(tmp_path, monkeypatch, capsys):
    def import_env_module(arguments):
        (tmp_path / "editable_env.py").write_text(EDITABLE_ENV_SOURCE.format(arguments=arguments))
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.delitem(sys.modules, "editable_env", raising=False)
        importlib.import_module("editable_env")

    import_env_module("2")
    config = make_short_config("std", tasks=["cue/1", "cue/editable"])
    train_until((1, "stm", 1536), config, tmp_path / "resumed")
    import_env_module("row=2")  # Another syntax tree, with the same behaviour.
    interrupter = Interrupter()
    repr_jax.train(config, tmp_path / "resumed", callbacks=[interrupter])
    assert "stm restarts: the code or libraries that train it" in capsys.readouterr().err
    assert interrupter.history[0] == (1, "stm", 512)

    repr_jax.train(config, tmp_path / "uninterrupted")
    assert_runs_equal(tmp_path / "resumed", tmp_path / "uninterrupted")


@pytest.mark.slow
def test_cached_teacher_gives_same_run(get_reference_run, tmp_path):
    reference, rollouts = get_reference_run("reh"), RolloutRecorder()
    rollouts.train(reference.config, tmp_path, reference.workdir / "teachers")
    for task in range(2):
        assert reference.rollouts.calls[task, "stm"] and not rollouts.calls[task, "stm"]
    assert_runs_equal(tmp_path, reference.workdir)


@pytest.mark.slow
def test_finished_run_is_not_repeated(get_reference_run, tmp_path):
    reference, callback = get_reference_run("reh"), mock.create_autospec(repr_jax.Callback())
    workdir = shutil.copytree(reference.workdir, tmp_path / "run")
    results = RolloutRecorder().train(reference.config, workdir, callbacks=[callback])
    assert results == reference.results and not callback.mock_calls


@pytest.mark.slow
def test_damaged_teacher_is_retrained(get_reference_run, tmp_path):
    reference = get_reference_run("reh")
    teachers = shutil.copytree(reference.workdir / "teachers", tmp_path / "teachers")
    expected_paths, teacher_path = sorted(teachers.iterdir()), min(teachers.glob("*.npz"))
    teacher_path.write_bytes(teacher_path.read_bytes()[:-100])
    # The workdir of a sweep's job that was killed while it trained this teacher.
    (teacher_path.with_suffix("") / "checkpoints").mkdir(parents=True)
    repr_jax.train(reference.config, tmp_path / "run", teachers)
    assert_runs_equal(tmp_path / "run", reference.workdir)
    assert sorted(teachers.iterdir()) == expected_paths


@pytest.mark.slow
def test_non_finite_loss_stops_run(tmp_path):
    config = fake_envs.make_config("std", **{"stm.pqn.optimiser.learning_rate": 1e30})
    with pytest.raises(repr_jax.UserError, match=r"loss became .* in the stm phase"):
        repr_jax.train(config, tmp_path)
    assert not list((tmp_path / "teachers").iterdir())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:overflow")
def test_nan_after_last_update_stops_run(tmp_path):
    # The only update has a finite loss, and a learning rate that overflows float32.
    single_update = {"stm.steps": 128, "stm.pqn.batch_size": 128}
    overrides = {"stm.pqn.optimiser.learning_rate": 1e39, "checkpoint.every_seconds": 3600}
    with pytest.raises(repr_jax.UserError, match="a weight became nan in the stm phase"):
        repr_jax.train(fake_envs.make_config("std", **single_update, **overrides), tmp_path)
    assert not list((tmp_path / "teachers").iterdir()) and load_checkpoint(tmp_path) is None


@pytest.mark.slow
def test_report_escapes_task_names(get_reference_run):
    page = (get_reference_run("reh").workdir / "report.html").read_text()
    assert r"&lt;b&gt;$\oops$ [/]" in page and "<b>" not in page
    assert page.count("data:image/png") == 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"generator.kind": "no_such_package:Generator"}, "Cannot import the generator"),
        ({"memory.kind": "fake_envs:CueEnv"}, "is not a memory: it lacks init"),
        ({"stm.network.conv": [(8, 8, 4)]}, "does not fit states of 4x4"),
        ({"tasks": "gym/CartPole-v1", "ltm.network.centre_rows": True}, "every input to zero"),
    ],
)
def test_invalid_part_writes_nothing(overrides, message, tmp_path):
    with pytest.raises(repr_jax.UserError, match=message):
        repr_jax.train(fake_envs.make_config(**overrides), tmp_path / "run")
    assert not (tmp_path / "run").exists()
