"""The use of a run whose later task was interrupted."""

import json
import shutil
import tarfile
from pathlib import Path

import chex
import fake_envs
import fake_images
import fake_tables
import numpy as np
import pytest
from cli_runner import call_cli
from run_observers import assert_runs_equal, load_checkpoint, train_until

import repr_jax
from repr_jax.workdir.checkpoints import CheckpointStore
from repr_jax.workdir.status import get_status

pytestmark = pytest.mark.slow

FORMAT_1_ARCHIVE = Path(__file__).parents[1] / "fixtures/format_1/minatar_pr_in_states.tar.xz"


class KeyboardInterrupter(repr_jax.Callback):
    """Raises `KeyboardInterrupt`, which the run does not handle, in a phase or an evaluation."""

    def __init__(self, task, name):
        self._position = task, name

    def on_metrics(self, task, phase, step, metrics):
        self.on_evaluation(task, phase, [])

    def on_evaluation(self, task, name, returns):
        if (task, name) == self._position:
            raise KeyboardInterrupt


def interrupt_training(config, workdir, task, name, teachers=None):
    with pytest.raises(KeyboardInterrupt):
        repr_jax.train(config, workdir, teachers, [KeyboardInterrupter(task, name)])


def make_game_config(tasks):
    return fake_envs.make_config("reh-limit", tasks=tasks, **{"checkpoint.every_seconds": 0})


def make_table_config(paths):
    overrides = {"ltm.steps": 100, "ltm.chunk_steps": 50, "checkpoint.every_seconds": 0}
    return fake_tables.make_config(paths, "std", **overrides)


def read_run_files(workdir):
    """Returns the files whose content does not depend on how often the run was opened."""
    excluded_names = ("checkpoints", "tensorboard", ".lock")
    return {
        name: path.read_bytes()
        for path in workdir.rglob("*")
        if path.is_file()
        and not (name := str(path.relative_to(workdir))).startswith(excluded_names)
    }


@pytest.fixture(scope="module")
def finished_game_workdir(tmp_path_factory, teachers):
    workdir = tmp_path_factory.mktemp("finished")
    repr_jax.train(make_game_config("cue/1"), workdir, teachers)
    repr_jax.evaluate(workdir)
    return workdir


@pytest.fixture
def game_workdir(finished_game_workdir, tmp_path):
    return shutil.copytree(finished_game_workdir, tmp_path / "run")


@pytest.mark.parametrize("position", ["stm", "ltm", "teacher on cue/2"])
def test_dropping_task_restores_run(position, game_workdir, finished_game_workdir, tmp_path):
    teachers = tmp_path / "teachers"  # Empty, so that the STM is trained.
    interrupt_training(make_game_config("cue/1,cue/2"), game_workdir, 1, position, teachers)
    repr_jax.train(make_game_config("cue/1"), game_workdir, teachers)
    assert read_run_files(game_workdir) == read_run_files(finished_game_workdir)
    np.testing.assert_equal(load_checkpoint(game_workdir), load_checkpoint(finished_game_workdir))


def test_finished_task_stays_usable(game_workdir, tmp_path, teachers, capsys):
    long_config = make_game_config("cue/1,cue/2")
    results = json.loads((game_workdir / "results.json").read_text())
    reference_workdir = shutil.copytree(game_workdir, tmp_path / "reference")
    interrupt_training(long_config, game_workdir, 1, "teacher on cue/2", teachers)

    assert get_status(game_workdir).state == "stopped"
    run = repr_jax.load(game_workdir)
    assert "is not finished. Using its state after cue/1." in capsys.readouterr().err
    assert (run.tasks, run.results) == (["cue/1"], results)
    chex.assert_trees_all_equal(run.network.params, repr_jax.load(reference_workdir).network.params)
    assert repr_jax.evaluate(game_workdir)["scores"] == results["scores"][-1]
    analysis = repr_jax.analyse(game_workdir, analysis={"mmd_trials": 1})
    assert (analysis["visits"], len(analysis["mmd"])) == (["cue/1"], 1)
    assert repr_jax.compare([game_workdir]) == repr_jax.compare([reference_workdir])
    assert call_cli("report", game_workdir) is None
    output = capsys.readouterr().out
    assert "Final mean" in output and "only the appended tasks are excluded" in output

    for workdir in (game_workdir, reference_workdir):
        repr_jax.train(long_config, workdir, teachers)
    assert_runs_equal(game_workdir, reference_workdir)
    assert get_status(game_workdir).state == "finished"
    assert not {"eval.json", "analysis.json"} & set(read_run_files(game_workdir))


def test_only_unfinished_appended_task_can_be_dropped(tmp_path, capsys):
    paths, workdir = fake_tables.write_csv_files(tmp_path), tmp_path / "run"
    repr_jax.train(make_table_config(paths[:1]), workdir)
    train_until((2, "ltm", 100), make_table_config(paths), workdir)
    paths[2].unlink()

    run = repr_jax.load(workdir)
    assert run.tasks == ["t0", "t1"]
    expected_scores = run.results["scores"][1][:2]
    for overrides in ({}, {"tasks": paths}, {"tasks": paths[:2]}):
        assert repr_jax.evaluate(workdir, **overrides)["scores"] == expected_scores
    with pytest.raises(repr_jax.UserError, match="tasks: "):
        repr_jax.train(make_table_config(paths[:1]), workdir)
    assert repr_jax.train(make_table_config(paths[:2]), workdir)["scores"][1] == expected_scores
    assert 'Discarding the progress on "t2.csv"' in capsys.readouterr().err


def test_dropped_task_is_scored_again_after_edit(tmp_path):
    paths, workdir = fake_tables.write_csv_files(tmp_path), tmp_path / "run"
    repr_jax.train(make_table_config(paths[:1]), workdir)
    reference_workdir = shutil.copytree(workdir, tmp_path / "reference")
    train_until((1, "ltm", 100), make_table_config(paths[:2]), workdir)
    repr_jax.train(make_table_config(paths[:1]), workdir)
    shutil.copy(paths[0], paths[1])
    for directory in (workdir, reference_workdir):
        repr_jax.train(make_table_config(paths[:2]), directory)
    assert_runs_equal(workdir, reference_workdir)


def test_load_partly_trained_data_set(tmp_path):
    path, workdir = fake_images.write_npz(tmp_path / "rows.npz", 4), tmp_path / "run"
    config = fake_images.make_config([path], "std", **{"data.classes_per_task": 2})
    interrupt_training(config, workdir, 0, "ltm")
    with pytest.raises(repr_jax.UserError, match="has not finished any task"):
        repr_jax.load(workdir)

    interrupt_training(config, workdir, 1, "ltm")
    progress = json.loads((workdir / "progress.json").read_text())
    evaluation = repr_jax.evaluate(workdir)
    assert evaluation["tasks"] == progress["tasks"][:1]
    assert evaluation["scores"] == progress["scores"][0][:1]
    path.unlink()
    images, _ = fake_images.make_images(4, 3, seed=9)
    assert set(repr_jax.load(workdir).classifier(images)) == set(progress["classes"][0])


def test_missing_checkpoints_do_not_restart_finished_tasks(game_workdir, teachers):
    shutil.rmtree(game_workdir / "checkpoints")
    with pytest.raises(repr_jax.UserError, match="finished tasks but no checkpoint"):
        repr_jax.train(make_game_config("cue/1,cue/2"), game_workdir, teachers)
    assert repr_jax.load(game_workdir).tasks == ["cue/1"]


def test_failed_restore_leaves_older_format_unchanged(tmp_path):
    with tarfile.open(FORMAT_1_ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    workdir = tmp_path / "workdir"
    arrays, record = load_checkpoint(workdir)
    store = CheckpointStore(workdir / "checkpoints")
    store.save(arrays | {"phase.unknown": np.ones(1)}, record)
    store.close()
    expected_files = read_run_files(workdir)
    assert "'phase.unknown' that this code does not" in call_cli("train", f"--workdir={workdir}")
    assert read_run_files(workdir) | {"status.json": b""} == expected_files | {"status.json": b""}
