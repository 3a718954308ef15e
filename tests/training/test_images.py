"""The task loop on synthetic images, with two classes per task."""

import json

import fake_images
import numpy as np
import pytest
from run_observers import (
    Interrupter,
    Interruption,
    assert_runs_equal,
    load_checkpoint_arrays,
    load_snapshot_arrays,
    train_until,
)

import repr_jax
from repr_jax.workdir.reading import read_metrics_log

SHORT_VAE = {"generator.steps": 300}  # One chunk.
SMALL_TILES = {"generator.steps": 300, "generator.tiles.width": 32}


@pytest.fixture(scope="module")
def two_task_path(tmp_path_factory):
    return fake_images.write_npz(tmp_path_factory.mktemp("data") / "rows.npz", classes=4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "task_count", "overrides"),
    [
        ("std", 2, {}),
        ("reh", 2, {}),
        ("reh-limit", 2, {}),
        ("dgr", 3, {}),  # Only a third task rehearses from a recursively trained generator.
        ("pseudo-rec", 2, {}),
        ("repr-plus", 2, SMALL_TILES),
    ],
)
def test_retention(condition, task_count, overrides, tmp_path):
    path, workdir = fake_images.write_npz(tmp_path / "rows.npz", 2 * task_count), tmp_path / "run"
    config = fake_images.make_config(path, condition, **overrides)
    results = repr_jax.train(config, workdir)
    assert results["tasks"] == ["rows 0, 1", "rows 2, 3", "rows 4, 5"][:task_count]
    for metrics in (results, results["validation"]):
        assert metrics["acquisition"] > 0.95
        assert metrics["retention"] < 0.1 if condition == "std" else metrics["retention"] > 0.7
    assert json.loads((workdir / "results.json").read_text()) == results
    # The report plots the scores and each task's pseudo-items, and never a real image.
    sample_figure_count = task_count if config.memory.kind == "pseudo" else 0
    assert (workdir / "report.html").read_text().count("data:image/png") == 1 + sample_figure_count


@pytest.mark.slow
def test_joint_training_is_one_visit(two_task_path, tmp_path):
    results = repr_jax.train(fake_images.make_config(two_task_path, "joint"), tmp_path)
    assert results["scores"] == [[1, 1]] and results["final_mean"] == 1
    assert results["retention"] is None and read_metrics_log(tmp_path)[-1]["step"] == 2 * 200


@pytest.mark.slow
@pytest.mark.parametrize(("scenario", "output_count"), [("domain", 2), ("task", 4)])
def test_scenario(scenario, output_count, two_task_path, tmp_path):
    config = fake_images.make_config(two_task_path, **{"data.scenario": scenario})
    results = repr_jax.train(config, tmp_path)
    assert results["final_mean"] > 0.95 and results["random_scores"] == [0.5] * 2
    output_bias = load_checkpoint_arrays(tmp_path)["carried.ltm.params.output.bias"]
    assert output_bias.shape == (output_count,)


@pytest.mark.slow
def test_task_gains(two_task_path, tmp_path):
    """Task gains count as memory, and a task updates only its own."""
    config = fake_images.make_config(two_task_path, "ewc-c10", **{"memory.ewc.strength": 0})
    results = repr_jax.train(config, tmp_path)
    task_param_count = 2 * (32 + 2)
    param_count = 101 * 32 + 33 * 2 + 2 * task_param_count
    bytes_per_task = 4 * (2 * param_count + task_param_count)
    assert results["memory_bytes"] == [bytes_per_task, 2 * bytes_per_task]
    first, last = (
        load_snapshot_arrays(tmp_path, task)["ltm.params.TaskGains_0.gains"] for task in range(2)
    )
    assert (first[0] != 1).any() and (first[1:] == 1).all() and (first[0] == last[0]).all()


@pytest.mark.slow
@pytest.mark.parametrize("condition", ["dgr", "reh"])
def test_held_out_images_do_not_affect_weights(condition, tmp_path):
    # The splits have the sizes of the default data's, so they share its compiled steps.
    train_images, train_labels = fake_images.make_images(4, 80, seed=0)
    snapshots = []
    for seed in (5, 6):
        images, labels = fake_images.make_images(4, 20, seed)
        path = fake_images.write_npz(
            tmp_path / f"{seed}.npz",
            classes=4,
            train_images=train_images,
            train_labels=train_labels,
            val_images=images,
            val_labels=labels,
            test_images=255 - images,
        )
        repr_jax.train(fake_images.make_config(path, condition, **SHORT_VAE), tmp_path / str(seed))
        snapshots.append(load_snapshot_arrays(tmp_path / str(seed), task=1))
    np.testing.assert_equal(*snapshots)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "positions"),
    [
        ("pseudo-rec", [(0, "generator", 6), (1, "ltm", 60), (1, "generator", 6)]),
        ("reh-limit", [(0, "ltm", 60), (1, "ltm", 90)]),
    ],
)
def test_resume_is_bit_exact(condition, positions, two_task_path, tmp_path):
    early_stopping = {"ltm.steps": 120, "ltm.chunk_steps": 30, "ltm.patience": 2}
    overrides = {"generator.steps": 6, "generator.chunk_steps": 3, "checkpoint.every_seconds": 0}
    config = fake_images.make_config(two_task_path, condition, **early_stopping, **overrides)
    repr_jax.train(config, tmp_path / "uninterrupted")

    def assert_no_stored_images():
        arrays = load_checkpoint_arrays(tmp_path / "resumed").values()
        assert condition == "reh-limit" or all(array.dtype != np.uint8 for array in arrays)

    interrupter = Interrupter(*positions)
    for _ in positions:
        with pytest.raises(Interruption):
            repr_jax.train(config, tmp_path / "resumed", callbacks=[interrupter])
        assert_no_stored_images()
    repr_jax.train(config, tmp_path / "resumed")
    assert_no_stored_images()
    assert_runs_equal(tmp_path / "resumed", tmp_path / "uninterrupted")


@pytest.mark.slow
def test_early_stopping_restores_best_weights(tmp_path):
    # The validation labels are inverted, so the validation loss is lowest after the first chunk.
    images, labels = fake_images.make_images(2, 20, seed=5)
    path = fake_images.write_npz(tmp_path / "rows.npz", 2, x_val=images, y_val=1 - labels)
    overrides = {"ltm.patience": 2, "checkpoint.every_seconds": 0}
    config = fake_images.make_config(path, "std", **overrides)
    train_until((0, "ltm", 150), config, tmp_path / "stopped")  # Its state must survive a resume.
    repr_jax.train(config, tmp_path / "stopped")
    repr_jax.train(fake_images.make_config(path, "std", **{"ltm.steps": 50}), tmp_path / "short")
    assert [line["step"] for line in read_metrics_log(tmp_path / "stopped")] == [50, 100, 150]
    np.testing.assert_equal(
        load_checkpoint_arrays(tmp_path / "stopped"), load_checkpoint_arrays(tmp_path / "short")
    )


@pytest.mark.slow
def test_resume_rejects_changed_data(tmp_path):
    path = fake_images.write_npz(tmp_path / "rows.npz", 2)
    config = fake_images.make_config(path, "std")
    repr_jax.train(config, tmp_path / "run")
    _, labels = fake_images.make_images(2, 20, seed=0)
    fake_images.write_npz(path, 2, test_labels=1 - labels)
    with pytest.raises(repr_jax.UserError, match="data of rows has changed"):
        repr_jax.train(config, tmp_path / "run")


@pytest.mark.slow
def test_report_escapes_class_names(tmp_path):
    names = np.array([r"<b>$\oops$", "_b"])
    labels = {"train_labels": np.tile(names, 100), "test_labels": np.tile(names, 20)}
    path = fake_images.write_npz(tmp_path / r"_<i>$\x$.npz", 2, **labels)
    config = fake_images.make_config(path, **{"generator.kind": "noise", "generator.steps": 1})
    results = repr_jax.train(config, tmp_path / "run")
    page = (tmp_path / "run/report.html").read_text()
    assert results["classes"] == [names.tolist()] and "&lt;i&gt;" in page and "<i>" not in page


IMAGES, LABELS = fake_images.make_images(2, 5, seed=0)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (IMAGES.astype("uint16") * 16, "nearly blank"),
        (np.concatenate([IMAGES, 0 * IMAGES], axis=-1), "nearly blank"),
        (IMAGES[:4], "too few items"),
    ],
)
def test_unusable_images_are_rejected(images, message, tmp_path):
    np.savez(tmp_path / "images.npz", x=images, y=LABELS[: len(images)])
    with pytest.raises(repr_jax.UserError, match=message):
        repr_jax.train(fake_images.make_config(tmp_path / "images.npz"), tmp_path / "run")


@pytest.mark.parametrize(
    ("filename", "overrides", "message"),
    [
        ("missing.npz", {}, "There is no"),
        ("rows.npz", {"data.classes_per_task": 3, "data.scenario": "task"}, "has 4 classes"),
    ],
)
def test_invalid_data_writes_nothing(filename, overrides, message, two_task_path, tmp_path):
    config = fake_images.make_config(two_task_path.with_name(filename), **overrides)
    with pytest.raises(repr_jax.UserError, match=message):
        repr_jax.train(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()
