"""Tables that compare groups of runs, with each mean's variation over seeds."""

import itertools
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from repr_jax.config.env_options import format_config_value
from repr_jax.metrics.intervals import (
    MIN_INTERVAL_SEEDS,
    Spread,
    compute_seed_bounds,
    compute_standard_deviation,
)
from repr_jax.metrics.transfer import LOWER_IS_BETTER_METRIC_NAMES
from repr_jax.reporting.formatting import (
    UNDEFINED_TEXT,
    BlockStartCell,
    BoldCell,
    Table,
    format_key,
    format_metric_name,
    format_score,
    format_seconds,
    remove_undefined_columns,
)
from repr_jax.reporting.grouping import Problem, RunCollection
from repr_jax.reporting.rows import Row
from repr_jax.reporting.runs import TIMED_PHASES, find_differing_keys, get_phase_seconds
from repr_jax.utils.formatting import format_bytes

_MAX_CONFIG_COLUMNS = 3  # More would not fit the width of a page.


class _Column(NamedTuple):
    """A column of estimates."""

    header: str
    values: list[np.ndarray]  # For each row, a value per seed.
    is_lower_better: bool = False


def make_metric_table(
    problem: Problem, rows: Sequence[Row], metric_names: Sequence[str], spread: Spread
) -> Table:
    """Builds a table with a column per metric that any row defines, and the best means in bold."""
    columns = [
        _Column(
            _format_header(problem, name),
            [row.group.stack_results(name) for row in rows],
            name in LOWER_IS_BETTER_METRIC_NAMES,
        )
        for name in problem.select_defined_metrics(metric_names)
    ]
    return _make_ranked_table(problem, rows, columns, spread) if columns else []


def make_final_score_table(problem: Problem, rows: Sequence[Row], spread: Spread) -> Table:
    """Builds a table of each row's raw score on each task after the last visit."""
    final_scores = [row.group.stack_results("scores")[:, -1] for row in rows]
    columns = [
        _Column(task, [scores[:, index] for scores in final_scores])
        for index, task in enumerate(problem.task_names)
    ]
    return _make_ranked_table(problem, rows, columns, spread)


def make_difference_table(
    problem: Problem, rows: Sequence[Row], baselines: Sequence[Row], metric_names: Sequence[str]
) -> Table:
    """Builds a table of metric differences from a baseline, paired by seed, with their intervals.

    Args:
        problem: The problem of `rows`.
        rows: The rows to compare.
        baselines: The baseline's rows. Each other row is compared with one in its own block if
            there is any, and among those with the one whose config differs in the fewest keys.
        metric_names: The columns, of which the undefined ones are omitted.

    Returns:
        A row for each of `rows` that is not a baseline, and shares `n` > 0 seeds with it. A
        single baseline is named in the header, and several in a column.
    """
    metric_names = problem.select_defined_metrics(metric_names)
    if not metric_names or not baselines:
        return []
    table = [["Method", "Baseline", "n", *(_format_header(problem, name) for name in metric_names)]]
    for row in rows:
        if row in baselines:
            continue
        baseline = min(
            baselines,
            key=lambda other: (
                other.block != row.block,
                len(find_differing_keys([other.group.config, row.group.config])),
            ),
        )
        common_seeds, row_indices, baseline_indices = np.intersect1d(
            [run.seed for run in row.group.runs],
            [run.seed for run in baseline.group.runs],
            return_indices=True,
        )
        if not len(common_seeds):
            continue
        cells = [row.name, baseline.name, str(len(common_seeds))]
        for name in metric_names:
            values = row.group.stack_results(name)[row_indices]
            differences = values - baseline.group.stack_results(name)[baseline_indices]
            cells.append(
                _format_estimate(differences, problem.is_classification, "interval", signed=True)
            )
        table.append(cells)
    if len(baselines) == 1:
        table[0][0] = f"Difference from {baselines[0].name}"
        return [[label, *cells] for label, _, *cells in table]
    return table


def make_grid_table(problem: Problem, spread: Spread) -> Table:
    """Builds a table of every ranked grid point, with its validation score."""
    table = [["Condition", "n", _format_header(problem, "final_mean"), "Validation", "Selected"]]
    has_selection, as_percent = problem.selected_groups != problem.groups, problem.is_classification
    for group in problem.groups:
        if group.validation_score is not None:
            table.append(
                [
                    group.label,
                    str(len(group.runs)),
                    _format_estimate(group.stack_results("final_mean"), as_percent, spread),
                    format_score(group.validation_score, as_percent),
                    "yes" if has_selection and group.is_selected else "",
                ]
            )
    return remove_undefined_columns(table)


def make_cost_table(rows: Sequence[Row]) -> Table:
    """Builds a table of each row's mean memory size and mean seconds per phase.

    A cell is blank if no seed of the row ran that phase.
    """
    phase_headers = [f"{format_key(phase)} (s)" for phase in TIMED_PHASES]
    table = [["Method", "Memory after first task", "Memory after last task", *phase_headers]]
    for name, row in zip(_list_row_labels(rows), rows, strict=True):
        memory_bytes = row.group.stack_results("memory_bytes").mean(axis=0)
        cells = [name, format_bytes(memory_bytes[0]), format_bytes(memory_bytes[-1])]
        seed_seconds = [get_phase_seconds(run.results, run.config) for run in row.group.runs]
        for phase in TIMED_PHASES:
            mean = fmean(seconds.get(phase, 0) for seconds in seed_seconds)
            cells.append(format_seconds(mean) if mean else "")
        table.append(cells)
    return remove_undefined_columns(table)


def make_config_table(rows: Sequence[Row]) -> Table:
    """Builds a table of the config values that differ between `rows`, with a column per row.

    A cell is blank if the runs do not read that key, or do not set that option. Columns beyond
    `_MAX_CONFIG_COLUMNS` continue in further blocks, each with its own header.
    """
    differing_keys = find_differing_keys([row.group.config for row in rows])
    if not differing_keys:
        return []
    table: Table = []
    for block_rows in itertools.batched(rows, _MAX_CONFIG_COLUMNS):
        names = [row.name for row in block_rows]
        table.append([BlockStartCell("Key"), *map(BoldCell, names)] if table else ["Key", *names])
        for key in differing_keys:
            values = [format_config_value(row.group.config.get(key, "")) for row in block_rows]
            if any(values):
                table.append([key, *values])
    return [cells + [""] * (len(table[0]) - len(cells)) for cells in table]


def make_excluded_run_table(collection: RunCollection) -> Table:
    """Builds a table of the runs that no mean includes, with the reasons."""
    table = [["Excluded run", "State", "Detail"]]
    for excluded in collection.excluded_runs:
        table.append([collection.get_run_name(excluded.workdir), excluded.state, excluded.detail])
    return table


def _format_header(problem: Problem, metric_name: str) -> str:
    header = format_metric_name(metric_name, problem.is_classification)
    return f"{header} ↓" if metric_name in LOWER_IS_BETTER_METRIC_NAMES else header


def _list_row_labels(rows: Sequence[Row]) -> list[str]:
    """Returns the rows' names, with a rule before each block but the first."""
    return [
        BlockStartCell(row.name) if index and row.block != rows[index - 1].block else row.name
        for index, row in enumerate(rows)
    ]


def _make_ranked_table(
    problem: Problem, rows: Sequence[Row], columns: Sequence[_Column], spread: Spread
) -> Table:
    table = [["Method", "n"]]
    for label, row in zip(_list_row_labels(rows), rows, strict=True):
        table.append([label, str(len(row.group.runs))])
    for column in columns:
        table[0].append(column.header)
        best_indices = _find_best_rows(rows, column, problem.is_classification)
        for index, values in enumerate(column.values):
            text = _format_estimate(values, problem.is_classification, spread)
            table[index + 1].append(BoldCell(text) if index in best_indices else text)
    return table


def _find_best_rows(rows: Sequence[Row], column: _Column, as_percent: bool) -> list[int]:
    """Returns the indices of the rows whose mean, as displayed, is the best of their block.

    Upper bounds are not ranked, and neither is a block whose defined means all tie.
    """
    best_indices = []
    for block in {row.block for row in rows if not row.is_upper_bound}:
        means = {
            index: values.mean()
            for index, (row, values) in enumerate(zip(rows, column.values, strict=True))
            if row.block == block and np.isfinite(values).all()
        }
        texts = {index: format_score(mean, as_percent) for index, mean in means.items()}
        if len(set(texts.values())) > 1:
            best_mean = (min if column.is_lower_better else max)(means.values())
            best_text = format_score(best_mean, as_percent)
            best_indices += [index for index, text in texts.items() if text == best_text]
    return best_indices


def _format_estimate(
    values: np.ndarray, as_percent: bool, spread: Spread, signed: bool = False
) -> str:
    """Formats the mean of [S] `values`, and its spread if S is above 1.

    Returns:
        "mean ± deviation" for "std". For "interval", "mean [low, high]", or "mean (min to max)" if
        S is too low; those bounds are omitted if they are equal as displayed.
    """
    if np.isnan(values).any():
        return UNDEFINED_TEXT
    mean = format_score(values.mean(), as_percent, signed)
    if len(values) == 1:
        return mean
    if spread == "std":
        deviation = float(compute_standard_deviation(values))
        return f"{mean} ± {format_score(deviation, as_percent, precision_of=values.mean())}"
    bounds = compute_seed_bounds(values, spread)
    low, high = (format_score(bound, as_percent, signed) for bound in bounds)
    if low == high:
        return mean
    if len(values) < MIN_INTERVAL_SEEDS:
        return f"{mean} ({low} to {high})"
    return f"{mean} [{low}, {high}]"
