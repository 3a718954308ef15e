"""A sweep's jobs. Each trains one run or one teacher."""

import functools
import os
import shutil
import signal
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from repr_jax.api.training import open_run, train_run
from repr_jax.config.resolution import validate_config
from repr_jax.datasets.manifest import EMPTY_MANIFEST, DataManifest
from repr_jax.sweeps.job_code import JobCode
from repr_jax.sweeps.plan import PlannedRun
from repr_jax.sweeps.requeue import TIME_LIMIT_SIGNAL, requeue_unless_cancelled, start_requeue_timer
from repr_jax.training.domains.games import GameExperiment
from repr_jax.utils.locks import is_locked
from repr_jax.utils.lockstep import run_in_lockstep
from repr_jax.utils.progress import log_message
from repr_jax.utils.signals import RunInterrupted, handle_stop_signals
from repr_jax.utils.types import JsonDict
from repr_jax.workdir.reading import count_completed_visits, read_data_manifest
from repr_jax.workdir.status import format_error, write_status

_STOP_SIGNALS = (TIME_LIMIT_SIGNAL, signal.SIGTERM, signal.SIGINT)


class Job(NamedTuple):
    """A picklable description of one run or one teacher.

    Attributes:
        config: A validated config, as a nested dict.
        workdir: The job's directory. A teacher's is deleted once the teacher is cached.
        teacher_directory: The teacher cache.
        code: The user's code that `config` names.
        teacher_only: Whether to train only the teacher of the config's single task.
        layout: With `teacher_only`, the `DataManifest.layout` of the run that needs the teacher.
    """

    config: JsonDict
    workdir: Path
    teacher_directory: Path
    code: JobCode
    teacher_only: bool = False
    layout: JsonDict | None = None

    def get_label(self, sweep_directory: Path) -> str:
        """Returns the path of `workdir` relative to `sweep_directory`."""
        return os.path.relpath(self.workdir, sweep_directory)


def make_run_jobs(runs: list[PlannedRun], teacher_directory: Path) -> list[Job]:
    """Returns a job for each run."""
    return [
        Job(run.config.to_dict(), run.workdir, teacher_directory, JobCode.from_config(run.config))
        for run in runs
    ]


def make_teacher_jobs(runs: list[PlannedRun], teacher_directory: Path) -> list[Job]:
    """Returns one job for each teacher that the runs need and `teacher_directory` lacks."""
    jobs: dict[str, Job] = {}
    for run in runs:
        if run.config.domain != "games":
            continue
        if run.action in ("start", "replace"):
            manifest, completed_count = EMPTY_MANIFEST, 0
        else:
            manifest = read_data_manifest(run.workdir)
            completed_count = count_completed_visits(run.workdir)
        experiment = GameExperiment(run.config, manifest)
        experiment.named_teachers.load_pending()
        for index, task in enumerate(experiment.visits[completed_count:], completed_count):
            is_cached = task.get_teacher_path(teacher_directory).exists()
            if is_cached or not experiment.has_fresh_teacher(index) or task.teacher_name in jobs:
                continue
            config = run.config.to_dict() | {"tasks": run.config.tasks[index : index + 1]}
            jobs[task.teacher_name] = Job(
                validate_config(config).to_dict(),
                teacher_directory / task.teacher_name,
                teacher_directory,
                JobCode.from_config(run.config),
                teacher_only=True,
                layout=experiment.describe_data()["layout"],
            )
    return list(jobs.values())


def run_jobs(jobs: list[Job], environment: Mapping[str, str | None]) -> None:
    """Runs jobs in this process, until they finish or a stop signal makes them checkpoint.

    Args:
        jobs: One job, or several seeds to run in lockstep. The error of one that fails is recorded
            in its status.json, and is raised once the others have ended.
        environment: Variables to set before JAX initializes its devices. None unsets one.
    """
    for name, value in environment.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    try:
        with handle_stop_signals(*_STOP_SIGNALS, on_signal=start_requeue_timer):
            if len(jobs) == 1:
                _run_job(*jobs)
                return
            errors = run_in_lockstep([functools.partial(_run_job, job) for job in jobs])
            if error := next(filter(None, errors), None):
                raise error
    except RunInterrupted as interruption:
        log_message("Saved.")
        requeue_unless_cancelled(interruption.signal_number)


def _run_job(job: Job) -> None:
    try:
        job.code.install()
        if job.teacher_only:
            _train_teacher(job)
        else:
            train_run(ConfigDict(job.config), job.workdir, job.teacher_directory)
    except Exception as error:
        if not is_locked(job.workdir):
            write_status(job.workdir, error=format_error(error))
        raise


def _train_teacher(job: Job) -> None:
    # The checkpoints have no LTM or memory, so a sweep of any condition can resume this teacher.
    config, manifest = ConfigDict(job.config), DataManifest(job.layout or {}, [])
    with open_run(config, job.workdir, manifest, teacher_only=True) as (experiment, runner):
        assert isinstance(experiment, GameExperiment)
        trainer = experiment.make_trainer(
            runner, 0, experiment.initial_state, job.teacher_directory
        )
        trainer.train_stm()
    shutil.rmtree(job.workdir, ignore_errors=True)
