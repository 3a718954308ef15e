"""Continual learning by pseudo-rehearsal, in functional JAX.

Each function imports its implementation when it is called, so `import repr_jax` does not import
JAX.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ml_collections import ConfigDict

from repr_jax.config.resolution import get_config, rehash_objects
from repr_jax.training.callbacks import Callback
from repr_jax.utils.errors import UserError
from repr_jax.utils.paths import expand_user_path
from repr_jax.utils.types import JsonDict

if TYPE_CHECKING:
    from repr_jax.api.loading import TrainedAgent, TrainedClassifier
    from repr_jax.api.reports import Report
    from repr_jax.sweeps.grid import Conditions, Seeds
    from repr_jax.workdir.status import Status

__all__ = [
    "Callback",
    "UserError",
    "analyse",
    "compare",
    "evaluate",
    "get_config",
    "load",
    "report",
    "sweep",
    "train",
]


def train(
    config: ConfigDict,
    workdir: str | os.PathLike[str],
    teachers: str | os.PathLike[str] | None = None,
    callbacks: Iterable[Callback] = (),
) -> JsonDict:
    """Trains on `config.tasks` in order, or resumes the run in `workdir`.

    Args:
        config: A config, usually from `get_config`.
        workdir: The directory for checkpoints, logs and results.
        teachers: The directory of the teacher cache, by default `workdir/teachers`. Runs that
            share it train each teacher only once.
        callbacks: Objects that receive the metrics, evaluations and task ends as they happen.

    Returns:
        The content of results.json.

    Raises:
        UserError: If the config is invalid, or incompatible with the run in `workdir`.
    """
    from repr_jax.api.training import train_run

    teacher_directory = expand_user_path(teachers) if teachers else None
    config = rehash_objects(config)
    return train_run(config, expand_user_path(workdir), teacher_directory, list(callbacks))


def sweep(
    config: str | os.PathLike[str] | ConfigDict,
    workdir: str | os.PathLike[str],
    *,
    conditions: "Conditions" = (),
    seeds: "Seeds" = (),
    grid: Mapping[str, Any] | None = None,
    teachers: str | os.PathLike[str] | None = None,
    parallel: int = 1,
    seeds_per_process: int | None = None,
    slurm: Mapping[str, object] | None = None,
    smoke: bool = False,
    dry_run: bool = False,
    **overrides: Any,
) -> "dict[Path, Status]":
    """Trains each combination of condition, grid point and seed in a job of its own, or resumes it.

    Args:
        config: A config, or what `get_config` takes as its name.
        workdir: The directory that holds the runs' workdirs.
        conditions: Names, and mappings such as `{"mine": {"memory.kind": MyMemory}}` that define
            conditions on top of `config`. By default, the config's own condition.
        seeds: By default, the config's seed.
        grid: A list of values for each key, such as `{"ltm.alpha": [0.1, 0.2]}`.
        teachers: The directory of the teacher cache, by default `workdir/teachers`.
        parallel: The number of concurrent local jobs.
        seeds_per_process: The most seeds that one local job maps with `vmap`.
        slurm: Options of sbatch, such as `{"partition": "gpu"}`. Unless it is None, the jobs are
            submitted to Slurm, and the call returns at once.
        smoke: Whether to minimise every budget.
        dry_run: Whether only to print the jobs and their estimated disk usage.
        **overrides: Values for every run, as for `get_config`.

    Returns:
        The `(state, detail)` of each run by workdir, or {} for a dry run. A run that fails raises
        nothing: its state is "failed", and its detail is the error.

    Raises:
        UserError: If an argument or the config of any run is invalid, before any job starts.
    """
    from repr_jax.sweeps.plan import plan_runs
    from repr_jax.sweeps.sweep import (
        describe_sweep,
        launch_sweep,
        parse_job_options,
        use_cpu_device,
    )
    from repr_jax.workdir.status import get_status

    job_options = parse_job_options(slurm, parallel, seeds_per_process)
    source = os.fspath(config) if isinstance(config, os.PathLike) else config
    directory = expand_user_path(workdir).absolute()
    teacher_directory = expand_user_path(teachers or directory / "teachers").absolute()
    with use_cpu_device():
        runs = plan_runs(source, directory, conditions, seeds, grid or {}, overrides, smoke)
        if dry_run:
            print(describe_sweep(runs, directory, teacher_directory))
            return {}
        launch_sweep(runs, directory, teacher_directory, *job_options)
    return {run.workdir: get_status(run.workdir) for run in runs}


def report(
    directories: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    output: str | os.PathLike[str] | None = None,
    baseline: str | None = None,
    pick: bool = True,
    pictures: bool = True,
    spread: str = "std",
    order: str | Sequence[str] | None = None,
    names: Mapping[str, str] | None = None,
    upper_bounds: str | Sequence[str] | None = None,
) -> "Report":
    """Writes a page that compares runs, with PDF figures, LaTeX tables and a CSV file.

    Args:
        directories: One or several workdirs, or directories that contain them.
        output: The output directory. By default, `report` in the only one of `directories`, or in
            the current directory if there are several.
        baseline: The condition that paired differences are relative to, by default `std`.
        pick: Whether to show only each condition's best grid point by validation score.
        pictures: Whether to include samples from the generators.
        spread: What follows each mean: `std` for the standard deviation, or `interval`.
        order: The conditions that come first, in order.
        names: Display names by condition, such as `{"std": "Naive"}`.
        upper_bounds: The conditions that are never bold. By default, `joint` and full rehearsal.

    Returns:
        The page's `path` and its summary `tables`, which `print` shows.

    Raises:
        UserError: If a directory has no run, or an option is invalid.
    """
    from repr_jax.api.reports import Report
    from repr_jax.reporting.comparison_report import write_comparison_report

    paths = [directories] if isinstance(directories, str | os.PathLike) else directories
    roots = [expand_user_path(path) for path in paths]
    if not roots:
        raise UserError("report needs the directory of at least one run or sweep.")
    output_directory = expand_user_path(output) if output else None
    path, tables = write_comparison_report(
        roots,
        output_directory,
        baseline,
        pick,
        pictures,
        spread=spread,
        order=order,
        names=names,
        upper_bounds=upper_bounds,
    )
    return Report(path, tables)


def load(workdir: str | os.PathLike[str], trust: object = ()) -> "TrainedAgent | TrainedClassifier":
    """Loads a run. An unfinished one is loaded as it was after its last finished task.

    Args:
        workdir: The run's directory.
        trust: The code that the run's config may use: the name of a module, a part as a Python
            object, a config or the path of a config file; or a list of those. Only the parts that
            are used need it, and no optimizer is.

    Returns:
        A `TrainedAgent` with a `policy` for games, or a `TrainedClassifier` with a `classifier`
        for images and tables. Both have `generator`, `network`, `config`, `results` and `tasks`.

    Raises:
        UserError: If `workdir` holds no finished task.
    """
    from repr_jax.api.loading import load_run

    return load_run(expand_user_path(workdir), trust, {})


def evaluate(
    workdir: str | os.PathLike[str],
    /,
    video: bool = False,
    trust: object = (),
    **overrides: Any,
) -> JsonDict:
    """Evaluates a run's latest network on every finished task.

    Args:
        workdir: The run's directory.
        video: Whether to record a video of one episode per task.
        trust: As for `load`.
        **overrides: Values for the `eval` keys, such as `eval={"episodes": 100}`, or `tasks` if
            the data has moved.

    Returns:
        The content of eval.json.
    """
    from repr_jax.api.evaluation import evaluate_run

    return evaluate_run(expand_user_path(workdir), video, trust, overrides)


def analyse(workdir: str | os.PathLike[str], /, trust: object = (), **overrides: Any) -> JsonDict:
    """Computes a run's Fisher overlap, MMD and nearest-neighbour distances to real items.

    Args:
        workdir: The run's directory.
        trust: As for `load`.
        **overrides: Values for the `analysis` keys, such as `analysis={"mmd_trials": 30}`.

    Returns:
        The content of analysis.json.
    """
    from repr_jax.api.analysis import analyse_run

    return analyse_run(expand_user_path(workdir), trust, overrides)


def compare(workdirs: Iterable[str | os.PathLike[str]]) -> list[JsonDict]:
    """Summarises each metric over seeds.

    Args:
        workdirs: The directories of finished runs.

    Returns:
        One summary for each group of runs whose configs differ only in `seed`.

    Raises:
        UserError: If a run is unfinished or is given twice.
    """
    from repr_jax.reporting.comparison import compare_runs

    if isinstance(workdirs, str | os.PathLike):
        raise UserError("compare takes several workdirs, as in Path('sweep').glob('*/seed-*').")
    return compare_runs(expand_user_path(workdir) for workdir in workdirs)
