"""Running jobs as local processes."""

import collections
import os
import signal
import time
from pathlib import Path

import submitit

from repr_jax.sweeps.job_limits import Environment, make_job_environment
from repr_jax.sweeps.jobs import Job, run_jobs
from repr_jax.utils.progress import log_message
from repr_jax.utils.signals import handle_stop_signals, is_stop_requested, raise_if_stop_requested
from repr_jax.workdir.status import get_status, write_status

_TIMEOUT_MINUTES = 365 * 24 * 60  # submitit requires a time limit.
_POLL_INTERVAL_SECONDS = 0.2


def run_local_jobs(batches: list[list[Job]], sweep_directory: Path, max_parallel: int) -> None:
    """Runs each batch of jobs in its own process, and returns when all have finished or failed.

    Args:
        batches: From `batch_jobs`, in the order in which they start.
        sweep_directory: Receives their output, in logs/.
        max_parallel: The maximum number of concurrent processes.

    Raises:
        RunInterrupted: After SIGINT or SIGTERM, once the running jobs have checkpointed.
    """
    executor = submitit.LocalExecutor(sweep_directory / "logs")
    executor.update_parameters(timeout_min=_TIMEOUT_MINUTES, stderr_to_stdout=True)
    environment = make_job_environment(max_parallel)
    pending = collections.deque(batches)
    running: dict[int, tuple[list[Job], submitit.Job]] = {}

    def terminate_jobs(signal_number: int) -> None:
        log_message("Stopping after each running job has saved a checkpoint.")
        for process_id in running:
            os.kill(process_id, signal.SIGTERM)

    with handle_stop_signals(signal.SIGINT, signal.SIGTERM, on_signal=terminate_jobs):
        while running or (pending and not is_stop_requested()):
            while pending and len(running) < max_parallel and not is_stop_requested():
                batch = pending.popleft()
                handle = _start_process(executor, batch, environment)
                running[int(handle.job_id)] = batch, handle
                for job in batch:
                    label = job.get_label(sweep_directory)
                    log_message(f"{label} started; its log is {handle.paths.stdout}")
            time.sleep(_POLL_INTERVAL_SECONDS)
            for process_id, (batch, handle) in list(running.items()):
                if handle.done():
                    del running[process_id]
                    for job in batch:
                        _report_exit(job, handle, sweep_directory)
        raise_if_stop_requested()


def _start_process(
    executor: submitit.LocalExecutor, batch: list[Job], environment: Environment
) -> submitit.Job:
    # submitit's controller process inherits SIG_IGN. Otherwise, on Ctrl-C, it would kill the job
    # before the job could checkpoint.
    previous_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return executor.submit(run_jobs, batch, environment)
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def _report_exit(job: Job, handle: submitit.Job, sweep_directory: Path) -> None:
    """Logs the job's final status, and records a failure if its process was killed."""
    label = job.get_label(sweep_directory)
    if job.teacher_only and not job.workdir.exists():
        log_message(f"{label} finished")
        return
    if not handle.paths.result_pickle.exists() and get_status(job.workdir).state != "finished":
        error = f"The process was killed, possibly for lack of memory. See {handle.paths.stdout}."
        write_status(job.workdir, error=error)
    state, detail = get_status(job.workdir)
    if state == "queued":  # The sweep still holds its launch lock.
        state = "stopped"
    log_message(f"{label} {state}: {detail}" if detail else f"{label} {state}")
