"""Fits the encoding one task at a time, so that no task's inputs depend on a later task."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from repr_jax.data.near_duplicates import select_distinct_items
from repr_jax.datasets.tables.columns import (
    MIN_ROW_COUNT,
    Column,
    fit_numeric_column,
    trim_extremes,
)
from repr_jax.datasets.tables.encoding import SPARE_COLUMN, Encoding, TaskFormat
from repr_jax.utils.errors import UserError

OTHER_CATEGORY = "(other)"
_RANGE_STEP = 8  # Ranges of encoded values are rounded outwards to multiples of this.


class TaskRows(NamedTuple):
    """One task's inputs.

    Attributes:
        all: The rows of every split.
        training: The training rows.
        distinct: One training row per group of near-duplicates.
    """

    all: pd.DataFrame
    training: pd.DataFrame
    distinct: pd.DataFrame

    @classmethod
    def create(cls, rows: pd.DataFrame, training_indices: np.ndarray) -> "TaskRows":
        """Selects the training rows by their index labels, and groups them as a generator's are."""
        training = rows.loc[training_indices]
        distinct = training.drop_duplicates()
        # Without a provisional scale, the dense end of a skewed column would be one group.
        scaled = distinct.copy()
        for name, values in distinct.select_dtypes(float).items():
            scaled[name] = fit_numeric_column(name, values.to_numpy()).encode_values(values)
        items = pd.get_dummies(scaled).to_numpy(np.float32)[:, None, None]
        return cls(rows, training, distinct.iloc[select_distinct_items(items)])


def fit_numeric_columns(rows: TaskRows) -> list[Column]:
    """Fits a scale to each numeric column of the first task."""
    numbers = rows.distinct.select_dtypes(float)
    return [fit_numeric_column(name, values.to_numpy()) for name, values in numbers.items()]


def create_encoding(
    numeric_columns: list[Column], rows: TaskRows, decimal: str, source: str, spare_count: int
) -> Encoding:
    """Makes the first task's encoding.

    Args:
        numeric_columns: The scale of each numeric column.
        rows: The task's rows.
        decimal: The file's decimal mark.
        source: Names the task in error messages.
        spare_count: The number of inputs to reserve for later categories, if any column is text.

    Returns:
        An encoding whose inputs are in the order of the table's columns.

    Raises:
        UserError: If most values of a text column are rare.
    """
    categories, substitutes = _fit_categories(Encoding(numeric_columns, []), rows, source)
    columns = sorted(numeric_columns + categories, key=lambda c: rows.all.columns.get_loc(c.name))
    columns += [SPARE_COLUMN] * spare_count if categories else []
    ranges = [_fit_range(column, rows.distinct, ()) for column in columns]
    return Encoding(columns, [TaskFormat(decimal, substitutes, ranges)])


def extend_encoding(encoding: Encoding, rows: TaskRows, decimal: str, source: str) -> Encoding:
    """Assigns spare inputs to a later task's new categories. See `create_encoding`.

    Raises:
        UserError: If there are too few spare inputs, a category has another spelling, or most
            values of a text column are rare.
    """
    categories, substitutes = _fit_categories(encoding, rows, source)
    used_columns = [column for column in encoding.columns if column.name]
    spare_count = len(encoding.columns) - len(used_columns)
    if len(categories) > spare_count:
        required_count = len(categories) + sum(column.first_task > 0 for column in used_columns)
        raise UserError(
            f"{source} has {len(categories)} new categories, such as"
            f" {categories[0].display_name!r}, and the network has {spare_count} spare inputs."
            f" Start a new run with data.spare_categories={required_count} or more."
        )
    if encoding.is_frozen:
        return encoding
    columns = used_columns + categories + [SPARE_COLUMN] * (spare_count - len(categories))
    previous = encoding.last_format
    ranges = [
        _fit_range(column, rows.distinct, previous_range)
        for column, previous_range in zip(columns, previous.ranges, strict=True)
    ]
    task_format = TaskFormat(decimal, previous.rare_substitutes | substitutes, ranges)
    return Encoding(columns, [*encoding.task_formats, task_format])


def _fit_range(column: Column, rows: pd.DataFrame, previous_range: Sequence[int]) -> list[int]:
    """Returns the range of an input's encoded values in `rows` and in the earlier tasks."""
    if column.category is not None:
        return [0, 255 if column.name else 1]  # A spare input is always zero.
    encoded = column.encode_values(trim_extremes(rows[column.name].to_numpy()))
    low, high = previous_range or map(int, column.encoded_knots[[0, -1]])
    if encoded[0] < low:
        low = _RANGE_STEP * math.floor(encoded[0] / _RANGE_STEP)
    if encoded[-1] > high:
        high = _RANGE_STEP * math.ceil(encoded[-1] / _RANGE_STEP)
    return [low, high]


def _fit_categories(
    encoding: Encoding, rows: TaskRows, source: str
) -> tuple[list[Column], dict[str, str]]:
    """Returns the inputs of the categories that `encoding` lacks, and the rare substitutes."""
    training_rows, distinct_rows = rows.training, rows.distinct
    columns, substitutes = [], {}
    for name in rows.all.select_dtypes(exclude=float):
        unknown_values = encoding.find_unknown_values(name, rows.all[name], source)
        min_count = _get_min_distinct_count(distinct_rows.drop(columns=name))
        distinct_counts = distinct_rows[name].value_counts().reindex(unknown_values, fill_value=0)
        row_counts = training_rows[name].value_counts().reindex(unknown_values, fill_value=0)
        is_rare = (distinct_counts < min_count) | (row_counts < MIN_ROW_COUNT)
        categories = list(is_rare.index[~is_rare])
        if row_counts[is_rare].sum() > len(training_rows) / 2:
            raise UserError(
                f"{source}: most values of {name!r} are in fewer than {MIN_ROW_COUNT} distinct"
                " training rows, too few to store as categories. Merge them into larger"
                " categories, or exclude the column with data.ignore."
            )
        if is_rare.any():
            has_other = OTHER_CATEGORY in [*encoding.get_categories(name), *categories]
            # A generator would disclose the rows of an input that only a few of them activate.
            if not has_other and distinct_counts[is_rare].sum() >= MIN_ROW_COUNT:
                has_other = not encoding.is_frozen
                categories += [OTHER_CATEGORY] * has_other
            common_values = training_rows[name][~training_rows[name].isin(is_rare.index[is_rare])]
            substitutes[name] = OTHER_CATEGORY if has_other else common_values.mode()[0]
        task = len(encoding.task_formats)
        columns += [Column(name, category=category, first_task=task) for category in categories]
    return columns, substitutes


def _get_min_distinct_count(other_columns: pd.DataFrame) -> int:
    """Returns `MIN_ROW_COUNT`, or half the combinations of `other_columns` if that is lower.

    In a table of a few discrete columns every row recurs, and no category has many distinct rows.
    """
    combination_count = len(other_columns.drop_duplicates()) if other_columns.shape[1] else 1
    return min(MIN_ROW_COUNT, math.ceil(combination_count / 2))
