"""The style and rendering of every figure, and the figures of real and generated samples."""

import io
import math
import textwrap
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from matplotlib import rc_context, rcsetup
from matplotlib.lines import Line2D
from scipy import stats

from repr_jax.data.specs import Spec
from repr_jax.reporting.labels import LabelledFigure

# Okabe and Ito's colour-blind-safe palette, then four colours of Paul Tol's muted one.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"),
    *("#882255", "#332288", "#999933", "#117733"),
)
# Decorate each function that draws with `@rc_context(FIGURE_STYLE)`.
FIGURE_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "figure.labelsize": 8,
    "axes.titlesize": 8,
    "axes.prop_cycle": rcsetup.cycler(color=COLOURS),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 3,
    "pdf.fonttype": 42,  # Publishers reject Type 3 fonts.
    "text.parse_math": False,  # Task and class names may contain dollar signs.
    "text.usetex": False,  # A user's matplotlibrc must not send them to LaTeX either.
    "axes.formatter.use_mathtext": False,
}

_MARKERS = "osD^vP*X<>p"  # They distinguish the series in greyscale print.
_WIDTH_INCHES = 6.75  # The text width of a two-column paper.
_DOTS_PER_INCH = 160
_LEGEND_ROW_INCHES = 0.25  # Every figure with a legend has room for one row.
_MAX_DENSITY_PANELS = 12
_DENSITY_BANDWIDTH = 0.015  # The same for every sample, so that all are equally smoothed.
_MAX_CLASSES = 100
_CLASSES_PER_ROW = 10
_IMAGES_PER_CLASS = 4


def create_figure(height_inches: float) -> LabelledFigure:
    """Creates an empty figure of the standard width."""
    return LabelledFigure(_WIDTH_INCHES, height_inches)


def get_series_style(index: int) -> dict[str, Any]:
    """Returns the `color` and `marker` of the series at `index`."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def make_series_label(figure: LabelledFigure, name: str, index: int) -> str:
    """Returns `name`, or a placeholder for the series at `index` if the fonts cannot draw it."""
    return figure.make_label(name, f"Method {index + 1}")


def add_legend(figure: LabelledFigure, lines_by_label: Mapping[str, Line2D]) -> None:
    """Adds a legend above the panels, and increases the figure's height by its extra rows."""
    if not lines_by_label:
        return
    labels = [textwrap.fill(label, 40) for label in lines_by_label]
    max_width = max(len(line) for label in labels for line in label.split("\n"))
    row_count = math.ceil(len(labels) / (108 // (max_width + 9)))
    column_count = math.ceil(len(labels) / row_count)
    legend = figure.legend(
        lines_by_label.values(), labels, loc="outside upper center", ncols=column_count
    )
    extra_inches = legend.get_window_extent().height / figure.dpi - _LEGEND_ROW_INCHES
    figure.set_figheight(figure.get_figheight() + max(extra_inches, 0))


@rc_context(FIGURE_STYLE)
def render_figure(figure: LabelledFigure, file_format: Literal["png", "pdf"]) -> bytes:
    """Returns the content of an image file of `figure`."""
    output = io.BytesIO()
    metadata = figure.png_metadata if file_format == "png" else None
    figure.savefig(output, format=file_format, dpi=_DOTS_PER_INCH, metadata=metadata)
    return output.getvalue()


def render_png(figure: LabelledFigure) -> bytes:
    """Returns `figure` as a PNG."""
    return render_figure(figure, "png")


@rc_context(FIGURE_STYLE)
def plot_class_grid(class_images: list[tuple[str, np.ndarray]]) -> bytes:
    """Plots a column of four images per class, as in thesis Figures 3.4 and 3.6.

    Args:
        class_images: Each class's name and [N, H, W, C] uint8 images. Only the first 100 classes
            are plotted, and a column with too few images is padded with black.

    Returns:
        A PNG.
    """
    class_images = class_images[:_MAX_CLASSES]
    row_count = math.ceil(len(class_images) / _CLASSES_PER_ROW)
    figure = create_figure(row_count * (0.63 * _IMAGES_PER_CLASS + 0.3))
    for index, (name, images) in enumerate(class_images):
        column = np.zeros((_IMAGES_PER_CLASS, *images.shape[1:]), np.uint8)
        column[: len(images)] = images[:_IMAGES_PER_CLASS]
        axes = figure.add_subplot(row_count, _CLASSES_PER_ROW, index + 1)
        axes.imshow(np.concatenate(column), cmap="grey", vmin=0, vmax=255, interpolation="nearest")
        label = figure.make_label(name, f"Class {index + 1}")
        axes.set_title(textwrap.fill(label, 12), fontsize=7)
        axes.set_axis_off()
    return render_png(figure)


@rc_context(FIGURE_STYLE)
def plot_densities(column_names: list[str], samples: dict[str, np.ndarray]) -> bytes:
    """Plots a kernel density estimate per column, as in Silver and Mahfuz's Figures 1 to 3.

    Args:
        column_names: The names of the D columns. Only the first 12 are plotted.
        samples: [N, D] rows with values in [0, 1], by legend label.

    Returns:
        A PNG.
    """
    column_names = column_names[:_MAX_DENSITY_PANELS]
    grid = np.linspace(0, 1, 201)
    panels_per_row = min(len(column_names), 4)
    row_count = math.ceil(len(column_names) / panels_per_row)
    figure = create_figure(0.35 + 1.75 * row_count)
    for column, name in enumerate(column_names):
        axes = figure.add_subplot(row_count, panels_per_row, column + 1)
        for (label, rows), colour in zip(samples.items(), COLOURS, strict=False):
            if len(rows):
                kernels = stats.norm.pdf(grid[:, None], rows[:, column], _DENSITY_BANDWIDTH)
                axes.plot(grid, kernels.mean(axis=1), color=colour, label=label)
        x_label = figure.make_label(name, f"Column {column + 1}")
        axes.set(xlabel=textwrap.fill(x_label, 24, max_lines=2), xlim=(0, 1), ylim=(0, None))
        if column % panels_per_row == 0:
            axes.set_ylabel("Density")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(samples))
    return render_png(figure)


@rc_context(FIGURE_STYLE)
def plot_item_rows(samples: dict[str, np.ndarray], spec: Spec) -> bytes:
    """Plots a row of images per sample.

    Args:
        samples: [N, H, W, C] items by row label, with the same N in every row.
        spec: Converts an item to RGB.

    Returns:
        A PNG.
    """
    item_count = len(next(iter(samples.values())))
    figure = create_figure(len(samples) * _WIDTH_INCHES / (item_count + 0.1))
    axes_grid = figure.subplots(len(samples), item_count, squeeze=False)
    for row_axes, (label, items) in zip(axes_grid, samples.items(), strict=True):
        row_axes[0].set_ylabel(label)
        for axes, item in zip(row_axes, items, strict=True):
            axes.imshow(spec.to_rgb(item), interpolation="nearest")
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set_visible(True)
    return render_png(figure)
