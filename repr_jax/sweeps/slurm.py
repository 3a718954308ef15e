"""Submitting jobs to Slurm as job arrays."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError

from repr_jax.config import validators
from repr_jax.sweeps.jobs import Job, run_jobs
from repr_jax.sweeps.requeue import SIGNAL_DELAY_SECONDS
from repr_jax.utils.errors import UserError
from repr_jax.workdir.status import write_status

type SlurmParameters = dict[str, object]
"""Keyword arguments of `submitit.SlurmExecutor.update_parameters`."""

_DEFAULT_ARRAY_PARALLELISM = 256
_OPTION_ALIASES = {"cpus": "cpus-per-task", "gpus": "gpus-per-node"}
_RESERVED_OPTIONS = (
    "array",
    "dependency",
    "error",
    "nodes",
    "ntasks",
    "ntasks-per-node",
    "output",
    "signal",
)


def parse_slurm_flags(flags: Mapping[str, object]) -> SlurmParameters:
    """Converts the `--slurm.KEY=VALUE` flags to submitit's parameters.

    Args:
        flags: Values by key. `parallel` is the maximum number of concurrent jobs. Any other key is
            an option of sbatch, or the alias `cpus` or `gpus`.

    Returns:
        The parameters for `submit_jobs`.

    Raises:
        UserError: If an option is reserved or malformed, or its value is invalid.
    """
    options: dict[str, str | bool] = {"requeue": True}
    for key in flags:
        value = str(flags[key])
        name = _OPTION_ALIASES.get(key, key.replace("_", "-"))
        if name in _RESERVED_OPTIONS:
            raise UserError(f"--slurm.{key} cannot be set, because the sweep sets it.")
        if not re.fullmatch("[a-z-]+", name):
            raise UserError(f"--slurm.{key} is not an option of sbatch.")
        if not re.fullmatch(".+", value):
            raise UserError(f"--slurm.{key} needs a value, on one line.")
        options[name] = True if value.lower() == "true" else value
    if options.get("gpus-per-node") == "0":
        del options["gpus-per-node"]
    parallelism = validators.make_integer_validator(1)(
        "--slurm.parallel", options.pop("parallel", _DEFAULT_ARRAY_PARALLELISM)
    )
    cpu_count = options.get("cpus-per-task")
    return {
        "additional_parameters": {name.replace("-", "_"): value for name, value in options.items()},
        "array_parallelism": parallelism,
        "job_name": "repr-jax",
        "signal_delay_s": SIGNAL_DELAY_SECONDS,
        "stderr_to_stdout": True,
        "time": None,  # The partition's default, not submitit's five minutes.
        "wckey": None,
        # Since Slurm 22.05, srun does not inherit this option from sbatch.
        "srun_args": [f"--cpus-per-task={cpu_count}"] if cpu_count else [],
    }


def check_slurm_available() -> None:
    """Raises `UserError` unless sbatch is on the PATH."""
    if not shutil.which("sbatch"):
        raise UserError("sbatch is not on the PATH. Omit the --slurm flags to run locally.")


def submit_jobs(
    jobs: list[Job],
    sweep_directory: Path,
    parameters: SlurmParameters,
    dependency_ids: Sequence[str] = (),
) -> list[str]:
    """Submits one job array, and records each job's id in its status.json.

    Args:
        jobs: The array's jobs. If there are none, nothing is submitted.
        sweep_directory: Receives their output, in logs/.
        parameters: From `parse_slurm_flags`.
        dependency_ids: Slurm jobs whose arrays must end, with any status, before these start.

    Returns:
        The Slurm id of each job.

    Raises:
        UserError: If sbatch fails.
    """
    if not jobs:
        return []
    array_ids = sorted({job_id.partition("_")[0] for job_id in dependency_ids})
    dependency = f"afterany:{':'.join(array_ids)}" if array_ids else None
    executor = submitit.SlurmExecutor(sweep_directory / "logs")
    executor.update_parameters(**parameters, dependency=dependency)
    try:
        handles = executor.map_array(run_jobs, [[job] for job in jobs], [{}] * len(jobs))
    except FailedJobError as error:
        raise UserError(f"Slurm rejected the jobs: {str(error).strip()}") from error
    for job, handle in zip(jobs, handles, strict=True):
        write_status(job.workdir, handle.job_id)
    return [handle.job_id for handle in handles]
