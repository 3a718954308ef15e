"""`repr_jax.sweep` and `repr_jax.report`."""

import functools
import importlib
import subprocess
import sys

import cli_runner
import doc_examples
import optax
import pytest

import repr_jax
from repr_jax.memories.baselines import NoMemory
from repr_jax.sweeps.plan import plan_runs


def test_python_values_plan_same_runs_as_flags(tmp_path):
    grid = {"ltm.network.dense": "(8, 8),16", "stm.steps": "1e5"}
    expected = plan_runs("quickstart", tmp_path, "std,reh", "0-1", grid, {}, smoke=False)
    grid = {"ltm": {"network.dense": [(8, 8), 16]}, "stm.steps": [1e5]}
    config = repr_jax.get_config("quickstart")
    actual = plan_runs(config, tmp_path, ["std", "reh"], range(2), grid, {}, smoke=False)
    assert len(actual) == 8
    assert [(run.workdir, run.config.to_dict()) for run in actual] == [
        (run.workdir, run.config.to_dict()) for run in expected
    ]


def test_defined_condition_extends_default_condition(tmp_path):
    conditions = ["std", {"mine": {"ltm": {"alpha": 0.25}}}]
    _, run = plan_runs("quickstart", tmp_path, conditions, [], {}, {}, smoke=False)
    expected = repr_jax.get_config("quickstart", ltm={"alpha": 0.25}).to_dict()
    assert run.config.to_dict() == expected | {"condition": "mine"}
    assert run.workdir == tmp_path / "mine/seed-0"


def test_each_object_of_grid_has_own_workdir(tmp_path):
    grid = {"ltm.optimiser.name": [optax.sgd(0.1), optax.sgd(0.2)]}
    runs = plan_runs("table", tmp_path, [], [], grid, {}, smoke=False)
    assert len({run.workdir for run in runs}) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seeds": 3}, "seeds must be a list"),
        ({"seeds": [-1]}, "A seed must be"),
        ({"seeds": range(10**9)}, "1,000 at most"),
        ({"grid": {"ltm.steps": 3}}, "grid of ltm.steps must be a list"),
        ({"grid": {"ltm.optimiser.name": optax.sgd(0.1)}}, "must be a list"),
        ({"grid": {"ltm.steps": [3]}, "ltm": {"steps": 4}}, "no --config.ltm.steps"),
        ({"conditions": [NoMemory]}, "A condition must be a name"),
        ({"conditions": {"mine": {"memory.capacity": 3}}}, "has no effect on mine"),
        ({"parallel": 0}, "parallel must be an integer"),
        ({"slurm": True}, "slurm must be a dict"),
        ({"slurm": {"gpus": 1}, "parallel": 2}, "--parallel is for local jobs"),
        ({"memory.kind": "__main__:Memory"}, "Give the object itself"),
    ],
)
def test_invalid_sweep_raises_before_writing(arguments, message, tmp_path):
    with pytest.raises(repr_jax.UserError, match=message):
        repr_jax.sweep("table", tmp_path / "sweep", **arguments)
    assert not list(tmp_path.iterdir())


def test_documented_sweep_has_one_job_per_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(repr_jax, "sweep", functools.partial(repr_jax.sweep, dry_run=True))
    monkeypatch.setattr(repr_jax, "report", str)
    exec(doc_examples.read_examples("sweeps.md")[0], {})
    assert "18 jobs" in capsys.readouterr().out
    assert not list(tmp_path.iterdir())


def test_command_rejects_argument_as_config_key(tmp_path):
    flags = ("--config=table", f"--workdir={tmp_path}", "--config.seeds=0,1")
    assert "seeds is not a config key" in cli_runner.call_cli("sweep", *flags)


@pytest.mark.slow
def test_importing_sweeps_leaves_log_handlers_open(tmp_path):
    script = (
        "import logging; logging.basicConfig(filename='log', filemode='w', format='%(message)s');"
        "import repr_jax.sweeps.slurm; logging.warning('after the import')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "log").read_text() == "after the import\n"


@pytest.mark.slow
def test_sweep_of_objects_resumes_and_reports(tmp_path, monkeypatch):
    # The module is on this process's `sys.path` only, as is one beside a script.
    (tmp_path / "sibling_module.py").write_text("def get_rate(count): return 0.01")
    monkeypatch.syspath_prepend(tmp_path)
    schedule = importlib.import_module("sibling_module").get_rate

    class Memory(NoMemory):
        def __init__(self, config, spec, size):
            self.size = size

        def remember(self, state, context, items, fit, key):
            return state

        def init(self, context, key):
            return optax.tree.zeros_like(context.ltm.params["output"]["bias"][: self.size])

    def run_sweep(size, **arguments):
        parts = {"memory.kind": functools.partial(Memory, size=size)}
        arguments |= {"conditions": {"mine": parts}, "ltm.optimiser.schedule": schedule}
        return repr_jax.sweep("table:std", directory, tasks="gaussians/2/1", **arguments)

    directory = tmp_path / "sweep"
    expected = {directory / "mine/seed-0": ("finished", "")}
    assert run_sweep(1, smoke=True) == run_sweep(1, smoke=True) == expected
    assert len(list(directory.glob("logs/*.out"))) == 1
    assert repr_jax.load(directory / "mine/seed-0").results["memory_bytes"] == [4]
    with pytest.raises(repr_jax.UserError, match="would replace the run"):
        run_sweep(2, smoke=True)

    report = repr_jax.report(directory, pictures=False)
    assert report.path == directory / "report/report.html" and report.path.is_file()
    assert report.tables[0][1][0] == "mine" and str(report).endswith(f"Report: {report.path}")
