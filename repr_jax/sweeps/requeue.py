"""Requeueing the current Slurm job at its time limit or on preemption. No-ops outside Slurm."""

import os
import signal
import subprocess
import threading

from repr_jax.utils.errors import UserError

TIME_LIMIT_SIGNAL = signal.SIGUSR2
SIGNAL_DELAY_SECONDS = 120  # Slurm sends that signal this long before the limit, or up to 60 more.
_CHECKPOINT_TIMEOUT_SECONDS = 90
_MAX_REQUEUE_COUNT = 200


def start_requeue_timer(signal_number: int) -> None:
    """On `TIME_LIMIT_SIGNAL`, requeues the job after a timeout even if it has not checkpointed.

    The job then resumes from its previous checkpoint.
    """
    if signal_number == TIME_LIMIT_SIGNAL:
        timer = threading.Timer(_CHECKPOINT_TIMEOUT_SECONDS, _requeue_job)
        timer.daemon = True
        timer.start()


def requeue_unless_cancelled(signal_number: int) -> None:
    """Requeues a job that has saved after `signal_number`, if it timed out or was preempted."""
    if signal_number == TIME_LIMIT_SIGNAL or _is_preempted():
        _requeue_job()


def _get_slurm_job_id() -> str | None:
    """Returns the id of the Slurm job that submitit is running in this process, if any."""
    job_id = os.environ.get("SLURM_JOB_ID")
    if not job_id or os.environ.get("SUBMITIT_EXECUTOR") != "slurm":
        return None
    # An array's last job has the array's id, which scontrol would apply to the whole array.
    if array_id := os.environ.get("SLURM_ARRAY_JOB_ID"):
        return f"{array_id}_{os.environ.get('SLURM_ARRAY_TASK_ID')}"
    return job_id


def _is_preempted() -> bool:
    """Distinguishes preemption from scancel, since both send SIGTERM."""
    job_id = _get_slurm_job_id()
    if job_id is None:
        return False
    command = ["scontrol", "show", "job", job_id]
    description = subprocess.run(command, capture_output=True, text=True).stdout
    return "PreemptTime=2" in description and "JobState=RUNNING" in description


def _requeue_job() -> None:
    job_id = _get_slurm_job_id()
    if job_id is None:
        return
    if int(os.environ.get("SLURM_RESTART_COUNT", 0)) >= _MAX_REQUEUE_COUNT:
        raise UserError(f"The job was requeued {_MAX_REQUEUE_COUNT} times. Raise --slurm.time.")
    subprocess.run(["scontrol", "requeue", job_id], check=True)
