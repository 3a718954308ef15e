"""A user's memory gets what a built-in one gets, by its optional members."""

import sys

import fake_envs
import fake_images
import numpy as np
import pytest
from run_observers import load_snapshot_arrays

import repr_jax
from repr_jax.api.training import build_experiment
from repr_jax.reporting.sections import get_sample_figure_path
from repr_jax.training.memory_estimate import MemoryLimits, check_memory

LIMITS = MemoryLimits(host=8e9, device=None)


@pytest.fixture
def make_config(tmp_path):
    path = fake_images.write_npz(tmp_path / "images.npz", classes=4)

    def make(class_name, **overrides):
        overrides |= {"memory.kind": f"fake_memories:{class_name}", "ltm.steps": 2}
        return fake_images.make_config(path, "std", **overrides)

    return make


@pytest.mark.slow
def test_generating_memory_is_loaded_only_if_trusted(make_config, tmp_path, monkeypatch):
    workdir = tmp_path / "run"
    results = repr_jax.train(make_config("GreyMemory"), workdir)
    assert [check["near_copies"] for check in results["nearness"]] == [0, 0]
    assert get_sample_figure_path(workdir, 1).exists()

    monkeypatch.delitem(sys.modules, "fake_memories")
    run = repr_jax.load(workdir)
    assert run.classifier(np.zeros((1, 10, 10), "uint8")).shape == (1,)
    assert repr_jax.evaluate(workdir)["scores"] == results["scores"][-1]
    assert repr_jax.analyse(workdir)["nearness"] == results["nearness"]
    with pytest.raises(repr_jax.UserError, match="--trust=fake_memories"):
        run.generator(1)
    assert "fake_memories" not in sys.modules

    samples = repr_jax.load(workdir, trust="fake_memories").generator(3)
    np.testing.assert_array_equal(samples, np.full((3, 10, 10, 1), 102))


@pytest.mark.slow
def test_copies_of_real_items_are_reported_and_not_plotted(make_config, tmp_path):
    results = repr_jax.train(make_config("FirstItemMemory"), tmp_path / "run")
    assert [check["near_copies"] for check in results["nearness"]] == [1000, 1000]
    assert not list(tmp_path.glob("run/pictures/*.png"))


@pytest.mark.slow
def test_state_of_plain_memory_is_not_in_snapshots(make_config, tmp_path):
    results = repr_jax.train(make_config("NumpyMemory"), tmp_path / "run")
    assert results["nearness"] == [None, None]
    names = load_snapshot_arrays(tmp_path / "run", 1)
    assert {name.partition(".")[0] for name in names} == {"format", "ltm"}
    with pytest.raises(repr_jax.UserError, match="has no generator"):
        repr_jax.load(tmp_path / "run").generator(1)


@pytest.mark.slow
def test_task_params_are_used_for_scores_and_need_trust(make_config, tmp_path, monkeypatch):
    workdir, images = tmp_path / "run", np.zeros((1, 10, 10), "uint8")
    results = repr_jax.train(make_config("FixedOutputMemory"), workdir)
    # Outputs 1 and 2 are each one of the two classes of their task.
    assert results["scores"] == [[0.5, 0.5]] * 2

    monkeypatch.delitem(sys.modules, "fake_memories")
    with pytest.raises(repr_jax.UserError, match="--trust=fake_memories"):
        repr_jax.evaluate(workdir)
    with pytest.raises(repr_jax.UserError, match="--trust=fake_memories"):
        repr_jax.load(workdir).classifier(images, 0)
    assert "fake_memories" not in sys.modules

    assert repr_jax.evaluate(workdir, trust="fake_memories")["scores"] == [0.5, 0.5]
    run = repr_jax.load(workdir, trust="fake_memories")
    assert [run.classifier(images, task)[0] for task in range(2)] == ["1", "2"]
    with pytest.raises(repr_jax.UserError, match="each task has its own parameters"):
        run.classifier(images)


@pytest.mark.parametrize(
    ("class_name", "options", "size"),
    [
        ("PlainMemory", {"size": 10**12}, "4.0 TB"),  # Two states, each twice in a checkpoint.
        ("LateHooksMemory", {}, "4.0 TB"),  # Twice in a checkpoint, and two copies in training.
        ("GrowingMemory", {}, "12.0 TB"),  # As the first, for three tasks.
    ],
)
def test_memory_check_counts_plugin(class_name, options, size):
    config = fake_envs.make_config(
        memory={"kind": f"fake_memories:{class_name}", "options": options}
    )
    with pytest.raises(repr_jax.UserError, match=f"Lower memory.capacity.* which takes {size}"):
        check_memory(build_experiment(config), None, LIMITS)


@pytest.mark.parametrize(
    ("class_name", "message"),
    [
        ("EmptyGeneratorMemory", r"recall method .* must return uint8\[2,10,10,1\] .* not None"),
        ("MethodFlagMemory", "generates attribute .* must be a bool"),
        ("WrongSignatureMemory", r"get_task_params method .* must take \(state, params, task\)"),
        ("WrongParamsMemory", "get_task_params method .* like its params argument"),
        ("WrongEstimateMemory", "estimate_bytes method .* a number of bytes .* not '1MB'"),
    ],
)
def test_faulty_declaration_is_rejected_before_training(class_name, message, make_config, tmp_path):
    with pytest.raises(repr_jax.UserError, match=message):
        repr_jax.train(make_config(class_name), tmp_path / "run")
    assert not (tmp_path / "run").exists()
