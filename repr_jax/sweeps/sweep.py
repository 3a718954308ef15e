"""Executing a sweep's plan: one job per missing teacher, and then one job per run."""

import contextlib
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

import jax
from ml_collections import ConfigDict

from repr_jax.api.training import build_experiment
from repr_jax.config.task_entries import split_task_entries
from repr_jax.config.task_ids import TFDS_PREFIX
from repr_jax.config.validators import make_integer_validator
from repr_jax.datasets.images.tfds import prepare_tfds
from repr_jax.datasets.manifest import EMPTY_MANIFEST, DataManifest
from repr_jax.reporting.tables import format_text_table
from repr_jax.studies.study import Study
from repr_jax.sweeps.job_limits import get_slurm_limits, probe_local_limits
from repr_jax.sweeps.jobs import make_run_jobs, make_teacher_jobs
from repr_jax.sweeps.local import run_local_jobs
from repr_jax.sweeps.plan import PlannedRun, has_same_data, is_compatible
from repr_jax.sweeps.seed_batches import batch_jobs
from repr_jax.sweeps.slurm import (
    SlurmParameters,
    check_slurm_available,
    parse_slurm_flags,
    submit_jobs,
)
from repr_jax.training.experiment import Experiment
from repr_jax.training.memory_estimate import (
    LOG_AND_REPORT_BYTES,
    DiskEstimate,
    InsufficientMemoryError,
    MemoryLimits,
    check_memory,
    estimate_disk_usage,
)
from repr_jax.utils.errors import UserError
from repr_jax.utils.files import make_directory
from repr_jax.utils.formatting import format_bytes
from repr_jax.utils.locks import lock_directory
from repr_jax.utils.progress import log_message
from repr_jax.workdir.claiming import write_config
from repr_jax.workdir.reading import has_older_format, read_data_manifest
from repr_jax.workdir.status import ACTIVE_STATES, get_job_id, get_status, write_status

_ARCHIVE_NAME = ".superseded"


def parse_job_options(
    slurm: Mapping[str, object] | None, parallel: int, seeds_per_process: int | None
) -> tuple[SlurmParameters | None, int, int | None]:
    """Validates the arguments of `repr_jax.sweep`, and returns the last three of `launch_sweep`."""
    validate_count = make_integer_validator(1)
    parallel = validate_count("parallel", parallel)
    if seeds_per_process is not None:
        seeds_per_process = validate_count("seeds_per_process", seeds_per_process)
    if slurm is None:
        return None, parallel, seeds_per_process
    if not isinstance(slurm, Mapping):
        raise UserError(f"slurm must be a dict of sbatch options, which may be empty, not {slurm}.")
    if parallel > 1:
        raise UserError("--parallel is for local jobs. On Slurm, use --slurm.parallel.")
    if seeds_per_process:
        raise UserError("--seeds_per_process is for local jobs. On Slurm, each seed is a job.")
    return parse_slurm_flags(slurm), parallel, None


def use_cpu_device() -> contextlib.AbstractContextManager[object]:
    """Keeps a sweep's own arrays off the accelerator, whose memory its jobs need."""
    platforms = jax.config.jax_platforms
    has_cpu = not platforms or "cpu" in platforms.split(",")
    return jax.default_device("cpu") if has_cpu else contextlib.nullcontext()


def describe_sweep(runs: list[PlannedRun], sweep_directory: Path, teacher_directory: Path) -> str:
    """Formats the output of `--dry_run`.

    Args:
        runs: From `plan_runs`.
        sweep_directory: The root of their workdirs.
        teacher_directory: The teacher cache.

    Returns:
        A table of each job's action and estimated disk usage, followed by the totals.
    """
    pending_runs = [run for run in runs if run.needs_job]
    teacher_jobs = make_teacher_jobs(pending_runs, teacher_directory)
    group_estimates = {
        group: _estimate_run_disk_usage(run)
        for group, run in _select_one_seed(pending_runs).items()
    }
    estimates = {run.workdir: group_estimates[run.workdir.parent] for run in pending_runs}

    table = [["Job", "Action", "Final disk usage", "Peak disk usage"]]
    table += [[job.get_label(sweep_directory), "start", "", ""] for job in teacher_jobs]
    for run in runs:
        sizes = map(format_bytes, estimates[run.workdir]) if run.needs_job else ("", "")
        table.append([str(run.workdir.relative_to(sweep_directory)), run.action, *sizes])
    final_size = format_bytes(sum(estimate.finished for estimate in estimates.values()))
    peak_size = format_bytes(sum(estimate.peak for estimate in estimates.values()))
    return (
        f"{format_text_table(table)}\n\n{len(teacher_jobs) + len(pending_runs)} jobs. They need"
        f" about {final_size} when finished, and {peak_size} if all peak at once, before"
        " compression."
    )


def launch_sweep(
    runs: list[PlannedRun],
    sweep_directory: Path,
    teacher_directory: Path,
    slurm_parameters: SlurmParameters | None,
    max_parallel: int,
    seeds_per_process: int | None = None,
) -> None:
    """Runs the jobs locally and waits for them, or submits them to Slurm and returns.

    Args:
        runs: From `plan_runs`.
        sweep_directory: The root of their workdirs.
        teacher_directory: The teacher cache.
        slurm_parameters: From `parse_slurm_flags`, or None to run locally.
        max_parallel: The maximum number of concurrent local processes.
        seeds_per_process: The `max_size` of `batch_jobs`.

    Raises:
        UserError: If Slurm is unavailable or rejects the jobs, a data set cannot be prepared, a
            run cannot fit in memory, or another process has locked `sweep_directory`.
    """
    pending_runs = [run for run in runs if run.needs_job]
    if slurm_parameters:
        check_slurm_available()
    teacher_jobs = make_teacher_jobs(pending_runs, teacher_directory)
    run_jobs = make_run_jobs(pending_runs, teacher_directory)
    max_parallel = min(max_parallel, max(len(teacher_jobs), len(run_jobs), 1))
    limits = None
    if pending_runs:
        _prepare_data(pending_runs)
        if slurm_parameters:
            limits = get_slurm_limits(slurm_parameters)  # Each job also checks its own node.
        else:
            limits = probe_local_limits(max_parallel)
        if limits:
            for run in _select_one_seed(pending_runs).values():
                _check_run_memory(run, limits)
    outdated_workdirs = {run.workdir for run in runs if run.action == "replace"}
    make_directory(sweep_directory, "sweep directory")
    # A job's state is "queued" while the launch directory in its status.json is locked.
    with (
        lock_directory(sweep_directory),
        tempfile.TemporaryDirectory(prefix=".launch-", dir=sweep_directory) as launch_directory,
        lock_directory(Path(launch_directory)),
    ):
        for run in runs:
            if run.action == "finished":
                write_status(run.workdir)
            if not run.needs_job:
                log_message(f"{run.workdir.relative_to(sweep_directory)} is {run.action}")
        # An earlier sweep may be training some of the teachers.
        active_jobs = [
            job for job in teacher_jobs if get_status(job.workdir).state in ACTIVE_STATES
        ]
        teacher_jobs = [job for job in teacher_jobs if job not in active_jobs]
        for job in teacher_jobs + run_jobs:
            config = ConfigDict(job.config)
            if job.workdir in outdated_workdirs:
                _archive_run(job.workdir, config, sweep_directory)
            if not has_older_format(job.workdir):  # Its job converts it, once it has restored it.
                write_config(job.workdir, config)  # `repr-jax status` then lists the queued job.
            write_status(job.workdir, f"./{os.path.relpath(launch_directory, job.workdir)}")

        if slurm_parameters:
            active_ids = [get_job_id(job.workdir) for job in active_jobs]
            teacher_ids = submit_jobs(teacher_jobs, sweep_directory, slurm_parameters)
            # Slurm's ids start with a digit, and a local sweep's do not.
            teacher_ids += [job_id for job_id in active_ids if job_id[:1].isdigit()]
            submit_jobs(run_jobs, sweep_directory, slurm_parameters, teacher_ids)
            log_message(f"Submitted {len(teacher_jobs)} teachers and {len(run_jobs)} runs.")
        elif limits:
            for jobs in (teacher_jobs, run_jobs):
                batches = batch_jobs(jobs, limits, seeds_per_process)
                run_local_jobs(batches, sweep_directory, max_parallel)


def _select_one_seed(runs: list[PlannedRun]) -> dict[Path, PlannedRun]:
    """Returns one run per parent directory, whose runs differ only in seed and so in no shape."""
    return {run.workdir.parent: run for run in runs}


def _read_planned_manifest(run: PlannedRun) -> DataManifest:
    return EMPTY_MANIFEST if run.action == "replace" else read_data_manifest(run.workdir)


def _build_planned_experiment(run: PlannedRun) -> Experiment | Study:
    return build_experiment(run.config, _read_planned_manifest(run))


def _estimate_run_disk_usage(run: PlannedRun) -> DiskEstimate:
    experiment = _build_planned_experiment(run)
    if isinstance(experiment, Study):
        return DiskEstimate(LOG_AND_REPORT_BYTES, LOG_AND_REPORT_BYTES)
    return estimate_disk_usage(experiment)


def _prepare_data(runs: list[PlannedRun]) -> None:
    """Prepares the TFDS data sets of the tasks left to train, so that no job has to."""
    for run in runs:
        completed_count = len(_read_planned_manifest(run).completed_classes)
        for task_id, _, _ in list(split_task_entries(run.config.tasks))[completed_count:]:
            if task_id.startswith(TFDS_PREFIX):
                prepare_tfds(task_id.removeprefix(TFDS_PREFIX))


def _check_run_memory(run: PlannedRun, limits: MemoryLimits) -> None:
    try:
        workdir = None if run.action == "replace" else run.workdir
        check_memory(_build_planned_experiment(run), workdir, limits)
    except InsufficientMemoryError as error:
        raise InsufficientMemoryError(f"{run.workdir.parent.name}: {error}") from None
    except Exception:  # The run's job reports any other error, and the other jobs still run.
        return


def _archive_run(workdir: Path, config: ConfigDict, sweep_directory: Path) -> None:
    """Moves an outdated run to the archive, and restores an archived run that matches `config`."""
    archive_directory = sweep_directory / _ARCHIVE_NAME / workdir.parent.name
    archived_workdirs = sorted(archive_directory.glob(f"{workdir.name}.*"))
    version = 1
    while archive_directory / f"{workdir.name}.{version}" in archived_workdirs:
        version += 1
    archive_directory.mkdir(parents=True, exist_ok=True)
    destination = workdir.rename(archive_directory / f"{workdir.name}.{version}")
    log_message(f"{workdir} has a different config, plug-in or data. Moved it to {destination}")
    for archived_workdir in archived_workdirs:
        if is_compatible(archived_workdir, config) and has_same_data(archived_workdir, config, {}):
            archived_workdir.rename(workdir)
            return
