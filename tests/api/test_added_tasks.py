"""Resuming a finished run with a longer `config.tasks`."""

import json
import shutil

import fake_envs
import fake_images
import fake_tables
import numpy as np
import pytest

import repr_jax
from repr_jax.workdir.reading import read_metrics_log

pytestmark = pytest.mark.slow


class FailAtCheckpoint(repr_jax.Callback):
    """Raises `error_class` at the first checkpoint at which `condition()` is true."""

    def __init__(self, error_class, condition=lambda: True):
        self.error_class, self.condition = error_class, condition

    def on_checkpoint(self, task):
        if self.condition():
            raise self.error_class


def train_untimed(config, workdir, teachers=None, callbacks=()):
    """Returns the results without `seconds`, so that two runs can compare equal."""
    results = repr_jax.train(config, workdir, teachers, callbacks)
    return {key: value for key, value in results.items() if key != "seconds"}


def make_short_config(paths, condition="std", **overrides):
    """Returns a table config for the tests that do not depend on accuracy."""
    overrides = {"ltm.steps": 100, "ltm.chunk_steps": 100, **overrides}
    return fake_tables.make_config(paths, condition, **overrides)


def has_completed_stage(workdir):
    paths = workdir.glob("checkpoints/*/record.json")
    return any(json.loads(path.read_text())["record"]["stages_done"] for path in paths)


def test_added_game_matches_single_run(tmp_path, teachers):
    short_config = fake_envs.make_config("reh-limit", tasks="cue/1")
    long_config = fake_envs.make_config("reh-limit", tasks="cue/1,cue/2")
    repr_jax.train(short_config, tmp_path / "extended", teachers)
    results = train_untimed(long_config, tmp_path / "extended", teachers)
    assert results == train_untimed(long_config, tmp_path / "reference", teachers)
    assert results["forward_transfer"] is not None
    with pytest.raises(repr_jax.UserError, match="tasks: "):
        repr_jax.train(short_config, tmp_path / "extended", teachers)


def test_deleted_table_is_retained_and_unscored(tmp_path):
    paths, workdir = fake_tables.write_csv_files(tmp_path, 2), tmp_path / "run"
    config = fake_tables.make_config(paths[:1], **{"data.scenario": "class"})
    repr_jax.train(config, workdir)
    paths[0].unlink()
    config.tasks = tuple(map(str, paths))
    results = repr_jax.train(config, workdir)
    (first_score, unseen_score), (deleted_score, second_score) = results["scores"]
    assert min(first_score, second_score) > 0.85
    assert unseen_score < 0.1
    assert deleted_score is None
    assert results["retention"] is None
    assert "t0 is missing" in results["notes"][0]

    run = repr_jax.load(workdir)
    assert list(run.classifier([[1, 0], [-1, 0], [9, 8]])) == ["t0 yes", "t0 no", "t1 no"]
    assert list(run.classifier([[9, 8]], task="t1")) == ["no"]
    assert (run.generator(1000).left < 4).mean() == pytest.approx(0.5, abs=0.1)
    assert repr_jax.evaluate(workdir)["scores"] == [None, second_score]


def test_moved_data_resumes_and_changed_data_raises(tmp_path):
    original = tmp_path / "original"
    original.mkdir()
    filenames = [path.name for path in fake_tables.write_csv_files(original)]

    def train_tables(directory, task_count, workdir_name="run"):
        paths = [directory / filename for filename in filenames[:task_count]]
        return train_untimed(make_short_config(paths, "reh"), directory / workdir_name)

    train_tables(original, 1)
    shutil.copytree(original / "run", original / "reference")
    expected = train_tables(original, 2, "reference")
    moved = shutil.move(original, tmp_path / "moved")
    assert train_tables(moved, 2) == expected

    moved_paths = [moved / filename for filename in filenames]
    with pytest.raises(repr_jax.UserError, match="If it has moved"):
        repr_jax.evaluate(moved / "reference")
    evaluation = repr_jax.evaluate(moved / "reference", tasks=moved_paths[:2])
    assert evaluation["scores"] == expected["scores"][-1]
    for other_tasks in (moved_paths[:1], moved_paths[1:], moved_paths):
        with pytest.raises(repr_jax.UserError, match="only as the new paths"):
            repr_jax.evaluate(moved / "reference", tasks=other_tasks)

    changed = shutil.copytree(moved, tmp_path / "changed")
    (changed / filenames[2]).replace(changed / filenames[1])
    with pytest.raises(repr_jax.UserError, match="data of t1 has changed"):
        train_tables(changed, 2)


def test_completed_task_is_fixed_without_result_files(tmp_path):
    first, second, third = fake_tables.write_csv_files(tmp_path)
    config, workdir = make_short_config([first, second]), tmp_path / "run"
    expected = repr_jax.train(config, workdir)
    for filename in ("progress.json", "results.json"):
        (workdir / filename).unlink()
    with pytest.raises(repr_jax.UserError, match="must start with the tasks completed"):
        repr_jax.train(make_short_config([first, third]), workdir)
    assert repr_jax.train(config, workdir) == expected


def test_failed_task_can_be_dropped_or_replaced(tmp_path):
    first, failing, replacement = fake_tables.write_csv_files(tmp_path)
    workdir, reference_workdir = tmp_path / "run", tmp_path / "reference"

    def make_config(*paths):
        return make_short_config(paths, **{"checkpoint.every_seconds": 0})

    def fail_second_task(callback):
        with pytest.raises(callback.error_class):
            repr_jax.train(make_config(first, failing), workdir, callbacks=[callback])

    single_task_results = repr_jax.train(make_config(first), workdir)
    shutil.copytree(workdir, reference_workdir)

    fail_after_stage = FailAtCheckpoint(ValueError, lambda: has_completed_stage(workdir))
    fail_second_task(fail_after_stage)
    assert repr_jax.train(make_config(first), workdir) == single_task_results
    assert not has_completed_stage(workdir), "the dropped task's stage results must be deleted"

    fail_second_task(fail_after_stage)
    config = make_config(first, replacement)
    assert train_untimed(config, workdir) == train_untimed(config, reference_workdir)
    assert read_metrics_log(workdir) == read_metrics_log(reference_workdir)


def test_added_images_need_test_split_and_spare_outputs(tmp_path):
    paths = [fake_images.write_npz(tmp_path / f"{name}.npz", 2) for name in "abc"]
    workdir, overrides = tmp_path / "run", {"ltm.network.spare_tasks": 1, "data.scenario": "task"}

    def train_images(task_count):
        config = fake_images.make_config(paths[:task_count], "reh-limit", **overrides)
        return repr_jax.train(config, workdir)

    train_images(1)
    test_arrays = {name: array for name, array in np.load(paths[0]).items() if "test" in name}
    np.savez(paths[0], **test_arrays)
    results = train_images(2)
    assert results["scores"][1] == [1, 1]
    assert results["validation_scores"][1] == [None, 1]
    with pytest.raises(repr_jax.UserError, match="capacity for 4 classes"):
        train_images(3)

    images, labels = fake_images.make_images(2, 3, seed=9)
    predictions = repr_jax.load(workdir).classifier(images[..., 0] / 255, "a")
    assert list(predictions) == [str(label) for label in labels]
