"""Run discovery and status. Does not import JAX, so it is safe on a cluster's login node."""

import contextlib
import functools
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from repr_jax.utils.errors import UserError
from repr_jax.utils.files import write_json
from repr_jax.utils.locks import LockLostError, is_locked
from repr_jax.utils.signals import RunInterrupted
from repr_jax.workdir.reading import (
    count_completed_visits,
    is_finished,
    read_metrics_log,
    read_optional_json,
)

ACTIVE_STATES = ("running", "queued")


class Status(NamedTuple):
    """The status of a run."""

    state: str  # "finished", "running", "queued", "failed" or "stopped".
    detail: str = ""  # The progress, job id or error message.


def find_workdirs(root: Path) -> list[Path]:
    """Finds the workdirs at or under `root`, following symlinks and skipping hidden directories.

    Raises:
        UserError: If `root` is not a directory or contains no run.
    """
    if not root.is_dir():
        raise UserError(f"There is no directory {root}.")
    workdirs, visited_paths = [], set()
    for directory, subdirectories, filenames in os.walk(root, followlinks=True):
        real_path = Path(directory).resolve()
        if real_path in visited_paths:
            subdirectories.clear()
        elif "config.json" in filenames and {"status.json", "provenance.json"} & set(filenames):
            workdirs.append(Path(directory))
            subdirectories.clear()
        visited_paths.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
    if not workdirs:
        raise UserError(f"There is no run in {root} or its subdirectories.")
    return workdirs


def get_status(workdir: Path) -> Status:
    """Returns the status of a run. An unreadable run is "failed", with the error as its detail."""
    try:
        stored_status = read_optional_json(workdir / "status.json", "job")
        job = stored_status.get("job") or ""
        error_message = stored_status.get("error") or ""
        if is_locked(workdir):
            return Status("running", _format_progress(workdir))
        if _is_queued(workdir, job):
            return Status("queued", "" if _is_local_job(job) else f"job {job}")
        if is_finished(workdir):
            # An additional task that was rejected before it started leaves the run finished.
            return Status("finished", error_message)
        if error_message:
            return Status("failed", error_message)
        if job[:1].isdigit() and not stored_status.get("saved"):
            return Status("failed", f"Slurm ended job {job}; its log is in logs/.")
        return Status("stopped", _format_progress(workdir))
    except (UserError, OSError, ValueError) as error:
        return Status("failed", str(error))


def write_status(
    workdir: Path, job: str | None = None, error: str | None = None, saved: bool = False
) -> None:
    """Writes status.json.

    Args:
        workdir: The run's directory.
        job: A Slurm job id or, for a local sweep, the path of a directory that the sweep keeps
            locked. The path is relative to `workdir` and starts with ".".
        error: The error message, if the run failed.
        saved: Whether the run saved a checkpoint and stopped on a signal.
    """
    write_json(workdir / "status.json", {"job": job, "error": error, "saved": saved})


def get_job_id(workdir: Path) -> str:
    """Returns `job` from status.json, or "" if there is none."""
    return read_optional_json(workdir / "status.json", "job").get("job") or ""


def format_error(error: BaseException) -> str:
    """Returns the error's message, prefixed with its type unless it is a `UserError`."""
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


@contextlib.contextmanager
def record_status(workdir: Path) -> Iterator[None]:
    """Records in status.json whether the enclosed block finishes, fails or is interrupted.

    The job id is retained only after an interruption, because Slurm may then requeue the job.
    """
    job = get_job_id(workdir) if "SUBMITIT_EXECUTOR" in os.environ else None
    write_status(workdir, job)
    try:
        yield
    except RunInterrupted:
        write_status(workdir, job, saved=True)
        raise
    except LockLostError:  # status.json now belongs to the new holder.
        raise
    except Exception as error:
        with contextlib.suppress(OSError):  # The error may be a full disk.
            write_status(workdir, error=format_error(error))
        raise
    write_status(workdir)


def _is_local_job(job: str) -> bool:
    return job.startswith(".")


def _is_queued(workdir: Path, job: str) -> bool:
    if not job:
        return False
    if _is_local_job(job):
        return is_locked(workdir / job)
    slurm_jobs = _list_slurm_jobs(int(time.monotonic()))
    return slurm_jobs is None or job in slurm_jobs


@functools.lru_cache(1)
def _list_slurm_jobs(current_second: int) -> set[str] | None:
    """Returns the ids of Slurm's jobs, or None if `squeue` fails, when any job may be active.

    `current_second` is the cache key, which limits `squeue` to one call per second.
    """
    if not shutil.which("squeue"):
        return set()
    command = ["squeue", "--noheader", "--array", "--all", "--format=%i"]
    process = subprocess.run(command, capture_output=True, text=True)
    return None if process.returncode else set(process.stdout.split())


def _format_progress(workdir: Path) -> str:
    log = read_metrics_log(workdir)
    if not log:
        return "no steps yet"
    record, completed_count = log[-1], count_completed_visits(workdir)
    if record["task"] < completed_count:
        return f"task {completed_count} done"
    return f"task {record['task'] + 1}, {record['phase']} {record['step'] / record['steps']:.0%}"
