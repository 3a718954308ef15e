"""Figures of the scores on each task, for one run or for many seeds and conditions."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

from repr_jax.metrics.intervals import Spread, compute_seed_bounds
from repr_jax.reporting.figures import (
    COLOURS,
    FIGURE_STYLE,
    add_legend,
    create_figure,
    get_series_style,
    make_series_label,
)
from repr_jax.reporting.formatting import get_common_names, is_classification
from repr_jax.reporting.labels import LabelledFigure
from repr_jax.reporting.tables import MMD_SOURCE_LABELS
from repr_jax.utils.types import JsonDict

_ACCURACY_LABEL = "Test accuracy (%)"
_MAX_LEGEND_TASKS = 10
_REFERENCE_COLOURS = {"teacher": COLOURS[2], "random": COLOURS[1]}
_MAX_VISIT_TICKS = 10


class ScoreSeries(NamedTuple):
    """One line of `plot_score_curves`: a single run, or the seeds of a condition."""

    label: str
    results: list[JsonDict]  # The results of each seed.
    logs: list[list[JsonDict]]  # The records of each seed's metrics.jsonl.
    style: dict[str, Any] | None = None  # The default is `get_series_style` of its index.


def draw_mean_curve(
    axes: Axes, positions: np.ndarray, scores: np.ndarray, spread: Spread, **style: Any
) -> Line2D:
    """Draws the mean of [S, P] `scores` at [P] `positions`, in a band of `compute_seed_bounds`."""
    (line,) = axes.plot(positions, scores.mean(axis=0), **style)
    if len(scores) > 1:
        low, high = compute_seed_bounds(scores, spread)
        axes.fill_between(positions, low, high, color=line.get_color(), alpha=0.15, linewidth=0)
    return line


@rc_context(FIGURE_STYLE)
def plot_score_curves(series_list: Sequence[ScoreSeries], spread: Spread = "std") -> LabelledFigure:
    """Plots the LTM's score on each task through the sequence.

    Args:
        series_list: The lines to draw, all on the same tasks. A single series of games also gets
            reference lines for its teachers and the random policy.
        spread: The band around the mean of several seeds.

    Returns:
        A figure with a panel per task, as in thesis Figure 4.4. The tasks of a single
        classification run share one panel, as in Figure 3.8. Dashed lines are task boundaries.
    """
    all_results = [results for series in series_list for results in series.results]
    # The longest list of visits is that of sequential training, since joint training has one.
    longest_results = max(all_results, key=lambda results: len(results["visits"]))
    if len(all_results) == 1 and is_classification(longest_results):
        figure, legend_lines = _plot_overlaid_tasks(series_list[0])
    else:
        visit_count = len(longest_results["visits"])
        figure, legend_lines = _plot_task_panels(series_list, visit_count, spread)
    for axes in figure.axes:
        _draw_visit_axis(axes, longest_results)
    figure.supxlabel("Training task")
    add_legend(figure, legend_lines)
    return figure


@rc_context(FIGURE_STYLE)
def plot_teacher_curves(results: JsonDict, log: list[JsonDict]) -> LabelledFigure | None:
    """Plots the STM's score on its task during training, as in thesis Figures 5.5 and 5.6.

    Args:
        results: The results of a reinforcement-learning run.
        log: The records of its metrics.jsonl.

    Returns:
        A figure with a panel per task, in which the task's visits are concatenated. None if no
        teacher was evaluated before the end of its training.
    """
    curves_by_task: dict[str, list[list[tuple[int, float]]]] = {}
    final_points = zip(results["visit_teacher_steps"], results["visit_teacher_scores"], strict=True)
    for visit, final_point in enumerate(final_points):
        if final_point[0] is None:  # The teacher's file does not record its budget.
            continue
        task = results["visits"][visit]
        points = [
            (record["step"], record["metrics"][f"eval/{task}"])
            for record in _select_evaluations(log, "stm", task)
            if record["task"] == visit
        ]
        curves_by_task.setdefault(task, []).append([*points, final_point])
    if all(len(curve) == 1 for curves in curves_by_task.values() for curve in curves):
        return None
    figure, panels = _create_task_panels(list(curves_by_task), "Score")
    for axes, curves in zip(panels, curves_by_task.values(), strict=True):
        step_offsets = [0]
        for curve in curves:
            steps, scores = np.transpose(curve)
            axes.plot(step_offsets[-1] + steps, scores, "o-", color=_REFERENCE_COLOURS["teacher"])
            step_offsets.append(step_offsets[-1] + steps[-1])
        _draw_boundaries(axes, step_offsets[1:-1])
        axes.set_xlim(left=0)
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    figure.supxlabel("Agent steps on the task")
    return figure


@rc_context(FIGURE_STYLE)
def plot_mmd(analysis: JsonDict) -> LabelledFigure:
    """Plots the MMD after each visit with its standard deviation, as in thesis Figure 5.13."""
    figure = create_figure(2.5)
    axes = figure.subplots()
    visit_mmds = analysis["mmd"]
    positions = range(len(visit_mmds))
    for index, (source, label) in enumerate(MMD_SOURCE_LABELS.items()):
        if source in visit_mmds[0]:
            means = [mmd[source]["mean"] for mmd in visit_mmds]
            deviations = [mmd[source]["deviation"] for mmd in visit_mmds]
            style = get_series_style(index)
            axes.errorbar(positions, means, deviations, capsize=3, label=label, **style)
    labels = [
        figure.make_label(name, f"Task {analysis['tasks'].index(name) + 1}")
        for name in analysis["visits"]
    ]
    axes.set_xticks(positions, labels)
    axes.set(xlabel="Last trained task", ylabel="MMD", xlim=(-0.5, len(visit_mmds) - 0.5))
    figure.legend(loc="outside upper center", ncols=len(MMD_SOURCE_LABELS))
    return figure


def _plot_task_panels(
    series_list: Sequence[ScoreSeries], visit_count: int, spread: Spread
) -> tuple[LabelledFigure, dict[str, Line2D]]:
    """Returns a figure with a panel per task and a line per series, and its legend entries."""
    all_results = [results for series in series_list for results in series.results]
    as_percent = is_classification(all_results[0])
    tasks = get_common_names(all_results, "tasks")
    figure, panels = _create_task_panels(tasks, _ACCURACY_LABEL if as_percent else "Score")
    legend_lines = {}
    for task_index, axes in enumerate(panels):
        if as_percent and task_index > 0:
            axes.sharey(panels[0])  # Before plotting, or the limits would ignore this panel.
        for series_index, series in enumerate(series_list):
            positions, scores = _get_series_scores(series, task_index)
            if len(series.results[0]["visits"]) < visit_count:  # Joint training has one score.
                positions, scores = np.array([0, visit_count]), scores[:, [-1, -1]]
            label = make_series_label(figure, series.label, series_index)
            style = series.style or get_series_style(series_index)
            legend_lines[label] = draw_mean_curve(
                axes, positions, scores, spread, markevery=positions % 1 == 0, **style
            )
        if len(series_list) == 1 and not as_percent:
            legend_lines |= _draw_reference_lines(axes, all_results, task_index)
    return figure, legend_lines


def _plot_overlaid_tasks(series: ScoreSeries) -> tuple[LabelledFigure, dict[str, Line2D]]:
    """Returns a figure with a line per task, from its training onward, and its legend entries."""
    tasks, visits = series.results[0]["tasks"], series.results[0]["visits"]
    figure = create_figure(3)
    axes = figure.subplots(subplot_kw={"ylabel": _ACCURACY_LABEL, "ylim": (-3, 103)})
    legend_lines = {}
    for index, task in enumerate(tasks):
        positions, scores = _get_series_scores(series, index)
        is_trained = positions > (visits.index(task) if task in visits else 0)
        positions, scores = positions[is_trained], scores[0, is_trained]
        (line,) = axes.plot(
            positions, scores, markevery=positions % 1 == 0, **get_series_style(index)
        )
        if len(tasks) <= _MAX_LEGEND_TASKS:
            legend_lines[_make_task_label(figure, task, index)] = line
    return figure, legend_lines


def _select_evaluations(log: list[JsonDict], phase: str, task: str) -> list[JsonDict]:
    """Returns the records of `phase` that have a score on `task`."""
    return [
        record for record in log if record["phase"] == phase and f"eval/{task}" in record["metrics"]
    ]


def _get_run_scores(results: JsonDict, log: list[JsonDict], task_index: int) -> dict[float, float]:
    """Returns the LTM's scores on a task by position. Visit i spans the positions i to i + 1."""
    task = results["tasks"][task_index]
    scores: dict[float, float] = {}
    if task_index < len(results["untrained_scores"]):
        scores[0] = results["untrained_scores"][task_index]
    for record in _select_evaluations(log, "ltm", task):
        if record["task"] < len(results["visits"]):  # The log also has any appended visits.
            position = record["task"] + record["step"] / record["steps"]
            scores[position] = record["metrics"][f"eval/{task}"]
    for visit, visit_scores in enumerate(results["scores"]):
        scores[visit + 1] = visit_scores[task_index]
    return scores


def _get_series_scores(series: ScoreSeries, task_index: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the [P] positions that all S seeds have, and the [S, P] scores in display units."""
    seed_scores = [
        _get_run_scores(results, log, task_index)
        for results, log in zip(series.results, series.logs, strict=True)
    ]
    positions = sorted(set.intersection(*map(set, seed_scores)))
    rows = [[scores[position] for position in positions] for scores in seed_scores]
    scale = 100 if is_classification(series.results[0]) else 1
    return np.array(positions), scale * np.array(rows, float)


def _make_task_label(figure: LabelledFigure, task: str, index: int) -> str:
    label = figure.make_label(task, f"Task {index + 1}")
    return f"{index + 1}. {task}" if label == task else label


def _create_task_panels(tasks: list[str], y_label: str) -> tuple[LabelledFigure, list[Axes]]:
    """Returns a figure with a numbered panel per task."""
    panels_per_row = min(len(tasks), 3 if len(tasks) in (3, 5, 6, 9) else 4)
    row_count = math.ceil(len(tasks) / panels_per_row)
    figure = create_figure(0.75 + 1.65 * row_count)
    for index, task in enumerate(tasks):
        axes = figure.add_subplot(row_count, panels_per_row, index + 1)
        title = _make_task_label(figure, task, index)
        axes.set_title(textwrap.fill(title, 90 // panels_per_row), loc="left")
        if index % panels_per_row == 0:
            axes.set_ylabel(y_label)
    return figure, figure.axes


def _draw_reference_lines(
    axes: Axes, run_results: list[JsonDict], task_index: int
) -> dict[str, Line2D]:
    """Draws the mean teacher and random scores, which exist once the task has been visited."""
    lines = {}
    for policy, colour in _REFERENCE_COLOURS.items():
        if task_index < len(run_results[0][f"{policy}_scores"]):
            scores = [results[f"{policy}_scores"][task_index] for results in run_results]
            lines[policy] = axes.axhline(float(np.mean(scores)), color=colour, linestyle=":")
    return lines


def _draw_boundaries(axes: Axes, positions: Sequence[float]) -> None:
    transform = axes.get_xaxis_transform()
    axes.vlines(positions, 0, 1, "0.75", "dashed", transform=transform, linewidth=0.6, zorder=0)


def _draw_visit_axis(axes: Axes, results: JsonDict) -> None:
    """Labels each visit with the number of its task, or with its name if it is joint."""
    tasks, visits = results["tasks"], results["visits"]
    labels = [str(tasks.index(visit) + 1) if visit in tasks else visit for visit in visits]
    stride = math.ceil(len(visits) / _MAX_VISIT_TICKS)
    _draw_boundaries(axes, range(1, len(visits)))
    axes.set_xticks(np.arange(0, len(visits), stride) + 0.5, labels[::stride])
    axes.tick_params(axis="x", length=0)
    axes.set_xlim(-0.04 * len(visits), 1.04 * len(visits))
