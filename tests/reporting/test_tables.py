import subprocess
import sys

import pytest

from repr_jax.metrics.transfer import ACCURACY_METRIC_NAMES, METRIC_NAMES
from repr_jax.reporting.formatting import format_score
from repr_jax.reporting.tables import format_summary_lines, format_text_table, make_score_table


def test_text_table_alignment():
    table = [["run", "state", "n"], ["a", "ok", "100"], ["long", "", ""]]
    assert format_text_table(table) == "run   state    n\na        ok  100\nlong"
    assert format_text_table(table, 2) == "run   state    n\na     ok     100\nlong"


def test_text_table_preserves_cells(monkeypatch):
    for name, value in {"COLUMNS": "20", "FORCE_COLOR": "1", "TERM": "dumb"}.items():
        monkeypatch.setenv(name, value)
    cell = "[bold]a[/] [/x] :smile: " + "word " * 100 + "end"
    assert format_text_table([[cell, "1"]]) == f"{cell}  1"
    assert format_text_table([["a\tb\nc", "1"]]) == "a       b c  1"


@pytest.mark.parametrize(
    ("value", "as_percent", "expected"),
    [
        (0.9876, True, "98.8"),
        (-0.001, False, "0.00"),
        (-12.34, False, "-12.3"),
        (12345.6, False, "12,346"),
        (None, True, "n/a"),
        (float("nan"), False, "n/a"),
    ],
)
def test_format_score(value, as_percent, expected):
    assert format_score(value, as_percent) == expected


def test_score_table_of_unfinished_run():
    results = {
        "domain": "games",
        "tasks": ["a", "b"],
        "visits": ["a", "b"],
        "scores": [[4, 1]],
        "teacher_scores": [5],
        "random_scores": [0],
    }
    assert make_score_table([results]) == [
        ["Score", "a", "b"],
        ["after a", "4.00", "1.00"],
        ["teacher", "5.00", ""],
        ["random", "0.00", ""],
    ]


def test_summary_omits_undefined_metrics():
    results = {"kind": "sequence", "domain": "tables", "notes": [], **dict.fromkeys(METRIC_NAMES)}
    results |= dict.fromkeys(ACCURACY_METRIC_NAMES) | {"classes": ["ab"], "final_mean": 0.5}
    results |= {"average_accuracy": 0.5, "last_accuracy": 0.5}
    assert format_summary_lines(results) == ["Average accuracy 50.0%"]
    assert format_summary_lines(results | {"domain": "games"}) == ["Final mean 0.50"]


def test_score_table_averages_seeds():
    run_results = [
        {"domain": "images", "tasks": ["a", "b"], "visits": ["a", "b"], "scores": [[0.2, None]]},
        {"domain": "images", "tasks": ["a", "c"], "visits": ["a", "c"], "scores": [[0.4, 0.5]]},
    ]
    assert make_score_table(run_results) == [
        ["Accuracy (%)", "a", "task 2"],
        ["after a", "30.0", "n/a"],
    ]


@pytest.mark.slow
def test_import_is_lightweight():
    code = "import sys, repr_jax.reporting.tables, repr_jax.workdir.status; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"jax", "matplotlib", "scipy"} & set(modules)
