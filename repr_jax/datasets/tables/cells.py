"""Reads a delimited text file as a grid of strings."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from repr_jax.datasets.tables.dialect import detect_dialect
from repr_jax.utils.errors import UserError
from repr_jax.utils.progress import log_message

_MAX_MIB = 256


def read_cells(path: Path) -> tuple[pd.DataFrame, str]:
    """Reads the cells of a file, detecting its separator.

    Args:
        path: A UTF-8 delimited text file.

    Returns:
        The whitespace-stripped cells, indexed by 1-based line and column number, without empty
        rows, empty columns or leading title lines; and the separator. A column of row names that
        the header omits gets an empty name.

    Raises:
        UserError: If the file is unreadable, too large, empty or malformed.
    """
    lines = _read_text(path).split("\n")
    separator, skipped_count, first_line = detect_dialect(lines, path)
    if any(line.strip() for line in lines[:skipped_count]):
        log_message(f"{path.name}: the table starts on line {skipped_count + 1}, after a title")
    lines[skipped_count] = first_line
    try:
        cells = pd.read_csv(
            # Title lines are blanked, not removed, so that pandas reports the file's line numbers.
            io.StringIO("\n" * skipped_count + "\n".join(lines[skipped_count:])),
            sep=separator,
            header=None,
            skiprows=skipped_count,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except ValueError as error:
        raise UserError(f"{path}: {str(error).rpartition('error: ')[2].strip()}.") from error
    cells = cells.apply(lambda column: column.str.strip())
    cells.index += skipped_count + 1
    cells.columns += 1
    _check_quotes_closed(cells, separator, path)
    is_filled = cells != ""
    return cells.loc[is_filled.any(axis=1), is_filled.any(axis=0)], separator


def _read_text(path: Path) -> str:
    try:
        if path.stat().st_size > _MAX_MIB * 2**20:
            raise UserError(f"{path} is larger than the limit for a table, {_MAX_MIB} MiB.")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise UserError(f"Cannot read the table {path}: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise UserError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None


def _check_quotes_closed(cells: pd.DataFrame, separator: str, path: Path) -> None:
    """Rejects a cell with both a newline and a separator: an open quote has merged rows into it."""

    def has_merged_rows(column: pd.Series) -> pd.Series:
        return column.str.contains("\n", regex=False) & column.str.contains(separator, regex=False)

    rows, columns = np.nonzero(cells.apply(has_merged_rows))
    if len(rows):
        raise UserError(
            f"{path}: a quote in column {cells.columns[columns[0]]} of line {cells.index[rows[0]]}"
            " is not closed."
        )
