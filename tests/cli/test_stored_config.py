"""`repr-jax train --workdir=DIR` without `--config`."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from cli_runner import call_cli

import repr_jax
from repr_jax.cli.stored_config import resolve_stored_config
from repr_jax.config.resolution import list_config_conditions
from repr_jax.config.schema import flatten_config

FORMAT_1_WORKDIR = Path(__file__).parents[1] / "format_1"


def store_config(workdir, config):
    (workdir / "config.json").write_text(json.dumps(config))


def read_json(path):
    return json.loads(path.read_text())


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def write_table(path, seed):
    rows = np.random.default_rng(seed).normal(size=(100, 3))
    rows[:, 2] = rows[:, 0] > 0
    path.parent.mkdir(exist_ok=True)
    np.savetxt(path, rows, fmt="%g", delimiter=",", header="x,y,label", comments="")
    return path


@pytest.fixture
def format_1_workdir(tmp_path):
    return shutil.copytree(FORMAT_1_WORKDIR, tmp_path / "run")


@pytest.mark.parametrize("name", list_config_conditions())
@pytest.mark.parametrize("smoke", [False, True])
def test_stored_config_round_trip(name, smoke, tmp_path):
    expected = repr_jax.get_config(name, smoke=smoke).to_dict()
    store_config(tmp_path, expected)
    assert resolve_stored_config(tmp_path, {}, []).to_dict() == expected


def test_missing_key_takes_default(tmp_path):
    expected = repr_jax.get_config("quickstart:reh").to_dict()
    stored = flatten_config(expected)
    del stored["generator.slots"]
    store_config(tmp_path, stored)
    assert resolve_stored_config(tmp_path, {}, []).to_dict() == expected


def test_bare_ids_keep_stored_entries(tmp_path):
    entry = {"id": "atari/pong", "name": "sticky", "env.sticky_actions": 0.25}
    store_config(tmp_path, repr_jax.get_config("atari", tasks=[entry]).to_dict())
    config = resolve_stored_config(tmp_path, {"tasks": "ALE/Pong-v5,atari/boxing"}, [])
    assert config.tasks == (entry, "atari/boxing")


def test_moved_paths_keep_stored_entries(tmp_path):
    tasks = [{"id": "/old/a.csv", "ltm.steps": 5}, {"id": "/old/b.csv", "ltm.steps": 6}]
    store_config(tmp_path, repr_jax.get_config("table", tasks=tasks).to_dict())
    config = resolve_stored_config(tmp_path, {"tasks": "/new/a.csv,/new/c.csv"}, [])
    assert config.tasks == ({"id": "/new/a.csv", "ltm.steps": 5}, "/new/c.csv")


@pytest.mark.parametrize(
    "values",
    [
        {"memory.kind": "untrusted:Memory"},
        {"generator.kind": "untrusted.generators:Generator"},
        {"tasks": ["gym/untrusted:Env-v0"]},
        {"tasks": [{"id": "gym/untrusted:Env-v0", "name": "named"}]},
        {"tasks": "gym/CartPole-v1, GYM/untrusted:Env-v0"},
    ],
)
def test_stored_module_needs_trust(values, tmp_path, monkeypatch):
    (tmp_path / "untrusted.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    store_config(tmp_path, flatten_config(repr_jax.get_config("gym")) | values)
    for flags in ([], ["--trust=another"]):
        assert "--trust=untrusted" in call_cli("train", f"--workdir={tmp_path}", *flags)
    assert resolve_stored_config(tmp_path, {}, ["untrusted"])
    assert "untrusted" not in sys.modules


def test_appended_module_needs_no_trust(tmp_path):
    store_config(tmp_path, repr_jax.get_config("gym", tasks="gym/CartPole-v1").to_dict())
    config = resolve_stored_config(tmp_path, {"tasks": "gym/CartPole-v1,gym/custom:Env-v0"}, [])
    assert config.tasks[1] == "gym/custom:Env-v0"


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--smoke", "--smoke needs --config"),
        ("--config.condition=std", "--config.condition cannot change"),
        ("--config.base=atari", "base cannot be overridden"),
        ("--config.ltm.alpha=7", "ltm.alpha must be"),
        ("--config.ltm.alpha=0.5", "ltm.alpha: "),
        ("--config.tasks=minatar/freeway", "tasks: "),
    ],
)
def test_incompatible_flag_leaves_workdir_unchanged(flag, message, format_1_workdir):
    files = read_files(format_1_workdir)
    assert message in call_cli("train", f"--workdir={format_1_workdir}", flag)
    assert read_files(format_1_workdir) == files


def test_newer_format_is_refused(format_1_workdir):
    store_config(format_1_workdir, read_json(format_1_workdir / "config.json") | {"new_key": 1})
    (format_1_workdir / "results.json").write_text('{"format": 1000}')
    assert "newer release" in call_cli("train", f"--workdir={format_1_workdir}")


@pytest.mark.slow
def test_resume_and_extend_format_1(format_1_workdir):
    scores = read_json(format_1_workdir / "results.json")["scores"]
    command = ("train", f"--workdir={format_1_workdir}")
    assert call_cli(*command) is None
    assert read_json(format_1_workdir / "results.json")["scores"] == scores
    assert call_cli(*command, "--config.tasks=minatar/breakout,minatar/freeway") is None
    results = read_json(format_1_workdir / "results.json")
    assert results["tasks"] == ["minatar/breakout", "minatar/freeway"]
    assert results["scores"][0][:1] == scores[0] and len(results["scores"]) == 2


@pytest.mark.slow
def test_extend_smoke_run_with_moved_data(tmp_path):
    workdir = tmp_path / "run"
    entry = {"id": write_table(tmp_path / "old/a.csv", 0), "name": "first", "ltm.steps": 1}
    repr_jax.train(repr_jax.get_config("table:std", smoke=True, tasks=[entry]), workdir)
    stored = read_json(workdir / "config.json")

    directory = (tmp_path / "old").rename(tmp_path / "new")
    paths = [str(directory / "a.csv"), str(write_table(directory / "b.csv", 1))]
    assert call_cli("train", f"--workdir={workdir}", f"--config.tasks={','.join(paths)}") is None
    expected_tasks = [entry | {"id": paths[0]}, paths[1]]
    assert read_json(workdir / "config.json") == stored | {"tasks": expected_tasks}
    assert read_json(workdir / "results.json")["tasks"] == ["first", "b"]
