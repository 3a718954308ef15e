"""Rejects columns that parse, but that a network would misread."""

import re

import numpy as np
import pandas as pd

from repr_jax.datasets.tables.columns import FITTED_HIGH, FITTED_LOW, trim_extremes
from repr_jax.datasets.tables.encoding import Encoding
from repr_jax.utils.errors import UserError

_NUMBER_WITH_SYMBOL = r"[$€£¥]?-?[\d.,]+ ?[%€]?"
_QUANTITY = (
    r"^(?P<currency>[$€£¥]|USD|EUR|GBP|CHF)?\s*(?P<number>[+-]?[\d.,]*\d)\s*"
    r"(?!(?:st|nd|rd|th)$)(?P<unit>[^\d\s+-]\D*[23]?)?$"
)
_MAX_LEVEL_COUNT = 6  # So few quantities, such as "3G", "4G" and "5G", are categories.
_IDENTIFIER_NAME = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")
_MIN_IDENTIFIER_COUNT = 20  # Fewer integers may be distinct and sorted by chance.
_MIN_ENCODED_SPAN = 0.01 * (FITTED_HIGH - FITTED_LOW)
_MAX_ENCODED_MEDIAN = 20 * 255


def check_input_columns(inputs: pd.DataFrame, source: str, allow_identifiers: bool) -> None:
    """Checks that no column holds quantities with units, or row identifiers.

    Args:
        inputs: A table's inputs, in the file's row order.
        source: Names the table in error messages.
        allow_identifiers: Whether to accept identifiers, because the user selected the columns.

    Raises:
        UserError: If a column does.
    """
    distinct_rows = inputs.drop_duplicates()
    for name, values in distinct_rows.items():
        if values.dtype != float:
            if _has_units(values.drop_duplicates()):
                raise UserError(
                    f"{source}: {name!r} has text such as {values.iloc[0]!r}, which looks like a"
                    " number with a unit. Convert it to plain numbers, or exclude it with"
                    " data.ignore."
                )
        elif not allow_identifiers and _is_identifier(name, values):
            raise UserError(
                f"{source}: {name!r} looks like a row identifier, from which a network would learn"
                " the order of the rows. Exclude it with data.ignore or, if it is a measurement,"
                " list it with the other inputs in data.columns."
            )


def strip_zero_fraction(label: str) -> str:
    """Converts "1.0" to "1", and leaves "1.10" unchanged."""
    return re.sub(r"^([+-]?\d+)[.,]0+$", r"\1", label)


def check_label_spellings(labels: np.ndarray, source: str) -> None:
    """Raises `UserError` if the table `source` spells one integer label in two ways."""
    first_spellings: dict[str, str] = {}
    for label in np.unique(labels).tolist():
        first_spelling = first_spellings.setdefault(strip_zero_fraction(label), label)
        if first_spelling != label:
            raise UserError(
                f"{source} has the labels {first_spelling!r} and {label!r}, which may be one class."
                " Use one spelling, or distinct names."
            )


def check_column_types(inputs: pd.DataFrame, encoding: Encoding, source: str) -> None:
    """Raises `UserError` unless the table `source` has the columns of `encoding`."""
    expected_types = encoding.column_types
    types = {name: "numeric" if inputs[name].dtype == float else "text" for name in inputs}
    for name in expected_types if encoding.is_frozen else expected_types | types:
        expected_type, actual_type = expected_types.get(name, "absent"), types.get(name, "absent")
        if actual_type != expected_type:
            raise UserError(
                f"The tasks need the same inputs, but {name!r} is {expected_type} in the first task"
                f" and {actual_type} in {source}. Select the inputs with data.columns."
            )


def check_numeric_ranges(rows: pd.DataFrame, encoding: Encoding, source: str) -> None:
    """Raises `UserError` if the first task's scales cannot resolve the `rows` of task `source`."""
    for column in (column for column in encoding.columns if column.category is None):
        values = trim_extremes(rows[column.name].to_numpy())
        encoded = column.encode_values(values)
        is_collapsed = np.ptp(values) > 0 and np.ptp(encoded) < _MIN_ENCODED_SPAN
        if is_collapsed or abs(np.median(encoded)) > _MAX_ENCODED_MEDIAN:
            raise UserError(
                f"The first task's scale cannot resolve {column.name!r} in {source}: its range is"
                " too narrow or too distant. Convert it to the first task's units, or exclude it"
                " with data.ignore."
            )


def _has_units(distinct_values: pd.Series) -> bool:
    """Codes such as "1A" and "2B" differ from quantities by having few numbers per suffix."""
    if distinct_values.str.fullmatch(_NUMBER_WITH_SYMBOL).mean() > 0.5:
        return True
    parts = distinct_values.astype(object).str.extract(_QUANTITY).dropna(subset="number")
    unit_count = len(parts[["currency", "unit"]].drop_duplicates())
    max_code_count = max(2 * unit_count, _MAX_LEVEL_COUNT)
    return len(parts) > len(distinct_values) / 2 and parts["number"].nunique() > max_code_count


def _is_identifier(name: str, values: pd.Series) -> bool:
    if values.nunique() < _MIN_IDENTIFIER_COUNT or (values % 1).any():
        return False
    is_sorted = values.is_monotonic_increasing or values.is_monotonic_decreasing
    is_dense = values.max() - values.min() < 2 * len(values)
    return bool(_IDENTIFIER_NAME.search(name) or (values.is_unique and (is_sorted or is_dense)))
