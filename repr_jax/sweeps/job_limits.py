"""The memory that each job of a sweep will have, which is not that of the sweep's own process."""

import math
import os
import re
import subprocess
import sys
from collections.abc import Mapping
from typing import cast

from repr_jax.sweeps.slurm import SlurmParameters
from repr_jax.training.memory_estimate import MemoryLimits
from repr_jax.utils.errors import UserError

type Environment = Mapping[str, str | None]
"""Environment variables to set. None unsets one."""

_FRACTION_NAME, _OLD_FRACTION_NAME = "XLA_CLIENT_MEM_FRACTION", "XLA_PYTHON_CLIENT_MEM_FRACTION"
_TOTAL_GPU_FRACTION = 0.75  # JAX's default. Each process's CUDA context takes part of the rest.
_PROBE_SCRIPT = "from repr_jax.utils import sharding; print(sharding.get_device_memory_limit())"
_SLURM_UNITS = {"K": 2**10, "": 2**20, "M": 2**20, "G": 2**30, "T": 2**40}


def make_job_environment(job_count: int) -> Environment:
    """Returns the variables of a local job that shares the GPUs with `job_count - 1` others."""
    # Restores the variable, with which submitit hides every GPU.
    environment = {"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES")}
    if job_count == 1:
        return environment
    user_fraction = float(os.environ.get(_FRACTION_NAME) or os.environ.get(_OLD_FRACTION_NAME) or 1)
    return environment | {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        _FRACTION_NAME: str(min(user_fraction, _TOTAL_GPU_FRACTION / job_count)),
        _OLD_FRACTION_NAME: None,  # JAX rejects both together.
    }


def probe_local_limits(job_count: int) -> MemoryLimits:
    """Returns the limits of each of `job_count` concurrent local jobs.

    A subprocess with a job's environment queries the accelerator, and releases it on exit.

    Raises:
        UserError: If JAX cannot initialize its devices.
    """
    variables = {**os.environ, **make_job_environment(job_count)}
    process = subprocess.run(
        [sys.executable, "-c", _PROBE_SCRIPT],
        env={name: value for name, value in variables.items() if value is not None},
        capture_output=True,
        text=True,
    )
    if process.returncode:
        cause = process.stderr.strip().rpartition("\n")[2] or f"exit status {process.returncode}"
        raise UserError(f"JAX cannot initialize the devices for the sweep's jobs: {cause}")
    limits = MemoryLimits.from_device_limit(float(process.stdout.split()[-1]))
    if job_count == 1:
        return limits
    suffix = f", divided among {job_count} jobs by --parallel,"
    return MemoryLimits(
        limits.host / job_count,
        limits.device,
        limits.host_name + suffix,
        limits.device_name + suffix,
    )


def get_slurm_limits(parameters: SlurmParameters) -> MemoryLimits | None:
    """Returns the limits that `--slurm.mem` or `--slurm.mem_per_cpu` sets, or None."""
    options = cast(dict[str, object], parameters["additional_parameters"])
    key = "mem" if "mem" in options else "mem_per_cpu"
    match = re.fullmatch(r"([1-9]\d*)([KMGT]?)B?", str(options.get(key, "")).upper())
    if not match:  # Zero requests all of a node's memory, and sbatch reports an invalid value.
        return None
    multiplier = "1" if key == "mem" else str(options.get("cpus_per_task"))
    if not multiplier.isdecimal():  # The cluster's defaults determine the CPU count.
        return None
    has_gpu = any("gpu" in name or name == "gres" for name in options)
    return MemoryLimits(
        host=int(multiplier) * int(match[1]) * _SLURM_UNITS[match[2]],
        device=math.inf if has_gpu else None,
        host_name=f"a job, by --slurm.{key},",
    )
