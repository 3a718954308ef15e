"""Figures whose names are in scripts that Matplotlib's default font lacks."""

import numpy as np
import pytest

from repr_jax.reporting.figures import plot_class_grid, plot_densities, render_png
from repr_jax.reporting.labels import read_label_key
from repr_jax.reporting.score_figures import ScoreSeries, plot_mmd, plot_score_curves
from repr_jax.utils.files import sanitize_filename, write_atomically

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ["тест", "数字", "ひらがな", "हिन्दी"]


def make_expected_key(noun):
    return [[f"{noun} {number}", name] for number, name in enumerate(NAMES[1:], start=2)]


def test_class_grid():
    png = plot_class_grid([(name, np.zeros((1, 2, 2, 1), np.uint8)) for name in NAMES])
    assert read_label_key(png)[1:] == make_expected_key("Class")


def test_densities():
    png = plot_densities(NAMES, {"pseudo-rows": np.zeros((3, 4))})
    assert read_label_key(png)[1:] == make_expected_key("Column")


def test_score_curves_and_series_labels():
    results = {
        "domain": "tables",
        "tasks": NAMES,
        "visits": NAMES,
        "scores": np.eye(4).tolist(),
        "untrained_scores": [0] * 4,
    }
    series = ScoreSeries("条件", [results], [[]])
    assert read_label_key(render_png(plot_score_curves([series])))[1:] == make_expected_key("Task")
    figure = plot_score_curves([series._replace(label="std"), series])
    assert [axes.get_title("left") for axes in figure.axes[:2]] == ["1. тест", "Task 2"]
    assert read_label_key(render_png(figure))[-1] == ["Method 2", "条件"]


def test_mmd():
    mmd = [{"real": {"mean": 0, "deviation": 1}}] * 5
    figure = plot_mmd({"tasks": NAMES, "visits": [*NAMES, NAMES[1]], "mmd": mmd})
    assert read_label_key(render_png(figure))[1:] == make_expected_key("Task")


def test_long_multibyte_name_is_valid_filename(tmp_path):
    filenames = {sanitize_filename("数" * 95 + suffix) for suffix in "ab"}
    for filename in filenames:
        write_atomically(tmp_path / f"{filename}.tex", b"")
    assert len(list(tmp_path.iterdir())) == 2
