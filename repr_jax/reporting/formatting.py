"""The `Table` type, and the text of the scores and names in tables and figures."""

import math
from collections.abc import Sequence

from repr_jax.metrics.transfer import ACCURACY_METRIC_NAMES
from repr_jax.utils.types import JsonDict

type Table = list[list[str]]
"""Rows of text cells. The first row is the header, and the first column has the row labels."""

UNDEFINED_TEXT = "n/a"
_METRIC_LABELS = {"task_il_accuracy": "Task-IL accuracy"}


class BoldCell(str):
    """A cell that is rendered in bold. Style is a type, so that no text is parsed as markup."""


class BlockStartCell(str):
    """The first cell of a row that is rendered with a horizontal rule above it."""


def is_classification(results: JsonDict) -> bool:
    """Returns whether a run's scores are accuracies, which are displayed as percentages."""
    return results["domain"] != "games"


def format_score(
    value: float | None, as_percent: bool, signed: bool = False, precision_of: float | None = None
) -> str:
    """Formats a score or a metric.

    Args:
        value: The value. None and NaN give `UNDEFINED_TEXT`.
        as_percent: Whether to multiply by 100 and show one decimal, without a percent sign.
            Otherwise there are two decimals below 10, one below 1,000 and none from there.
        signed: Whether a non-negative value has a plus sign.
        precision_of: The number whose magnitude sets the decimals, if it is not `value`. A standard
            deviation has those of its mean.

    Returns:
        The text of the value.
    """
    if value is None or math.isnan(value):
        return UNDEFINED_TEXT
    sign = "+" if signed else ""
    if as_percent:
        return f"{100 * value:{sign}z.1f}"
    magnitude = abs(value if precision_of is None else precision_of)
    if magnitude < 10:
        return f"{value:{sign}z.2f}"
    return f"{value:{sign},.1f}" if magnitude < 1000 else f"{value:{sign},.0f}"


def format_seconds(seconds: float) -> str:
    """Formats a duration, with one decimal if it is below 10."""
    return f"{seconds:.1f}" if seconds < 10 else f"{seconds:,.0f}"


def remove_undefined_columns(table: Table) -> Table:
    """Returns `table` without the columns that have no value in any row."""
    columns = [
        column for column in zip(*table, strict=True) if set(column[1:]) - {UNDEFINED_TEXT, ""}
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def format_key(key: str) -> str:
    """Replaces the underscores in a key of results.json with spaces."""
    return key.replace("_", " ")


def format_metric_name(name: str, as_accuracy: bool) -> str:
    """Returns the label of a metric in results.json. `as_accuracy` is true for classification."""
    if name == "final_mean" and as_accuracy:
        name = "average_accuracy"
    return _METRIC_LABELS.get(name, format_key(name).capitalize())


def select_accuracy_metrics(run_results: Sequence[JsonDict]) -> list[str]:
    """Returns the accuracy metrics to display, which are none for games.

    `last_accuracy` is omitted if it equals `average_accuracy`, as it does for equal class counts.
    """
    if not is_classification(run_results[0]):
        return []
    is_unequal = any(len(set(map(len, results["classes"]))) > 1 for results in run_results)
    return [name for name in ACCURACY_METRIC_NAMES if is_unequal or name != "last_accuracy"]


def get_common_names(run_results: Sequence[JsonDict], key: str) -> list[str]:
    """Returns task or visit names that apply to all of the runs.

    Args:
        run_results: The results of each run.
        key: "tasks" or "visits".

    Returns:
        The name at each index, or "task N" where the runs differ, as they do when the seed
        shuffles the classes.
    """
    names_by_index = zip(*(results[key] for results in run_results), strict=True)
    return [
        names[0] if len(set(names)) == 1 else f"task {number}"
        for number, names in enumerate(names_by_index, start=1)
    ]
