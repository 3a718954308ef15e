"""Reads the rows given to a trained classifier, as its training read its tables."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from repr_jax.datasets.tables.cells import read_cells
from repr_jax.datasets.tables.encoding import Encoding
from repr_jax.datasets.tables.numbers import parse_numbers
from repr_jax.datasets.tables.table import NA_VALUES
from repr_jax.utils.errors import UserError
from repr_jax.utils.progress import log_message

_MAX_LISTED_VALUES = 5


def encode_prediction_rows(inputs: Any, encoding: Encoding, decimal: str) -> np.ndarray:
    """Reads and encodes rows. Columns that are not inputs are ignored.

    Args:
        inputs: The path of a table, a DataFrame, or rows with one value per input column.
        encoding: The encoding as of the rows' task.
        decimal: That task's `data.decimal`.

    Returns:
        `[N, 1, 1, D]` items. A row with a missing value, which training drops, is all NaN.

    Raises:
        UserError: If a column is absent, a value cannot be represented, or no row is complete.
    """
    types, default_decimal = encoding.column_types, encoding.last_format.decimal
    if isinstance(inputs, str | os.PathLike):
        source = os.fspath(inputs)
        cells, separator = _read_file(Path(inputs).expanduser(), list(types))
    else:
        source, separator = "inputs", "," if default_decimal == "auto" else ""
        cells = _convert_to_dataframe(inputs, list(types))
    cells = _select_columns(cells, list(types), source).map(_strip_cell).astype(object)
    for name in (name for name in types if types[name] == "text"):
        cells[name] = _restore_text(cells[name], list(encoding.get_categories(name)), source)
    is_complete = _find_complete_rows(cells, source)
    rows = cells[is_complete]

    numeric_cells = rows[[name for name in types if types[name] == "numeric"]]
    is_text = numeric_cells.map(lambda cell: isinstance(cell, str)).astype(bool)
    texts = numeric_cells.where(is_text, "")
    numbers, _ = parse_numbers(texts, decimal, separator, source, default_decimal)
    for name in types:
        if types[name] == "text":
            _check_categories(rows[name], encoding, source)
            continue
        values = pd.to_numeric(rows[name].mask(is_text[name], numbers[name]), errors="coerce")
        is_invalid = ~np.isfinite(values.to_numpy(float))
        if is_invalid.any():
            raise UserError(
                f"{source}: {name!r} must be a finite number, but has"
                f" {rows[name][is_invalid].iloc[0]!r}."
            )
        rows[name] = values
    items = np.full((len(cells), 1, 1, len(encoding.columns)), np.nan, np.float32)
    items[is_complete] = encoding.encode_rows(rows)
    return items


def _read_file(path: Path, names: list[str]) -> tuple[pd.DataFrame, str]:
    """Returns the cells, with 0-based column labels if there is no header, and the separator."""
    cells, separator = read_cells(path)
    if cells.iloc[0].isin(names).any():
        return cells[1:].set_axis(cells.iloc[0], axis=1), separator
    return cells.set_axis(cells.columns - 1, axis=1), separator


def _convert_to_dataframe(inputs: Any, names: list[str]) -> pd.DataFrame:
    if isinstance(inputs, pd.DataFrame):
        return inputs
    rows = np.asarray(inputs, object)
    if rows.shape[1:] != (len(names),):
        raise UserError(f"inputs must be a path, a DataFrame, or rows of {', '.join(names)}.")
    return pd.DataFrame(rows, columns=names)


def _select_columns(cells: pd.DataFrame, names: list[str], source: str) -> pd.DataFrame:
    """Selects by name or, for a network trained on a file with no header, by column number."""
    actual_names = [str(_strip_cell(label)) for label in cells.columns]
    has_header = not pd.api.types.is_integer_dtype(cells.columns)
    needs_header = not all(name.removeprefix("column ").isdigit() for name in names)
    if not (has_header or needs_header) and names[0].startswith("column "):
        actual_names = [f"column {label + 1}" for label in cells.columns]
        if len(actual_names) == len(names):  # The label and the ignored columns are absent.
            actual_names = sorted(names, key=lambda name: int(name.removeprefix("column ")))
    for name in names:
        if actual_names.count(name) != 1:
            raise UserError(
                f"{source} must have one column named {name!r}, and has"
                f" {_format_values(actual_names)}."
                + ("" if needs_header else " Read a file that has no header with header=None.")
            )
    return cells.set_axis(actual_names, axis=1)[names].reset_index(drop=True)


def _strip_cell(cell: object) -> object:
    """Strips whitespace, and the quotes that pandas keeps if a space precedes them."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    is_quoted = cell.startswith(" ") and len(text) > 1 and text[0] == text[-1] == '"'
    return text[1:-1].strip() if is_quoted else text


def _restore_text(cells: pd.Series, categories: list[str], source: str) -> pd.Series:
    """Converts back the categories that pandas parses, such as "TRUE", "01" and "None"."""
    csv_line = pd.DataFrame([categories]).to_csv(header=False, index=False)
    parsed_values = pd.read_csv(io.StringIO(csv_line), header=None).astype(object).iloc[0]

    def restore_value(value: object) -> object:
        if isinstance(value, str):
            return value
        is_missing = pd.isna(value)
        is_match = parsed_values.isna() if is_missing else parsed_values == value
        matches = [categories[index] for index in np.flatnonzero(is_match)]
        if len(matches) > 1:
            raise UserError(
                f"{source}: {value!r} in {cells.name!r} may be any of {_format_values(matches)}."
                " Pass the file's path, or read it with dtype=str and keep_default_na=False."
            )
        if matches and is_missing:
            log_message(f"{source}: a missing {cells.name!r} is read as {matches[0]!r}")
        return matches[0] if matches else "" if is_missing else str(value)

    codes, distinct_values = pd.factorize(cells, use_na_sentinel=False)
    restored = np.array([restore_value(value) for value in distinct_values], object)
    return pd.Series(restored[codes], cells.index, object)


def _find_complete_rows(cells: pd.DataFrame, source: str) -> np.ndarray:
    is_missing = cells.isna() | cells.isin(NA_VALUES)
    is_complete = ~is_missing.any(axis=1).to_numpy()
    if not len(cells):
        raise UserError(f"{source} has no rows.")
    message = (
        f"{source}: {np.sum(~is_complete):,} of {len(cells):,} rows have a missing value, in"
        f" {_format_values(list(cells.columns[is_missing.any()]))}."
    )
    if not is_complete.any():
        raise UserError(f"{message} Fill them first.")
    if not is_complete.all():
        log_message(f"{message} Their prediction is None.")
    return is_complete


def _check_categories(values: pd.Series, encoding: Encoding, source: str) -> None:
    """A rare training value is not stored, so it cannot be distinguished from a new value."""
    unknown_values = encoding.find_unknown_values(values.name, values, source)
    if not unknown_values:
        return
    message = f"{source}: {values.name!r} has {_format_values(unknown_values)}"
    substitute = encoding.last_format.rare_substitutes.get(values.name)
    if substitute is None:
        categories = _format_values(list(encoding.get_categories(values.name)))
        raise UserError(f"{message}, but the categories of this task are {categories}.")
    log_message(f"{message}, read as {substitute!r} like the rare values in training")


def _format_values(values: list[Any]) -> str:
    listed = ", ".join(map(repr, values[:_MAX_LISTED_VALUES]))
    return f"{listed}, ..." if len(values) > _MAX_LISTED_VALUES else listed
