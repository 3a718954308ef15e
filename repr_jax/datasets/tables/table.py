"""Reads a delimited text file as typed input columns and class labels."""

import unicodedata
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from ml_collections import FrozenConfigDict

from repr_jax.datasets.tables.cells import read_cells
from repr_jax.datasets.tables.numbers import parse_numbers
from repr_jax.utils.errors import UserError, make_unknown_name_error
from repr_jax.utils.progress import log_message

NA_VALUES = ("", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N")
_MAX_CATEGORIES = 100  # For a text column, and for the label column.


class Table(NamedTuple):
    """N labelled rows with no missing values."""

    inputs: pd.DataFrame  # Each column is float or text.
    labels: np.ndarray  # [N] class names, as the file spells them.
    decimal: str = "."  # The file's decimal mark, or "auto" if no value depends on it.
    split_names: np.ndarray | None = None  # [N]. None if every row is training data.

    def format_numeric_labels(self) -> np.ndarray:
        """Returns `labels` as shortest decimals, "1" for "1.0", if they are all numbers."""
        decimal = "," if self.decimal == "," else "."
        values = parse_numbers(pd.DataFrame(self.labels), decimal, "", "")[0][0]
        return values.map("{:.15g}".format).to_numpy(str) if values.notna().all() else self.labels


class Grid(NamedTuple):
    """A table's data rows before parsing, indexed by 1-based line and column number."""

    cells: pd.DataFrame  # Text or, in a numeric column from memory, numbers.
    values: pd.DataFrame  # The cells as floats, with NaN for any that is not a finite number.
    names: dict[int, str]
    display_names: dict[int, str]  # For messages.
    decimal: str
    has_header: bool | None = None  # None for a table in memory.
    split_names: np.ndarray | None = None


def read_table(path: Path, data_config: FrozenConfigDict) -> Table:
    """Reads a table, drops the rows with missing values, and logs how it was interpreted.

    Args:
        path: A UTF-8 delimited text file.
        data_config: The task's `data` config, for `decimal`, `header`, `label`, `columns` and
            `ignore`.

    Returns:
        The table. Without a header, its inputs are named "column 1", "column 2" and so on.

    Raises:
        UserError: If the file is malformed or ambiguous, or `data_config` names an unknown column.
    """
    cells, separator = read_cells(path)
    if min(cells.shape) < 2:
        raise UserError(f"{path} needs two columns or more, and rows of data.")
    values, decimal = parse_numbers(cells, data_config.decimal, separator, str(path))

    has_header = data_config.header
    if has_header == "auto":
        has_header = _has_header(cells, values, path)
    if has_header:
        names = cells.iloc[0].replace("Unnamed: 0", "").to_dict()
        display_names = {column: repr(name) for column, name in names.items()}
        cells, values = cells[1:], values[1:]
        _check_single_header(cells, values, path)
    else:
        names = display_names = {column: f"column {column}" for column in cells.columns}

    grid = Grid(cells, values, names, display_names, decimal, has_header)
    return parse_grid(grid, data_config.label, data_config, str(path))


def parse_grid(grid: Grid, label_key: str, data_config: FrozenConfigDict, source: str) -> Table:
    """Selects and types the columns, drops the rows with missing values, and logs a summary.

    Args:
        grid: The rows of a file, or of arrays in memory.
        label_key: The label column's name or 1-based number, or "last".
        data_config: The task's `data` config, for `columns` and `ignore`.
        source: The table's path or id. Errors name it, and logs name its last component.

    Raises:
        UserError: If a column is unknown or invalid.
    """
    names, display_names = grid.names, grid.display_names
    label_column, input_columns = _select_columns(names, label_key, data_config, source)
    used_cells = grid.cells[[*input_columns, label_column]]
    is_complete = _find_complete_rows(used_cells, display_names, source)
    cells, values = grid.cells[is_complete], grid.values[is_complete]
    inputs, categorical_names = {}, []
    for column in input_columns:
        column_source = f"{source}: {display_names[column]}"
        inputs[names[column]] = _parse_input_column(cells[column], values[column], column_source)
        if inputs[names[column]].dtype != float:
            categorical_names.append(display_names[column])
    label_name = display_names[label_column]
    labels = _parse_labels(cells[label_column].astype(str), f"{source}: {label_name}")

    summary = f"the class is {label_name}, and {len(input_columns)} columns are inputs"
    if grid.has_header is not None:
        summary = f"{'a' if grid.has_header else 'no'} header; {summary}"
    if categorical_names:
        summary += f"; categorical: {', '.join(categorical_names)}"
    log_message(f"{Path(source).name}: {summary}")
    split_names = None if grid.split_names is None else grid.split_names[is_complete]
    return Table(pd.DataFrame(inputs).reset_index(drop=True), labels, grid.decimal, split_names)


def normalise_spelling(value: str) -> str:
    """Removes differences of case, whitespace and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", value).casefold().split())


def _has_header(cells: pd.DataFrame, values: pd.DataFrame, path: Path) -> bool:
    """Infers whether the first row holds column names. `values` is `cells` parsed as numbers."""
    first_row = cells.iloc[0]
    numbers = first_row[values.iloc[0].notna()]
    if len(numbers) > 2 and list(numbers) == list(map(str, range(len(numbers)))):
        return True  # pandas writes 0, 1, 2, ... for unnamed columns.
    is_numeric_column = values[1:].notna().mean() > 0.5
    is_text = values.iloc[0].isna() & ~first_row.isin(NA_VALUES)
    if numbers.empty and (is_text & is_numeric_column).any():
        return True
    # A name does not recur in its column. For text, that is evidence only if other values recur.
    has_repeats = cells[1:].nunique() <= len(cells) / 2
    is_name = is_text & (is_numeric_column | has_repeats) & ~(cells[1:] == first_row).any()
    if numbers.empty or not is_name.any():
        return bool(is_name[has_repeats].all() and is_name.any())
    raise UserError(
        f"{path}: line {cells.index[0]} has both {numbers.iloc[0]!r} and"
        f" {first_row[is_name].iloc[0]!r}, so it may be a header or data. Set"
        " --config.data.header=true or false."
    )


def _check_single_header(cells: pd.DataFrame, values: pd.DataFrame, path: Path) -> None:
    """Rejects a first data row of names, which follows a title that is as wide as the table."""
    is_name = values.iloc[0].isna() & ~cells.iloc[0].isin(NA_VALUES)
    is_name &= ~(cells[1:] == cells.iloc[0]).any()
    if is_name.all() and (values[1:].notna().mean() > 0.5).any():
        raise UserError(
            f"{path}: line {cells.index[0]} looks like a second header. Keep one header line, and"
            " delete any title or units line."
        )


def _select_columns(
    names: dict[int, str], label_key: str, data_config: FrozenConfigDict, source: str
) -> tuple[int, list[int]]:
    """Returns the 1-based numbers of the label column and of the input columns."""
    # Later entries take precedence: a name overrides a number or "last".
    column_by_key = {"last": max(names)}
    column_by_key |= {str(column): column for column in names}
    column_by_key |= {name: column for column, name in names.items() if name}

    def find_column(key: str) -> int:
        if key not in column_by_key:
            error = make_unknown_name_error("column", key, filter(None, names.values()))
            raise UserError(f"{source}: {error}")
        return column_by_key[key]

    label_column = find_column(label_key)
    excluded = {label_column, *map(find_column, data_config.ignore)}
    candidates = dict.fromkeys(map(find_column, data_config.columns)) or names
    input_columns = [column for column in candidates if column not in excluded]
    if input_columns and input_columns[0] == min(names) and not names[input_columns[0]]:
        log_message(
            f"{Path(source).name}: the first column has no name, so it is ignored as a row index"
        )
        input_columns = input_columns[1:]
    used_names = {names[label_column]}
    for column in input_columns:
        if not names[column] or names[column] in used_names:
            raise UserError(f"{source}: column {column} needs a unique name.")
        used_names.add(names[column])
    if not input_columns:
        raise UserError(f"{source} has no input columns left.")
    return label_column, input_columns


def _find_complete_rows(
    cells: pd.DataFrame, display_names: dict[int, str], source: str
) -> pd.Series:
    """Returns the mask of rows with no missing value, which must be at least half of them."""
    is_missing = cells.isna() | cells.isin(NA_VALUES)
    is_incomplete = is_missing.any(axis=1)
    missing_counts = is_missing.sum()
    row_summary = f"{is_incomplete.sum():,} of {len(cells):,} rows"
    column_summary = f"{missing_counts.max():,} in {display_names[missing_counts.idxmax()]}"
    if is_incomplete.mean() > 0.5:
        raise UserError(
            f"{source}: {row_summary} have a missing value, {column_summary}. Exclude such columns"
            " with data.ignore, or select the inputs with data.columns."
        )
    if is_incomplete.any():
        log_message(
            f"{Path(source).name}: dropped {row_summary} for a missing value, {column_summary}"
        )
    return ~is_incomplete


def _parse_input_column(cells: pd.Series, values: pd.Series, source: str) -> pd.Series:
    """Returns `values` for a numeric column, or `cells` for a categorical one."""
    if values.notna().all():
        return values
    if values.notna().mean() > 0.5 or pd.api.types.is_numeric_dtype(cells):
        line = values.isna().idxmax()
        raise UserError(f"{source} is numeric, but on line {line} it has {str(cells[line])!r}.")
    if _has_too_many_categories(cells):
        raise UserError(
            f"{source} has text such as {cells[values.isna()].iloc[0]!r}, and its"
            f" {cells.nunique():,} distinct values do not look categorical. Convert it to plain"
            " numbers, or exclude it with data.ignore."
        )
    _check_consistent_spelling(cells, source)
    return cells


def _parse_labels(labels: pd.Series, source: str) -> np.ndarray:
    if _has_too_many_categories(labels):
        raise UserError(
            f"{source} has {labels.nunique():,} distinct values in {len(labels):,} rows: too many"
            " for classes. Select the label column with data.label."
        )
    _check_consistent_spelling(labels, source)
    singletons = labels.drop_duplicates(keep=False)
    if not singletons.empty:
        raise UserError(
            f"{source} has {singletons.iloc[0]!r} only on line {singletons.index[0]}. A class needs"
            " two rows or more."
        )
    return labels.to_numpy(str)


def _has_too_many_categories(cells: pd.Series) -> bool:
    return cells.nunique() > min(_MAX_CATEGORIES, len(cells) / 2)


def _check_consistent_spelling(cells: pd.Series, source: str) -> None:
    """Rejects two values with one normal form, unless they are single characters."""
    first_spellings: dict[str, str] = {}
    for line, value in cells.drop_duplicates().items():
        first_spelling = first_spellings.setdefault(normalise_spelling(value), value)
        if first_spelling != value and max(len(value), len(first_spelling)) > 1:
            raise UserError(
                f"{source} has {first_spelling!r} and, on line {line}, {value!r}, which differ only"
                " in case, whitespace or Unicode form. Use one spelling, or distinct names."
            )
