"""The figures of study 3."""

import numpy as np
from matplotlib import rc_context
from matplotlib.patches import Circle

from repr_jax.reporting.figures import COLOURS, FIGURE_STYLE, create_figure, render_png
from repr_jax.studies.consolidation_models import TASKS, Source
from repr_jax.utils.types import JsonDict

_TRUE_REGION_COLOUR = "0.88"
_LABELLER_OFFSETS = {"true": -0.15, "network": 0.15}


@rc_context(FIGURE_STYLE)
def plot_examples(examples: dict[Source, tuple[np.ndarray, np.ndarray]]) -> bytes:
    """Plots examples over the shaded region where their task is true, as in Figure 4.

    Args:
        examples: [N, 2] inputs and their [N] boolean labels, by source. Each source is a panel.

    Returns:
        A PNG.
    """
    figure = create_figure(2.4)
    panels = figure.subplots(1, len(examples), sharey=True)
    for axes, (source, (inputs, labels)) in zip(panels, examples.items(), strict=True):
        task = TASKS[source.task]
        centre, (inner_radius, outer_radius) = (task.centre, task.centre), task.ring_radii
        axes.add_patch(Circle(centre, outer_radius, color=_TRUE_REGION_COLOUR))
        axes.add_patch(Circle(centre, inner_radius, color="white"))
        axes.add_patch(Circle(centre, task.disc_radius, color=_TRUE_REGION_COLOUR))
        axes.scatter(*inputs[labels].T, s=9, color=COLOURS[1], label="true")
        axes.scatter(*inputs[~labels].T, s=9, color=COLOURS[0], marker="x", lw=0.8, label="false")
        title = f"Task {source.task}" if source.kind == "actual" else source.name
        axes.set(title=title, xlim=(0, 1), ylim=(0, 1), aspect="equal", xlabel="x1")
    panels[0].set_ylabel("x2")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return render_png(figure)


@rc_context(FIGURE_STYLE)
def plot_accuracies(model_records: list[JsonDict]) -> bytes:
    """Plots the mean and standard deviation over runs of each test accuracy, as in Figure 5.

    Args:
        model_records: From `compare_models`.

    Returns:
        A PNG.
    """
    figure = create_figure(2.9)
    panels = figure.subplots(1, len(TASKS), sharex=True)
    for axes, task in zip(panels, TASKS, strict=True):
        task_records = [record for record in model_records if record["task"] == task]
        names = list(dict.fromkeys(record["model"] for record in task_records))
        for labeller, offset in _LABELLER_OFFSETS.items():
            records = [record for record in task_records if record["labels"] == labeller]
            percentages = 100 * np.array([record["accuracies"] for record in records])
            means, stds = percentages.mean(axis=1), percentages.std(axis=1, ddof=1)
            positions = [names.index(record["model"]) + offset for record in records]
            axes.errorbar(means, positions, xerr=stds, fmt="o", label=f"{labeller} labels")
        axes.set_yticks(range(len(names)), names)
        axes.set(title=f"Task {task}", xlabel="Test accuracy (%)", ylim=(len(names) - 0.5, -0.5))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
    return render_png(figure)
