"""Each condition's training and retention, on the cue environments."""

import json
import shutil

import fake_envs
import numpy as np
import pytest
from run_observers import RolloutRecorder, load_checkpoint_arrays, load_snapshot_arrays, train_until

import repr_jax
from repr_jax.workdir.reading import read_metrics_log
from repr_jax.workdir.serialization import flatten_arrays

pytestmark = pytest.mark.slow

TWO_TASKS = ["cue/1", "cue/2"]
# No later task rehearses from the last generator, so it trains for only one chunk.
LAST_TASK_BUDGET = {"generator.steps": 500}
# Its buffer has the shape of the pseudo-item pool, so it shares that pool's compiled steps.
LIMITED_MEMORY = {"memory.kind": "limited", "memory.capacity": 1000}
BLANK_GENERATOR = {"generator.kind": "fake_generators:BlankGenerator", "generator.steps": 1}


def read_phase_log(workdir, task, phase):
    lines = read_metrics_log(workdir)
    return [line for line in lines if (line["task"], line["phase"]) == (task, phase)]


def list_changed_layers(model, workdir, task):
    """Returns the layers of `model` that differ from the LTM's after `task`."""
    snapshot = load_snapshot_arrays(workdir, task)
    changed_layers = []
    for layer, params in model.params.items():
        arrays = flatten_arrays({f"ltm.params.{layer}": params})
        if not all(np.array_equal(array, snapshot[name]) for name, array in arrays.items()):
            changed_layers.append(layer)
    return changed_layers


def test_std_forgets(tmp_path, teachers):
    results = repr_jax.train(fake_envs.make_config("std"), tmp_path, teachers)
    assert min(results["teacher_scores"]) > 9
    assert results["acquisition"] > 0.9 and results["retention"] < 0.2


@pytest.mark.parametrize(
    ("condition", "task_count", "min_acquisition", "overrides"),
    [
        ("reh", 2, 0.9, {}),
        ("repr", 3, 0.9, {}),  # Only a third task rehearses from a recursively trained generator.
        ("grim-repr", 2, 0.9, {}),
        ("repr-plus", 2, 0.9, {"generator.steps": 500, "generator.tiles.width": 16}),
        ("reh-limit", 2, 0.8, {}),
        ("reh-compressed", 2, 0.8, {}),
        ("pr", 2, 0.8, {}),
        ("dgdmn", 2, 0.8, {}),
        ("repr-policy", 2, 0.8, {}),
        ("ac-repr", 2, 0.8, {}),
    ],
)
def test_rehearsal_retains(condition, task_count, min_acquisition, overrides, tmp_path, teachers):
    tasks = list(fake_envs.CUE_ENVS)[:task_count]
    if condition not in ("dgdmn", "repr-plus"):  # Their last task needs generator.steps as it is.
        tasks[-1] = {"id": tasks[-1], **LAST_TASK_BUDGET}
    config = fake_envs.make_config(condition, tasks=tasks, **overrides)
    results = repr_jax.train(config, tmp_path, teachers)
    assert min(results["teacher_scores"]) > 9
    assert results["acquisition"] > min_acquisition and results["retention"] > 0.8
    assert json.loads((tmp_path / "results.json").read_text()) == results


@pytest.mark.parametrize(("condition", "memory_growth"), [("ewc", 2), ("online-ewc-policy", 1)])
def test_ewc_strength_controls_retention(condition, memory_growth, tmp_path, teachers):
    def train_with_strength(strength):
        # A hidden unit that is inactive in a task has zero Fisher information, so nothing would
        # keep it inactive there.
        linear = {"stm.network.dense": (), "ltm.network.dense": ()}
        config = fake_envs.make_config(
            condition, tasks=TWO_TASKS, **linear, **{"memory.ewc.strength": strength}
        )
        return repr_jax.train(config, tmp_path / str(strength), teachers)

    unregularized, regularized = train_with_strength(0), train_with_strength(1e4)
    assert unregularized["retention"] < 0.5 and unregularized["acquisition"] > 0.9
    assert regularized["retention"] > 0.9
    first_bytes, second_bytes = regularized["memory_bytes"]
    assert second_bytes == memory_growth * first_bytes


@pytest.mark.parametrize(
    ("condition", "reinitialized_layers"),
    [
        ("repr-partial", []),
        ("repr-partial-policy", ["output"]),
        ("ac-repr-partial-policy", ["critic"]),
    ],
)
def test_revisit_starts_from_ltm(condition, reinitialized_layers, tmp_path, teachers):
    revisit = {"id": "cue/1", "stm.steps": 4096, "eval.stm_points": 2}
    config = fake_envs.make_config(condition, tasks=[*TWO_TASKS, revisit], **LIMITED_MEMORY)
    rollouts = RolloutRecorder()
    results = rollouts.train(config, tmp_path, teachers)

    initial_policy = rollouts.calls[2, "stm"][0].policy
    assert list_changed_layers(initial_policy.model, tmp_path, task=1) == reinitialized_layers
    assert initial_policy.epsilon == pytest.approx(config.stm[config.stm.learner].final_epsilon)
    stm_log = read_phase_log(tmp_path, 2, "stm")
    assert [line["step"] for line in stm_log] == [2048, 4096]
    assert {"loss", "retention_loss"} & stm_log[-1]["metrics"].keys() == {"loss"}

    assert results["tasks"] == TWO_TASKS and np.shape(results["scores"]) == (3, 2)
    assert results["teacher_scores"][0] == results["visit_teacher_scores"][0]
    assert results["visit_teacher_steps"] == [8192, 8192, 4096]
    assert results["final_mean"] > 0.9
    assert "STM learning curves" in (tmp_path / "report.html").read_text()


def test_single_memory_trains_ltm_on_rewards(tmp_path, teachers):
    config = fake_envs.make_config("pr", tasks=TWO_TASKS, **LIMITED_MEMORY)
    rollouts = RolloutRecorder()
    rollouts.train(config, tmp_path, teachers)

    initial_policy = rollouts.calls[1, "ltm"][0].policy
    assert initial_policy.epsilon == 1
    assert not list_changed_layers(initial_policy.model, tmp_path, task=0)
    ltm_log = read_phase_log(tmp_path, 1, "ltm")
    assert {line["steps"] for line in ltm_log} == {config.stm.steps}
    for metrics in (line["metrics"] for line in ltm_log):
        expected_loss = 0.2 * metrics["new_task_loss"] + 0.8 * metrics["retention_loss"]
        assert metrics["loss"] == pytest.approx(expected_loss, rel=1e-4)


def test_different_stm_network_is_distilled(tmp_path):
    config = fake_envs.make_config("std", tasks="cue/1", **{"stm.centre_inputs": True})
    assert repr_jax.train(config, tmp_path)["final_mean"] > 0.9
    assert load_checkpoint_arrays(tmp_path)["carried.ltm.input_offset"].shape == ()


def test_dgdmn_gives_real_states_only_to_short_term_generator(tmp_path, teachers):
    config = fake_envs.make_config("dgdmn", tasks=TWO_TASKS, **BLANK_GENERATOR)
    assert repr_jax.train(config, tmp_path, teachers)["acquisition"] < 0.5
    generator_log = [line for line in read_metrics_log(tmp_path) if "generator" in line["phase"]]
    assert [(line["task"], line["phase"], line["metrics"]) for line in generator_log] == [
        (0, "generator", {"context_task": 0, "max_pixel": 255}),
        (1, "stm_generator", {"context_task": 0, "max_pixel": 255}),
        (1, "generator", {"context_task": 1, "max_pixel": 0}),
    ]


def test_scratch_agent_fails_on_blank_pool(tmp_path, teachers):
    config = fake_envs.make_config("repr-norm-scratch", tasks="cue/1", **BLANK_GENERATOR)
    assert repr_jax.train(config, tmp_path, teachers)["final_mean"] < 0.5


def test_scratch_agent_learns_from_grim_pool(tmp_path):
    """Both conditions learn, and GRIm's activations are the twin's only with `mismatch`."""
    teachers = tmp_path / "teachers"
    matched_config = fake_envs.make_config("grim-repr-norm-scratch", tasks="cue/1")
    mismatched_config = fake_envs.make_config("grim-repr-norm-scratch-mismatch", tasks="cue/1")
    assert repr_jax.train(matched_config, tmp_path / "matched", teachers)["final_mean"] > 0.8
    (teacher_path,) = teachers.glob("*.npz")
    assert repr_jax.train(mismatched_config, tmp_path / "mismatched", teachers)["final_mean"] > 0.8
    (twin_path,) = set(teachers.glob("*.npz")) - {teacher_path}

    shutil.copy(teacher_path, twin_path)
    train_until((0, "stm_generator", 500), mismatched_config, tmp_path / "equal_twin", teachers)
    matched, mismatched, equal_twin = (
        read_phase_log(tmp_path / name, 0, "stm_generator")[0]
        for name in ("matched", "mismatched", "equal_twin")
    )
    assert mismatched != matched and equal_twin == matched
