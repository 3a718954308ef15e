"""The Task-IL accuracy of a class-incremental run."""

import fake_images
import pytest

import repr_jax
from repr_jax.training.domains.classification import ClassificationExperiment

pytestmark = pytest.mark.slow


def test_task_il_accuracy_of_run_started_without_it(tmp_path, monkeypatch):
    paths = [str(fake_images.write_npz(tmp_path / f"{name}.npz", classes=2)) for name in "ab"]
    config = fake_images.make_config(paths[0], "std", **{"ltm.network.spare_tasks": 1})
    workdir = tmp_path / "run"
    compute_accuracies = ClassificationExperiment.compute_accuracies

    def compute_released_accuracies(*args):
        accuracies = compute_accuracies(*args)
        return {name: accuracies[name] for name in ("test", "validation")}

    with monkeypatch.context() as patch:
        patch.setattr(ClassificationExperiment, "compute_accuracies", compute_released_accuracies)
        assert repr_jax.train(config, workdir)["task_il_accuracy"] is None

    config.tasks = tuple(paths)
    results = repr_jax.train(config, workdir)
    assert results["task_il_scores"][0][0] is None
    # Both tasks have the same kinds of image, so only the task's identity separates their classes.
    assert results["scores"][1] == [0, 1]
    assert results["task_il_scores"][1] == [1, 1] and results["task_il_accuracy"] == 1
