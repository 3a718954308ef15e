"""Which jobs of a local sweep share a process, where their seeds are mapped with `jax.vmap`."""

import itertools
import json
import math

from repr_jax.api.training import build_experiment
from repr_jax.config.resolution import validate_config
from repr_jax.config.schema import flatten_config
from repr_jax.studies.study import Study
from repr_jax.sweeps.jobs import Job
from repr_jax.training.domains.games import GameExperiment
from repr_jax.training.experiment import Experiment
from repr_jax.training.memory_estimate import InsufficientMemoryError, MemoryLimits, check_memory
from repr_jax.utils.errors import UserError
from repr_jax.workdir.reading import read_data_manifest
from repr_jax.workdir.user_code import list_user_imports

_COPY_COUNT = 3  # A mapped call holds each run's inputs, their stacked copy and the results.


def batch_jobs(jobs: list[Job], limits: MemoryLimits, max_size: int | None) -> list[list[Job]]:
    """Groups the jobs that differ only in their seed, as far as memory allows.

    Args:
        jobs: The jobs of a local sweep.
        limits: The memory of one process.
        max_size: The maximum number of jobs in a batch. None means no maximum on an accelerator,
            and one on a CPU, where mapping is no faster.

    Returns:
        Each job once, in batches of nearly equal size.
    """
    max_size = max_size or (1 if limits.device is None else len(jobs))
    groups: dict[str, list[Job]] = {}
    for job in jobs:
        groups.setdefault(json.dumps(job.config | {"seed": 0}, default=repr), []).append(job)
    batches = []
    for group in groups.values():
        size = _choose_batch_size(group[0], min(len(group), max_size), limits)
        even_size = math.ceil(len(group) / math.ceil(len(group) / size))
        batches += [list(batch) for batch in itertools.batched(group, even_size)]
    return batches


def _choose_batch_size(job: Job, size: int, limits: MemoryLimits) -> int:
    """Halves `size` until that many runs like `job` fit in memory."""
    if size == 1 or list_user_imports(flatten_config(job.config)):  # A plug-in may not be pure.
        return 1
    try:
        experiment = build_experiment(validate_config(job.config), read_data_manifest(job.workdir))
    except UserError:  # The job reports it.
        return 1
    if not _is_mappable(experiment):
        return 1
    while size > 1:
        try:
            check_memory(experiment, job.workdir, limits, copy_count=_COPY_COUNT * size)
        except InsufficientMemoryError:
            size = math.ceil(size / 2)
        else:
            break
    return size


def _is_mappable(experiment: Experiment | Study) -> bool:
    """Returns whether every phase runs on the device."""
    if isinstance(experiment, GameExperiment):
        factories = (task.env_factory for task in experiment.visits)
        return all(getattr(factory, "has_device_envs", False) for factory in factories)
    return isinstance(experiment, Experiment)
