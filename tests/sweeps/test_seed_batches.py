import math

import cli_runner
import pytest

import repr_jax
from repr_jax.sweeps.jobs import make_run_jobs
from repr_jax.sweeps.plan import plan_runs
from repr_jax.sweeps.seed_batches import batch_jobs
from repr_jax.training.memory_estimate import MemoryLimits

CPU, ACCELERATOR = MemoryLimits(math.inf, None), MemoryLimits(math.inf, 80e9)


def list_batch_sizes(directory, config_name, limits, max_size=None, **overrides):
    runs = plan_runs(config_name, directory, "std,reh", "0-4", {}, overrides, smoke=False)
    batches = batch_jobs(make_run_jobs(runs, directory), limits, max_size)
    assert [job.workdir for batch in batches for job in batch] == [run.workdir for run in runs]
    return [len(batch) for batch in batches]


@pytest.mark.parametrize(
    ("config_name", "limits", "max_size", "expected"),
    [
        ("table", ACCELERATOR, None, [5, 5]),
        ("table", ACCELERATOR, 4, [3, 2, 3, 2]),
        ("table", CPU, None, [1] * 10),
        ("table", CPU, 5, [5, 5]),
        ("atari_cpu", ACCELERATOR, None, [1] * 10),
    ],
)
def test_seeds_of_one_config_are_batched(config_name, limits, max_size, expected, tmp_path):
    assert list_batch_sizes(tmp_path, config_name, limits, max_size) == expected


def test_batches_fit_in_memory(tmp_path):
    # Each replay buffer takes 1 GB, so three copies of five of them do not fit.
    budgets = {"ltm.replay_size": "1e6", "ltm.steps": "1e6", "tasks": "minatar/breakout"}
    assert max(list_batch_sizes(tmp_path, "minatar", ACCELERATOR, **budgets)) == 5
    assert max(list_batch_sizes(tmp_path, "minatar", MemoryLimits(math.inf, 14e9), **budgets)) < 5


@pytest.mark.slow
def test_sweep_runs_seeds_in_one_process(tmp_path):
    flags = ("--seeds=0,1", "--seeds_per_process=2", f"--workdir={tmp_path}")
    process = cli_runner.run_cli("sweep", *cli_runner.TINY_TABLE_FLAGS, *flags)
    assert process.returncode == 0, process.stderr
    assert len(list(tmp_path.glob("logs/*.out"))) == 1
    assert [repr_jax.load(path).config.seed for path in sorted(tmp_path.glob("*/seed-*"))] == [0, 1]
