"""Parses numbers with either decimal mark and optional thousands separators."""

import re

import numpy as np
import pandas as pd

from repr_jax.utils.errors import UserError

_THOUSANDS_SEPARATORS = "[ '\u2019\u00a0\u202f]"  # Besides "." or ",".


def parse_numbers(
    cells: pd.DataFrame, decimal: str, separator: str, source: str, default_decimal: str = "auto"
) -> tuple[pd.DataFrame, str]:
    """Parses every cell as a number.

    Args:
        cells: Strings.
        decimal: The decimal mark: ".", ",", or "auto" for the one that parses more distinct cells.
        separator: The file's column separator.
        source: Names the file in error messages.
        default_decimal: The mark to use if both parse equally many cells, or "auto" for neither.

    Returns:
        Floats with the index and columns of `cells`, NaN where a cell is not a finite number; and
        the decimal mark, which is "auto" if no value depends on it.

    Raises:
        UserError: If no mark is given or inferred, and the two give different values.
    """
    codes, unique_cells = pd.factorize(cells.to_numpy().ravel())
    texts = pd.Series(unique_cells, dtype=object).str.replace("\u2212", "-")
    if decimal == "auto" and separator == "," and not texts.str.contains(",", regex=False).any():
        decimal = "."
    if decimal == "auto":
        values, decimal = _parse_with_inferred_mark(texts, source, default_decimal)
    else:
        values = _parse_texts(texts, decimal)
    return pd.DataFrame(values[codes].reshape(cells.shape), cells.index, cells.columns), decimal


def _parse_with_inferred_mark(
    texts: pd.Series, source: str, default_decimal: str
) -> tuple[np.ndarray, str]:
    point_values, comma_values = _parse_texts(texts, "."), _parse_texts(texts, ",")
    point_count, comma_count = np.isfinite(point_values).sum(), np.isfinite(comma_values).sum()
    decimal = default_decimal
    if point_count != comma_count:
        decimal = "," if comma_count > point_count else "."
    is_ambiguous = np.isfinite(point_values + comma_values) & (point_values != comma_values)
    if decimal == "auto" and is_ambiguous.any():
        raise UserError(
            f"{source}: {texts[is_ambiguous].iloc[0]!r} is ambiguous. Give the decimal mark:"
            " --config.data.decimal=. or --config.data.decimal=,"
        )
    return comma_values if decimal == "," else point_values, decimal


def _parse_texts(texts: pd.Series, decimal: str) -> np.ndarray:
    other_mark = "," if decimal == "." else "."
    normalised = texts if decimal == "." else texts.str.translate(str.maketrans(",.", ".,"))
    values = np.array(pd.to_numeric(normalised, errors="coerce"), float)

    # Retry the failures as digits in groups of three, such as "1,234.5".
    group_separator = f"(?:{re.escape(other_mark)}|{_THOUSANDS_SEPARATORS})"
    grouped_pattern = rf"[+-]?[1-9]\d?\d?({group_separator}\d{{3}})+(\{decimal}\d*)?"
    unparsed = texts[np.isnan(values)]
    grouped = unparsed[unparsed.str.fullmatch(grouped_pattern)]
    ungrouped = grouped.str.replace(group_separator, "", regex=True).str.replace(decimal, ".")
    values[grouped.index] = ungrouped.astype(float)
    return np.where(np.isfinite(values), values, np.nan)
