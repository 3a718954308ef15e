"""Figures that compare the rows of a problem. A method has the same style in all of them."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from repr_jax.metrics.intervals import Spread, compute_seed_bounds
from repr_jax.metrics.transfer import PRIMARY_METRIC_NAMES
from repr_jax.reporting.figures import (
    FIGURE_STYLE,
    add_legend,
    create_figure,
    get_series_style,
    make_series_label,
)
from repr_jax.reporting.formatting import format_metric_name
from repr_jax.reporting.grouping import SCENARIO_KEY, Problem
from repr_jax.reporting.labels import LabelledFigure
from repr_jax.reporting.rows import Row
from repr_jax.reporting.score_figures import ScoreSeries, draw_mean_curve, plot_score_curves
from repr_jax.workdir.reading import read_metrics_log

_GRID_STYLE: dict[str, Any] = {"color": "0.9", "linewidth": 0.6}
_MAX_PANELS_PER_ROW = 3
_MAX_TICKS = 10


def plot_task_curves(rows: Sequence[Row], spread: Spread) -> LabelledFigure:
    """Plots each method's score on each task. Of a capacity grid, it shows the largest point."""
    series_list = []
    for method_rows in _group_by_method(rows).values():
        row = method_rows[-1]
        logs = [read_metrics_log(run.workdir) for run in row.group.runs]
        series_list.append(ScoreSeries(row.name, row.group.results, logs, _get_style(row, rows)))
    return plot_score_curves(series_list, spread)


@rc_context(FIGURE_STYLE)
def plot_metrics(problem: Problem, rows: Sequence[Row], spread: Spread) -> LabelledFigure | None:
    """Plots each row's defined primary metrics: every seed, the mean and its bounds."""
    metric_names = problem.select_defined_metrics(PRIMARY_METRIC_NAMES)
    if not metric_names:
        return None
    max_line_count = max(len(textwrap.wrap(row.name, 32)) for row in rows)
    figure = create_figure(0.6 + (0.06 + 0.12 * max_line_count) * len(rows))
    labels = [
        textwrap.fill(make_series_label(figure, row.name, index), 32)
        for index, row in enumerate(rows)
    ]
    (panels,) = figure.subplots(1, len(metric_names), sharex=True, sharey=True, squeeze=False)
    for axes, name in zip(panels, metric_names, strict=True):
        for index, row in enumerate(rows):
            values, style = _stack_scores(problem, row, name), _get_style(row, rows)
            colour = style["color"]
            axes.plot(values, [index] * len(values), "|", color=colour, markersize=5, alpha=0.5)
            axes.plot(compute_seed_bounds(values, spread), [index, index], color=colour)
            axes.plot(values.mean(), index, markersize=4.5, **style)
        axes.set_xlabel(_format_axis_label(problem, name))
        axes.grid(axis="x", **_GRID_STYLE)
    panels[0].set_yticks(range(len(rows)), labels)
    panels[0].set_ylim(len(rows) - 0.5, -0.5)
    return figure


@rc_context(FIGURE_STYLE)
def plot_incremental_accuracy(
    problem: Problem, rows: Sequence[Row], spread: Spread
) -> LabelledFigure | None:
    """Plots the accuracy on the classes seen so far, after each task.

    Returns:
        A figure with a panel per capacity of a grid, each of which also has the rows with no
        capacity. Joint training is a horizontal line. None if no row has a curve of several points.
    """
    if not problem.select_defined_metrics(["average_incremental_accuracy"]):
        return None
    class_counts = list(map(len, rows[0].group.results[0]["classes"]))
    if len(class_counts) == 1:
        return None
    has_shared_outputs = any(row.group.config[SCENARIO_KEY] == "domain" for row in rows)
    noun = "tasks" if has_shared_outputs else "classes"
    positions = np.cumsum([1] * len(class_counts) if has_shared_outputs else class_counts)
    capacities = list(dict.fromkeys(row.capacity for row in rows))
    capacities = [capacity for capacity in capacities if capacity is not None] or capacities
    column_count = min(len(capacities), _MAX_PANELS_PER_ROW)
    row_count = math.ceil(len(capacities) / column_count)
    figure = create_figure(0.8 + (2.6 if column_count == 1 else 2.1) * row_count)
    lines = {}
    for index, capacity in enumerate(capacities):
        shared_axes = figure.axes[0] if index else None
        axes = figure.add_subplot(row_count, column_count, index + 1, sharey=shared_axes)
        for row in rows:
            if row.capacity not in (None, capacity):
                continue
            accuracies = _stack_scores(problem, row, "incremental_accuracies")
            if row.group.is_joint:
                lines[row.method] = _draw_joint_line(axes, accuracies, row, rows)
            else:
                style = _get_style(row, rows)
                lines[row.method] = draw_mean_curve(axes, positions, accuracies, spread, **style)
        axes.set_title(f"Buffer {capacity}" if capacity else "")
        axes.set_xlabel(f"Number of {noun}")
        if len(positions) <= _MAX_TICKS // min(column_count, 2) + 1:
            axes.set_xticks(positions)
        else:
            axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
        if index % column_count == 0:
            axes.set_ylabel(f"Accuracy on seen {noun} (%)")
        axes.grid(axis="y", **_GRID_STYLE)
    _add_method_legend(figure, rows, lines)
    return figure


@rc_context(FIGURE_STYLE)
def plot_memory_scores(
    problem: Problem, rows: Sequence[Row], spread: Spread
) -> LabelledFigure | None:
    """Plots `final_mean` against the memory's size after the last task, on a log axis.

    Returns:
        A figure with a line per method through its capacities. Rows of zero bytes are side by side
        in a separate panel. Joint training, whose data no memory counts, is a horizontal line.
        None if no row with a memory has a defined score.
    """
    scored_rows = [row for row in rows if np.isfinite(row.group.stack_results("final_mean")).all()]
    joint_rows = [row for row in scored_rows if row.group.is_joint]
    sequential_rows = [row for row in scored_rows if not row.group.is_joint]
    zero_rows = [row for row in sequential_rows if not row.group.final_memory_bytes]
    memory_rows = [row for row in sequential_rows if row.group.final_memory_bytes]
    if not memory_rows:
        return None

    def draw_points(axes: Axes, positions: Sequence[float], point_rows: Sequence[Row]) -> Line2D:
        style = _get_style(point_rows[0], rows)
        if len(point_rows) == 1:
            style["linestyle"] = ""
        scores = [_stack_scores(problem, row, "final_mean") for row in point_rows]
        low, high = np.transpose([compute_seed_bounds(values, spread) for values in scores])
        axes.vlines(positions, low, high, color=style["color"], linewidth=0.8)
        return axes.plot(positions, list(map(np.mean, scores)), markersize=4.5, **style)[0]

    figure = create_figure(3.4)
    width_ratios = [min(0.04 + 0.02 * len(zero_rows), 0.4), 1] if zero_rows else [1]
    (panels,) = figure.subplots(
        1, len(width_ratios), sharey=True, squeeze=False, width_ratios=width_ratios
    )
    lines = {}
    for index, row in enumerate(zero_rows):
        lines[row.method] = draw_points(panels[0], [index], [row])
    if zero_rows:
        panels[0].set_xticks([(len(zero_rows) - 1) / 2], ["0"])
        panels[0].set_xlim(-1, len(zero_rows))
        panels[1].spines["left"].set_visible(False)
        panels[1].tick_params(axis="y", left=False)
    for method, method_rows in _group_by_method(memory_rows).items():
        sizes = [row.group.final_memory_bytes for row in method_rows]
        lines[method] = draw_points(panels[-1], sizes, method_rows)
    _set_byte_axis(panels[-1], [row.group.final_memory_bytes for row in memory_rows])
    for axes in panels:
        axes.grid(axis="y", **_GRID_STYLE)
        for row in joint_rows:
            scores = _stack_scores(problem, row, "final_mean")
            lines[row.method] = _draw_joint_line(axes, scores, row, rows)
    panels[0].set_ylabel(_format_axis_label(problem, "final_mean"))
    figure.supxlabel("Memory after the last task")
    _add_method_legend(figure, rows, lines)
    return figure


def _group_by_method(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Returns each method's rows by increasing memory size, with the methods in row order."""
    rows_by_method: dict[str, list[Row]] = {row.method: [] for row in rows}
    for row in sorted(rows, key=lambda row: row.group.final_memory_bytes):
        rows_by_method[row.method].append(row)
    return rows_by_method


def _get_style(row: Row, rows: Sequence[Row]) -> dict[str, Any]:
    """Returns the colour and the marker of the row's method. An upper bound is dashed."""
    index = list(dict.fromkeys(other.method for other in rows)).index(row.method)
    return get_series_style(index) | {"linestyle": "--" if row.is_upper_bound else "-"}


def _draw_joint_line(axes: Axes, scores: np.ndarray, row: Row, rows: Sequence[Row]) -> Line2D:
    """Draws the mean of `scores` as a horizontal line."""
    style = _get_style(row, rows)
    return axes.axhline(scores.mean(), color=style["color"], linestyle=style["linestyle"])


def _stack_scores(problem: Problem, row: Row, key: str) -> np.ndarray:
    """Returns `results[key]` of each seed in display units."""
    return (100 if problem.is_classification else 1) * row.group.stack_results(key)


def _format_axis_label(problem: Problem, metric_name: str) -> str:
    label = format_metric_name(metric_name, problem.is_classification)
    return f"{label} (%)" if problem.is_classification else label


def _add_method_legend(
    figure: LabelledFigure, rows: Sequence[Row], lines_by_method: dict[str, Line2D]
) -> None:
    lines_by_label = {
        make_series_label(figure, method, index): lines_by_method[method]
        for index, method in enumerate(_group_by_method(rows))
        if method in lines_by_method
    }
    add_legend(figure, lines_by_label)


def _set_byte_axis(axes: Axes, sizes: Sequence[float]) -> None:
    """Sets a logarithmic x axis that covers `sizes` and has at least two labelled ticks."""
    low, high = min(sizes) / 1.5, max(sizes) * 1.5
    if high / low < 100:
        low, high = 10 ** math.floor(math.log10(low)), 10 ** math.ceil(math.log10(high))
    axes.set(xscale="log", xlim=(low, high))
    axes.xaxis.set_major_formatter(EngFormatter(unit="B"))
    axes.xaxis.set_minor_formatter(NullFormatter())
