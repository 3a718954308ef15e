"""What a sweep checks and prepares before it starts a job. No test here starts one."""

import os

import pytest

import repr_jax
from repr_jax.sweeps import job_limits, sweep
from repr_jax.sweeps.plan import plan_runs
from repr_jax.sweeps.slurm import parse_slurm_flags
from repr_jax.training import memory_estimate

# Gives the process that queries the accelerator a GPU of 16 GB, with JAX's limit on allocation.
SITECUSTOMIZE = """
import os, types, jax
limit = 16e9 * float(os.environ.get("XLA_CLIENT_MEM_FRACTION", 0.75))
jax.local_devices = lambda: [types.SimpleNamespace(memory_stats=lambda: {"bytes_limit": limit})]
"""


@pytest.fixture
def events(monkeypatch):
    """Lists each preparation of a data set, and the size of each batch of jobs that starts."""
    events = []
    monkeypatch.setattr(sweep, "run_local_jobs", lambda jobs, *_: events.append(len(jobs)))
    monkeypatch.setattr(sweep, "submit_jobs", lambda jobs, *_: events.append(len(jobs)) or [])
    monkeypatch.setattr(sweep, "check_slurm_available", lambda: None)
    monkeypatch.setattr(sweep, "prepare_tfds", events.append)
    return events


@pytest.fixture
def launch(tmp_path, events):
    def launch_sweep(config_name, seeds="0", parallel=1, slurm_flags=None, **overrides):
        directory = tmp_path / "sweep"
        runs = plan_runs(config_name, directory, "", seeds, {}, overrides, smoke=False)
        parameters = None if slurm_flags is None else parse_slurm_flags(slurm_flags)
        sweep.launch_sweep(runs, directory, directory / "teachers", parameters, parallel)

    return launch_sweep


def set_host_memory(monkeypatch, byte_count):
    monkeypatch.setattr(memory_estimate, "get_host_memory_limit", lambda: byte_count)


def set_sitecustomize(monkeypatch, directory, source):
    (directory / "sitecustomize.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config_name", "parallel", "message"),
    [
        ("atari:dgdmn", 1, "dgdmn: .* the accelerator has 12.0 GB. Lower memory.pool_size"),
        ("atari:reh", 3, "the accelerator, divided among 3 jobs by --parallel, has 4.0 GB"),
    ],
)
def test_local_sweep_checks_accelerator(
    config_name, parallel, message, launch, events, tmp_path, monkeypatch
):
    set_host_memory(monkeypatch, 1e12)
    set_sitecustomize(monkeypatch, tmp_path, SITECUSTOMIZE)
    with pytest.raises(repr_jax.UserError, match=message):
        launch(config_name, parallel=parallel)
    assert not events
    assert not (tmp_path / "sweep").exists()


@pytest.mark.slow
def test_host_memory_is_divided_among_concurrent_jobs(launch, events, monkeypatch):
    set_host_memory(monkeypatch, 3e9)
    with pytest.raises(repr_jax.UserError, match=r"among 4 jobs by --parallel, has 750.0 MB"):
        launch("table", seeds="0-3", parallel=4)
    launch("table", seeds="0-1", parallel=4)
    assert events == [0, 2]


@pytest.mark.slow
def test_device_initialization_error_precedes_jobs(launch, events, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "missing")
    with pytest.raises(repr_jax.UserError, match=r"cannot initialize the devices.*'missing'"):
        launch("table")
    assert not events


@pytest.mark.parametrize(("user_fraction", "expected"), [("", 0.25), ("0.9", 0.25), ("0.1", 0.1)])
def test_concurrent_jobs_divide_gpu(user_fraction, expected, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_MEM_FRACTION", user_fraction)
    environment = job_limits.make_job_environment(job_count=3)
    assert float(environment["XLA_CLIENT_MEM_FRACTION"]) == expected
    assert environment["XLA_PYTHON_CLIENT_MEM_FRACTION"] is None
    assert environment["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"


@pytest.mark.parametrize("flags", [{}, {"mem": "0"}, {"mem": "8G", "gpus": "1"}])
def test_slurm_sweep_ignores_login_node_memory(flags, launch, events, monkeypatch):
    set_host_memory(monkeypatch, 1)
    launch("atari", slurm_flags=flags)
    assert events == [3, 1]


@pytest.mark.parametrize("flags", [{"mem": "8192"}, {"mem_per_cpu": "2g", "cpus": "4"}])
def test_slurm_sweep_checks_requested_memory(flags, launch, events):
    with pytest.raises(repr_jax.UserError, match=r"--slurm.mem\w*, has 8.6 GB. Lower memory.pool"):
        launch("atari", slurm_flags=flags)
    assert not events


def test_slurm_sweep_prepares_data_before_submitting(launch, events):
    launch("split_mnist", slurm_flags={})
    assert events == ["mnist", 0, 1]
