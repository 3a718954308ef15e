"""`ltm.joint` for games."""

import json

import fake_envs
import jax.numpy as jnp
import numpy as np
import pytest
from run_observers import assert_runs_equal, load_checkpoint_arrays, train_until

import repr_jax
from repr_jax.api.training import build_experiment
from repr_jax.data.items import Items
from repr_jax.data.labelled import LabelledItems
from repr_jax.data.specs import Spec
from repr_jax.training.domains.joint_games import compute_joint_results
from repr_jax.training.learners.joint import JointPool
from repr_jax.workdir.reading import read_metrics_log

TWO_TASKS = ["cue/1", "cue/2"]


def make_joint_config(**overrides):
    tasks = [{"id": "cue/1", "ltm.steps": 512}, "cue/2"]
    defaults = {"tasks": tasks, "ltm.steps": 2048, "checkpoint.every_seconds": 0}
    return fake_envs.make_config("joint", **(defaults | overrides))


@pytest.fixture(scope="module")
def joint_workdir(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("joint")
    repr_jax.train(make_joint_config(), workdir)
    return workdir


@pytest.mark.slow
def test_joint_run_learns_all_tasks(joint_workdir):
    results = json.loads((joint_workdir / "results.json").read_text())
    assert (results["tasks"], results["visits"]) == (TWO_TASKS, ["all tasks"])
    assert min(results["scores"][0]) > 9 and results["final_mean"] > 0.9
    ltm_log = [line for line in read_metrics_log(joint_workdir) if line["phase"] == "ltm"]
    assert ltm_log[-1]["step"] == (512 - 256) + (2048 - 256)
    assert "eval/cue/2" in ltm_log[0]["metrics"]
    assert "after all tasks" in (joint_workdir / "report.html").read_text()
    assert {name.split(".")[0] for name in load_checkpoint_arrays(joint_workdir)} == {"carried"}


@pytest.mark.slow
def test_joint_run_caches_sequential_teachers(joint_workdir):
    results = json.loads((joint_workdir / "results.json").read_text())
    experiment = build_experiment(fake_envs.make_config("std", tasks=TWO_TASKS))
    paths = [task.get_teacher_path(joint_workdir / "teachers") for task in experiment.visits]
    assert list(results["teacher_files"].values()) == [path.name for path in paths]
    # The second teacher's time excludes the first's, which has the compilation.
    seconds = sum(json.loads(path.with_suffix(".json").read_text())["seconds"] for path in paths)
    assert seconds == pytest.approx(results["seconds"]["stm"], rel=0.2)


@pytest.mark.slow
def test_joint_run_resumes_in_each_stage(joint_workdir, tmp_path):
    config = make_joint_config()
    positions = [("stm_1", 4096), ("states_1", 2048), ("ltm", 2048), ("teacher on cue/2",)]
    for position in positions:
        train_until((0, *position), config, tmp_path)
    repr_jax.train(config, tmp_path)
    assert_runs_equal(tmp_path, joint_workdir)


@pytest.mark.slow
def test_joint_run_loads_with_all_tasks(joint_workdir):
    run = repr_jax.load(joint_workdir)
    assert run.tasks == TWO_TASKS
    assert repr_jax.evaluate(joint_workdir)["scores"] == run.results["scores"][0]
    with pytest.raises(repr_jax.UserError, match="analyse needs a sequence of games"):
        repr_jax.analyse(joint_workdir)
    with pytest.raises(repr_jax.UserError, match="tasks: stored"):
        repr_jax.train(make_joint_config(tasks=[*run.config.tasks, "cue/3"]), joint_workdir)


def test_repeated_task_has_one_teacher():
    experiment = build_experiment(make_joint_config(tasks=[*TWO_TASKS, "cue/1"]))
    assert [experiment.has_fresh_teacher(index) for index in range(3)] == [True, True, False]


@pytest.mark.parametrize(
    "overrides",
    [
        {"memory.kind": "real"},
        {"ltm.states": "generated"},
        {"dual_memory": False, "ltm.target": "q"},
    ],
)
def test_sequential_settings_are_rejected(overrides):
    with pytest.raises(repr_jax.UserError, match=f"ltm.joint=true needs {next(iter(overrides))}="):
        make_joint_config(**overrides)


def test_pool_normalises_each_task_separately():
    items = Items.from_array(jnp.zeros((1, 1, 2, 1)))
    model = fake_envs.make_model(Spec((1, 2, 1), outputs=2), dense=())
    teachers = [fake_envs.with_layer(model, bias=bias) for bias in ([1, 3], [500, 100])]
    pool = JointPool.from_teachers(teachers, [items, items], "advantage")
    np.testing.assert_allclose([task.targets for task in pool.pools], [[[-1, 1]], [[1, -1]]])


def test_pool_weights_tasks_equally(key):
    pools = [
        LabelledItems.from_arrays(jnp.full((count, 1), task), jnp.full((count, 1), task))
        for task, count in enumerate((1, 10, 100))
    ]
    inputs, targets = JointPool(tuple(pools)).sample(key, 8)
    np.testing.assert_array_equal(inputs, targets)
    assert sorted(np.bincount(targets[:, 0])) == [2, 3, 3]


def test_results_have_one_row_and_final_mean():
    baselines = [
        {"teacher": [teacher], "random": [2], "untrained": [0], "teacher_file": "teacher.npz"}
        for teacher in (12, 6)
    ]
    outcome = {"ltm": [[7], [6]], "validation": [[8], [5]], "baselines": baselines}
    results = compute_joint_results({"a": "cue/1", "b": "cue/2"}, outcome)
    assert results["scores"] == [[7, 6]] and results["normalised_scores"] == [[0.5, 1]]
    assert results["final_mean"] == 0.75 and results["final_validation_scores"] == [8, 5]
    assert results["retention"] is None and results["forgetting"] is None
