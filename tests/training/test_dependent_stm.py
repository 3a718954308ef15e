"""A memory's `make_stm`, in a user's memory and in `progress-compress`."""

import fake_envs
import numpy as np
import pytest
from run_observers import (
    RolloutRecorder,
    assert_runs_equal,
    load_checkpoint_arrays,
    load_snapshot_arrays,
    train_until,
)

import repr_jax
from repr_jax.api.training import build_experiment
from repr_jax.workdir.reading import read_metrics_log
from repr_jax.workdir.serialization import flatten_arrays

TWO_TASKS = ["cue/1", "cue/2"]


@pytest.mark.slow
def test_user_stm_is_trained_and_not_cached(tmp_path):
    overrides = {"memory.kind": "fake_stm_memories:LtmAsStm", "ltm.steps": 1024}
    config, rollouts = fake_envs.make_config("std", tasks=TWO_TASKS, **overrides), RolloutRecorder()
    results = rollouts.train(config, tmp_path)

    initial_policy = rollouts.calls[1, "stm"][0].policy
    initial_arrays = flatten_arrays({"ltm": initial_policy.model})
    snapshot = load_snapshot_arrays(tmp_path, 0)
    np.testing.assert_equal(initial_arrays, {name: snapshot[name] for name in initial_arrays})
    assert initial_policy.epsilon == 1 and results["teacher_scores"][1] > 9
    (cached_path,) = tmp_path.glob("teachers/*.npz")
    assert results["teacher_files"] == {"cue/1": cached_path.name, "cue/2": None}


@pytest.mark.slow
def test_progress_compress_trains_adaptors_and_resumes(tmp_path, teachers):
    overrides = {"checkpoint.every_seconds": 0, "ltm.steps": 2048, "memory.ewc.strength": 100}
    config = fake_envs.make_config("progress-compress", tasks=TWO_TASKS, **overrides)
    results = repr_jax.train(config, tmp_path / "expected", teachers)
    assert min(results["teacher_scores"]) > 9 and results["acquisition"] > 0.9
    assert read_metrics_log(tmp_path / "expected")[-1]["metrics"]["retention_loss"] > 0

    def read_stm_arrays(step):
        train_until((1, "stm", step), config, tmp_path / "resumed", teachers)
        return load_checkpoint_arrays(tmp_path / "resumed")

    earlier, later = read_stm_arrays(4096), read_stm_arrays(8192)
    gain = "phase.learner.train_state.params.adaptors.output.gain"
    assert not np.array_equal(earlier[gain], later[gain])
    np.testing.assert_array_equal(
        later["phase.learner.unbound_model.knowledge_base.params.Dense_0.kernel"],
        later["carried.ltm.params.Dense_0.kernel"],
    )
    train_until((1, "ltm", 2048), config, tmp_path / "resumed", teachers)
    repr_jax.train(config, tmp_path / "resumed", teachers)
    assert_runs_equal(tmp_path / "resumed", tmp_path / "expected")


def test_only_first_teacher_is_cacheable():
    experiment = build_experiment(fake_envs.make_config("progress-compress"))
    assert [experiment.has_fresh_teacher(index) for index in range(3)] == [True, False, False]


@pytest.mark.parametrize(
    ("class_name", "overrides", "message"),
    [
        ("MissingArgument", {}, r"must take \(state, context, stm, key\)"),
        ("ParamsAsStm", {}, "must return a Model, got dict"),
        ("WrongActionCount", {}, r"expected float32\[2, 4\] for 2 items, got float32\[2, 3\]"),
        ("LtmAsStm", {"dual_memory": False, "ltm.target": "q"}, "needs dual_memory=true"),
    ],
)
def test_invalid_make_stm_is_rejected_before_training(class_name, overrides, message, tmp_path):
    kind = f"fake_stm_memories:{class_name}"
    config = fake_envs.make_config("std", **{"memory.kind": kind}, **overrides)
    with pytest.raises(repr_jax.UserError, match=f"make_stm method of '{kind}'.*{message}"):
        repr_jax.train(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_progress_compress_is_rejected_for_tables(tmp_path):
    config = repr_jax.get_config("table:online-ewc", memory={"kind": "progress_compress"})
    with pytest.raises(repr_jax.UserError, match="progress_compress is for games"):
        repr_jax.train(config, tmp_path)
