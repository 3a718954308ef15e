"""The data in the figures that compare rows."""

import numpy as np
import pytest
from fake_runs import read_rows, write_run

from repr_jax.reporting.comparison_figures import plot_incremental_accuracy, plot_memory_scores

pytestmark = pytest.mark.filterwarnings("error")


def write_capacity_grid(directory):
    write_run(directory / "std", 0.1)
    write_run(directory / "joint", 0.9, condition="joint")
    for capacity, retention in ((100, 0.7), (20, 0.5)):
        write_run(
            directory / str(capacity),
            retention,
            condition="reh-limit",
            memory_bytes=10 * capacity,
            memory={"capacity": capacity},
        )


def test_memory_figure_has_zero_panel_and_line_per_method(tmp_path):
    write_capacity_grid(tmp_path)
    figure = plot_memory_scores(*read_rows(tmp_path, names={"std": "_std"}), "std")
    zero_axes, log_axes = figure.axes
    assert zero_axes.lines[0].get_ydata() == pytest.approx([50])
    assert log_axes.get_xscale() == "log" and log_axes.get_xlim() == (100, 10_000)
    grid_line, joint_line = log_axes.lines
    np.testing.assert_allclose(grid_line.get_xydata(), [[200, 70], [1000, 80]])
    assert joint_line.get_ydata() == pytest.approx([90, 90])
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    assert labels == ["_std", "Limited rehearsal", "Joint training"]


def test_memory_figure_needs_a_memory(tmp_path):
    write_run(tmp_path, 0.1)
    assert plot_memory_scores(*read_rows(tmp_path), "std") is None


def test_incremental_curve_is_over_seen_classes(tmp_path):
    for seed, retention in enumerate((0.3, 0.5, 0.7)):
        write_run(tmp_path / str(seed), retention, classes=("uvwxyz", "xy"), seed=seed)
    (axes,) = plot_incremental_accuracy(*read_rows(tmp_path), "std").axes
    np.testing.assert_allclose(axes.lines[0].get_xydata(), [[6, 90], [8, 60]])
    band = axes.collections[0].get_paths()[0].vertices
    assert sorted(set(band[band[:, 0] == 8, 1].round())) == [45, 75]


def test_incremental_figure_has_panel_per_capacity(tmp_path):
    write_capacity_grid(tmp_path)
    figure = plot_incremental_accuracy(*read_rows(tmp_path), "std")
    final_scores = {
        axes.get_title(): [round(line.get_ydata()[-1]) for line in axes.lines]
        for axes in figure.axes
    }
    assert final_scores == {"Buffer 20": [50, 70, 90], "Buffer 100": [50, 80, 90]}
