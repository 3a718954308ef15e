"""Partitioning of runs into problems with comparable scores, and of those into groups of seeds."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from repr_jax.config.env_options import format_config_value
from repr_jax.config.resolution import get_condition_name
from repr_jax.reporting.formatting import get_common_names, is_classification
from repr_jax.reporting.runs import (
    StoredRun,
    find_differing_keys,
    group_runs,
    read_finished_part,
    read_run,
    select_keys,
)
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import FlatConfig, JsonDict
from repr_jax.workdir.reading import is_finished
from repr_jax.workdir.status import find_workdirs, get_status

SCENARIO_KEY = "data.scenario"
BUDGET_KEY = "memory.capacity"  # A grid over it compares budgets, so no point of it is the best.
# The keys that define the tasks and their evaluation, as opposed to the learning method.
_PROBLEM_KEY_PREFIXES: tuple[str, ...] = (
    "domain",
    "tasks",
    "env.",
    "eval.",
    "data.sha256",
    "data.classes_per_task",
    "data.shuffle_classes",
    "data.permutations",
)


class ExcludedRun(NamedTuple):
    """An unfinished, unreadable or duplicate run, or the unfinished tasks appended to a run."""

    workdir: Path
    state: str
    detail: str
    run: StoredRun | None = None  # None if it is unreadable, or has no results of its own.


@dataclasses.dataclass(frozen=True)
class RunGroup:
    """Finished runs that differ only in their seeds: one grid point of one condition."""

    label: str
    runs: list[StoredRun]
    # Over the seeds common to the condition's grid points. None if there is nothing to rank.
    validation_score: float | None = None
    is_selected: bool = True  # Whether the report shows it.

    @property
    def config(self) -> FlatConfig:
        return self.runs[0].config

    @property
    def results(self) -> list[JsonDict]:
        return [run.results for run in self.runs]

    @property
    def condition(self) -> str:
        """The condition's name, without the deviations that `config["condition"]` lists."""
        return get_condition_name(self.config["condition"])

    @property
    def is_joint(self) -> bool:
        """Whether the runs train on several tasks in one visit."""
        return len(self.results[0]["visits"]) < len(self.results[0]["tasks"])

    @property
    def final_memory_bytes(self) -> float:
        """The mean over seeds of the memory's size after the last visit."""
        return float(self.stack_results("memory_bytes")[:, -1].mean())

    def stack_results(self, key: str) -> np.ndarray:
        """Returns `results[key]` of all S seeds as an [S, ...] array, with NaN for null."""
        return np.array([results.get(key) for results in self.results], float)


@dataclasses.dataclass(frozen=True)
class Problem:
    """The groups that have the same tasks, data and evaluation config."""

    title: str
    groups: list[RunGroup]

    @property
    def selected_groups(self) -> list[RunGroup]:
        return [group for group in self.groups if group.is_selected]

    @property
    def is_classification(self) -> bool:
        return is_classification(self.groups[0].results[0])

    @property
    def task_names(self) -> list[str]:
        run_results = [results for group in self.groups for results in group.results]
        return get_common_names(run_results, "tasks")

    def select_defined_metrics(self, metric_names: Sequence[str]) -> list[str]:
        """Returns the metrics that at least one selected group has for all of its seeds."""
        return [
            name
            for name in metric_names
            if any(np.isfinite(group.stack_results(name)).all() for group in self.selected_groups)
        ]


class RunCollection(NamedTuple):
    """All the runs of a report."""

    problems: list[Problem]
    studies: list[StoredRun]
    excluded_runs: list[ExcludedRun]
    root: Path  # The common ancestor of the workdirs.

    def get_run_name(self, workdir: Path) -> str:
        """Returns the path of `workdir` relative to `root`."""
        return _get_run_name(workdir, self.root)


def collect_runs(directories: Sequence[Path], select_best: bool) -> RunCollection:
    """Reads and groups the runs at or under `directories`.

    Args:
        directories: Workdirs, or directories that contain them.
        select_best: Whether to select only the grid point of each condition that has the best
            validation score, at each `memory.capacity`. Otherwise every grid point is selected.

    Returns:
        The finished sequences by problem, the finished studies, and the excluded runs.

    Raises:
        UserError: If one of `directories` contains no run.
    """
    workdirs_by_real_path = {
        workdir.resolve(): workdir.absolute()
        for directory in directories
        for workdir in find_workdirs(directory)
    }
    workdirs = list(workdirs_by_real_path.values())
    ancestors = [workdir.parent for workdir in workdirs] + [path.absolute() for path in directories]
    root = Path(os.path.commonpath(ancestors))

    finished_runs, excluded_runs = _read_runs(workdirs)
    unique_runs, duplicates = _split_duplicates(finished_runs, root)
    sequences = [run for run in unique_runs if run.results["kind"] == "sequence"]
    studies = [run for run in unique_runs if run.results["kind"] != "sequence"]
    failed_configs = [
        excluded.run.config
        for excluded in excluded_runs
        if excluded.run and excluded.state == "failed"
    ]

    key_prefixes = _PROBLEM_KEY_PREFIXES
    if _has_scenario_grid(sequences):
        key_prefixes += (SCENARIO_KEY,)
    runs_by_problem = group_runs(sequences, key_prefixes)
    differing_keys = find_differing_keys(
        [select_keys(runs[0].config, key_prefixes) for runs in runs_by_problem]
    )
    problems = [
        Problem(
            _format_problem_title(runs[0].config, differing_keys),
            _make_groups(runs, failed_configs, select_best),
        )
        for runs in runs_by_problem
    ]
    return RunCollection(problems, studies, excluded_runs + duplicates, root)


def _has_scenario_grid(runs: list[StoredRun]) -> bool:
    """Returns whether a condition was run on the same tasks in several scenarios.

    Each scenario is then a problem of its own. Otherwise they share one, because conditions such
    as ewc-c10 set the scenario, and the thesis plots them with the others.
    """
    return any(
        len(group_runs(condition_runs, (SCENARIO_KEY,))) > 1
        for condition_runs in group_runs(runs, (*_PROBLEM_KEY_PREFIXES, "condition"))
    )


def _read_runs(workdirs: list[Path]) -> tuple[list[StoredRun], list[ExcludedRun]]:
    """Returns the finished runs and the others."""
    finished_runs, excluded_runs = [], []
    for workdir in workdirs:
        state, detail = get_status(workdir)
        try:
            run = read_run(workdir)
            if not (workdir / "results.json").exists():
                excluded_runs.append(ExcludedRun(workdir, state, detail, run))
                continue
            finished_run, has_appended_tasks = read_finished_part(workdir), not is_finished(workdir)
        except (UserError, OSError) as error:
            excluded_runs.append(ExcludedRun(workdir, "failed", str(error)))
            continue
        finished_runs.append(finished_run)
        if has_appended_tasks:
            detail = f"{detail} (only the appended tasks are excluded)".lstrip()
            has_later_results = run.results != finished_run.results
            excluded_runs.append(
                ExcludedRun(workdir, state, detail, run if has_later_results else None)
            )
    return finished_runs, excluded_runs


def _split_duplicates(
    runs: list[StoredRun], root: Path
) -> tuple[list[StoredRun], list[ExcludedRun]]:
    """Returns the first run of each config and seed, and the others."""
    unique_runs: list[StoredRun] = []
    duplicates = []
    for group in group_runs(runs):
        runs_by_seed: dict[int, StoredRun] = {}
        for run in group:
            if run.seed in runs_by_seed:
                original_name = _get_run_name(runs_by_seed[run.seed].workdir, root)
                detail = f"the same config and seed as {original_name}"
                duplicates.append(ExcludedRun(run.workdir, "repeated", detail))
            else:
                runs_by_seed[run.seed] = run
        unique_runs += runs_by_seed.values()
    return unique_runs, duplicates


def _get_run_name(workdir: Path, root: Path) -> str:
    return workdir.relative_to(root).as_posix()


def format_label(name: str, config: FlatConfig, keys: list[str]) -> str:
    """Returns `name`, followed by the values of any `keys` that it has, in parentheses."""
    values = ", ".join(f"{key}={format_config_value(config[key])}" for key in keys if key in config)
    return f"{name} ({values})" if values else name


def _format_problem_title(config: FlatConfig, differing_keys: list[str]) -> str:
    task_names = [
        entry if isinstance(entry, str) else entry.get("name", entry["id"])
        for entry in config["tasks"]
    ]
    keys = [key for key in differing_keys if key not in ("tasks", "domain")]
    return format_label(", ".join(task_names), config, keys)


def _make_groups(
    runs: list[StoredRun], failed_configs: list[FlatConfig], select_best: bool
) -> list[RunGroup]:
    groups = []
    for candidate_runs in group_runs(runs, ("condition", BUDGET_KEY)):
        condition = candidate_runs[0].config["condition"]
        label_keys = find_differing_keys(
            [run.config for run in runs if run.config["condition"] == condition]
        )
        grid_points = group_runs(candidate_runs)
        scores = _compute_validation_scores(grid_points)
        best_index = None
        if select_best and scores:
            # A grid point that failed on any seed ranks below every point that did not.
            ranks = [
                (point_runs[0].config not in failed_configs, score)
                for point_runs, score in zip(grid_points, scores, strict=True)
            ]
            best_index = ranks.index(max(ranks))
        for index, point_runs in enumerate(grid_points):
            label = format_label(condition, point_runs[0].config, label_keys)
            score = scores[index] if scores else None
            groups.append(RunGroup(label, point_runs, score, best_index in (None, index)))
    return groups


def _compute_validation_scores(grid_points: list[list[StoredRun]]) -> list[float] | None:
    """Returns each grid point's mean final validation score, over the seeds common to all.

    Returns None if there is only one point, no common seed or no task with finite scores.
    """
    common_seeds = set.intersection(*({run.seed for run in runs} for runs in grid_points))
    if len(grid_points) == 1 or not common_seeds:
        return None

    def compute_seed_mean(key: str) -> np.ndarray:
        """Returns [grid point, task]."""
        values = [
            [run.results[key] for run in runs if run.seed in common_seeds] for runs in grid_points
        ]
        return np.array(values, float).mean(axis=1)

    scores = compute_seed_mean("final_validation_scores")
    if not is_classification(grid_points[0][0].results):
        # All points use the best teacher's scale, even if their teachers differ.
        random_scores = compute_seed_mean("random_scores").mean(axis=0)
        scale = compute_seed_mean("teacher_scores").max(axis=0) - random_scores
        scores = (scores - random_scores) / np.where(scale > 0, scale, np.nan)
    is_finite = np.isfinite(scores).all(axis=0)
    return scores[:, is_finite].mean(axis=1).tolist() if is_finite.any() else None
