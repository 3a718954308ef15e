"""Runs whose task entries name teacher files."""

import dataclasses
import json
import shutil

import fake_envs
import jax
import pytest
from run_observers import train_until

import repr_jax
from repr_jax.api.training import build_experiment
from repr_jax.config.task_entries import get_shared_config
from repr_jax.envs.encodings import Encoding
from repr_jax.envs.registry import make_env_factory
from repr_jax.reporting.runs import read_run
from repr_jax.reporting.score_figures import plot_teacher_curves
from repr_jax.sweeps.jobs import make_teacher_jobs
from repr_jax.sweeps.plan import plan_runs
from repr_jax.training.memory_estimate import MemoryLimits, check_memory
from repr_jax.training.teacher import initialize_teacher
from repr_jax.training.teacher_file import save_teacher
from repr_jax.workdir.reading import read_metrics_log
from repr_jax.workdir.serialization import load_npz, save_npz

TASKS = ["cue/1", "cue/2"]


def make_config(paths, condition="reh", **overrides):
    tasks = [
        {"id": task, "teacher": path} if path else task
        for task, path in zip(TASKS, paths, strict=False)
    ]
    return fake_envs.make_config(condition, tasks=tasks, **overrides)


def write_untrained_teacher(path, task_id, config):
    config = get_shared_config(config)
    env_factory = make_env_factory(task_id, config.env)
    teacher = initialize_teacher(config, env_factory.spec, jax.random.key(0))
    save_teacher(path, teacher, task_id, env_factory, config)


@pytest.fixture(scope="module")
def source_results(tmp_path_factory, teachers):
    return repr_jax.train(make_config([None, None]), tmp_path_factory.mktemp("source"), teachers)


@pytest.fixture
def paths(source_results, teachers, tmp_path):
    """Copies of the source run's teachers, found by their tasks' names."""
    (tmp_path / "private").mkdir()
    paths = [tmp_path / "private" / name for name in ("first.npz", "second.npz")]
    for task, path in zip(TASKS, paths, strict=True):
        shutil.copy(teachers / source_results["teacher_files"][task], path)
    return paths


@pytest.mark.slow
def test_named_teachers_replace_training(source_results, paths, tmp_path):
    workdir = tmp_path / "run"
    config = make_config(paths, **{"stm.network.dense": (5, 5), "stm.steps": 99})
    results = repr_jax.train(config, workdir)
    for key in ("scores", "teacher_scores", "visit_teacher_steps"):
        assert results[key] == source_results[key]
    assert results["teacher_files"] == {"cue/1": "first.npz", "cue/2": "second.npz"}
    assert results["seconds"]["stm"] == results["seconds"]["cached_stm"] == 0
    assert "stm" not in {line["phase"] for line in read_metrics_log(workdir)}
    assert not (workdir / "teachers").exists()
    files = [path for path in workdir.rglob("*") if path.is_file()]
    assert [path.name for path in files if b"private/" in path.read_bytes()] == ["config.json"]

    shutil.rmtree(paths[0].parent)
    assert "private/" not in json.dumps(read_run(workdir).config)
    assert repr_jax.train(config, workdir)["scores"] == results["scores"]
    assert repr_jax.evaluate(workdir)["scores"] == results["scores"][-1]
    assert repr_jax.load(workdir).tasks == TASKS


@pytest.mark.slow
def test_resume_checks_teacher_files(source_results, paths, tmp_path):
    workdir, config = tmp_path / "run", make_config(paths, **{"checkpoint.every_seconds": 0})
    train_until((1, "ltm", 2048), config, workdir)
    paths[0].unlink()  # Its visit is complete.
    (tmp_path / "moved").mkdir()
    moved_path = paths[1].rename(tmp_path / "moved" / paths[1].name)
    with pytest.raises(repr_jax.UserError, match="teacher of cue/2: there is no such file"):
        repr_jax.train(config, workdir)
    write_untrained_teacher(paths[1], "cue/2", config)
    with pytest.raises(repr_jax.UserError, match="teacher file of cue/2 has changed"):
        repr_jax.train(config, workdir)
    results = repr_jax.train(make_config([paths[0], moved_path]), workdir)
    assert results["scores"] == source_results["scores"]


@pytest.mark.slow
def test_undescribed_teacher_has_no_budget(source_results, paths, teachers, tmp_path):
    arrays = load_npz(paths[0])
    del arrays["description"]
    save_npz(paths[0], arrays)
    results = repr_jax.train(make_config([paths[0], None]), tmp_path / "run", teachers)
    assert results["scores"] == source_results["scores"]
    assert results["visit_teacher_steps"] == [None, 8192]
    log = [{"task": 1, "phase": "stm", "step": 10, "steps": 8192, "metrics": {"eval/cue/2": 1.0}}]
    (axes,) = plot_teacher_curves(results, log).axes
    assert axes.lines[0].get_xdata().tolist() == [10, 8192]


@pytest.mark.parametrize(
    ("task_id", "condition", "overrides", "message"),
    [
        ("cue/1", "reh", {}, "teacher of cue/2: it was trained on cue/1"),
        ("cue/2", "grim-repr", {"generator.grim.layer": 2}, "the STM has 1 hidden layers"),
        ("cue/2", "grim-repr", {"generator.grim.mismatch": True}, "Remove its teacher key"),
    ],
)
def test_later_teacher_is_checked_first(task_id, condition, overrides, message, tmp_path):
    path = tmp_path / "teacher.npz"
    write_untrained_teacher(path, task_id, fake_envs.make_config())
    layers = {"stm.network.dense": (4, 4), "ltm.network.dense": (4, 4), "ltm.states": "generated"}
    with pytest.raises(repr_jax.UserError, match=message):
        repr_jax.train(
            make_config([None, path], condition, **layers, **overrides), tmp_path / "run"
        )
    assert not (tmp_path / "run").exists()


def test_memory_estimate_follows_named_teacher(tmp_path):
    path, limits = tmp_path / "teacher.npz", MemoryLimits(host=8e9, device=None)
    write_untrained_teacher(path, "cue/1", fake_envs.make_config())
    overrides = {"stm.pqn.envs": 2**26}
    with pytest.raises(repr_jax.UserError, match=r"Lower stm.pqn.envs"):
        check_memory(build_experiment(make_config([path, None], **overrides)), None, limits)
    check_memory(build_experiment(make_config([path], **overrides)), None, limits)


def test_gym_teacher_needs_same_rescalings(tmp_path):
    path, config = tmp_path / "teacher.npz", repr_jax.get_config("gym", tasks="gym/CartPole-v1")
    (task,) = build_experiment(config).visits
    teacher = initialize_teacher(task.config, task.env_factory.spec, jax.random.key(0))
    named_config = repr_jax.get_config("gym", tasks=[{"id": task.id, "teacher": path}])
    save_teacher(path, teacher, task.id, task.env_factory, task.config)
    assert build_experiment(named_config).named_teachers.load(0).path == path

    encoding = Encoding(is_image=False, rescalings=[(0, 8.0, 2.0)])
    env_factory = dataclasses.replace(task.env_factory, encoding=encoding)
    save_teacher(path, teacher, task.id, env_factory, task.config)
    with pytest.raises(repr_jax.UserError, match="rescaled differently"):
        build_experiment(named_config).check_parts()


def test_teacher_path_is_made_absolute(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (entry,) = json.loads(json.dumps(make_config(["a/../b.npz"]).tasks))
    assert entry == {"id": "cue/1", "teacher": str(tmp_path / "b.npz")}


def test_teacher_does_not_change_condition_label():
    first, *others = repr_jax.get_config("atari:repr-rev").tasks
    tasks = [{"id": first, "teacher": "a.npz"}, *others]
    assert repr_jax.get_config("atari:repr-rev", tasks=tasks).condition == "repr-rev"


@pytest.mark.parametrize(
    ("name", "entry", "message"),
    [
        ("quickstart", {"id": "minatar/asterix", "teacher": 1}, "teacher must be a non-empty"),
        ("quickstart", {"id": "minatar/asterix", "teacher": "a", "stm.steps": 9}, "no effect"),
        ("table", {"id": "gaussians/2", "teacher": "a.npz"}, "Unknown task key 'teacher'"),
    ],
)
def test_invalid_entry(name, entry, message):
    with pytest.raises(repr_jax.UserError, match=message):
        repr_jax.get_config(name, tasks=[entry])


def test_sweep_trains_only_unnamed_teachers(tmp_path):
    path = tmp_path / "teacher.npz"
    tasks = [{"id": "minatar/breakout", "teacher": str(path)}, "minatar/asterix"]
    runs = plan_runs("quickstart", tmp_path / "sweep", "std", "0,1", {}, {"tasks": tasks}, False)
    with pytest.raises(repr_jax.UserError, match="no such file"):
        make_teacher_jobs(runs, tmp_path)
    write_untrained_teacher(path, "minatar/breakout", runs[0].config)
    jobs = make_teacher_jobs(runs, tmp_path)
    assert [job.config["tasks"] for job in jobs] == [("minatar/asterix",)] * 2
