"""Detects the separator and the first line of a table, from a sample of its lines."""

import csv
import re
import statistics
from pathlib import Path
from typing import NamedTuple

from repr_jax.utils.errors import UserError

_SEPARATORS = "\t;,|"  # By priority. A comma may be a decimal mark, so it follows tab and ";".
_SAMPLE_LINE_COUNT = 100
_NUMBER = re.compile(r"[+-]?[\d.,]*\d([eE][+-]?\d+)?")

type _Records = dict[int, list[str]]  # The cells of each record, by the index of its first line.


class Dialect(NamedTuple):
    """How a file lays out its table."""

    separator: str
    first_line_index: int  # Earlier lines are blank, titles, comments or Excel's "sep=;".
    first_line: str  # With an empty cell for each column that the header omits.


def detect_dialect(lines: list[str], path: Path) -> Dialect:
    """Selects the separator that gives the most records of equal width, and finds the first one.

    Args:
        lines: The lines of the file.
        path: Names the file in error messages.

    Raises:
        UserError: If the file is empty, or no separator splits most of its sampled lines.
    """
    if not any(line.strip() for line in lines):
        raise UserError(f"{path} is empty.")
    samples = {separator: _sample_records(lines, separator, path) for separator in _SEPARATORS}
    candidates = [
        separator
        for separator, records in samples.items()
        if sum(len(cells) > 1 for cells in records.values()) > len(records) / 2
    ]
    if not candidates:
        raise UserError(
            f"{path} is not a table: its columns must be separated by commas, semicolons or tabs."
        )
    separator = max(candidates, key=lambda separator: _score_records(samples[separator]))
    index, leading_count, trailing_count = _find_first_line(samples[separator])
    return Dialect(
        separator, index, separator * leading_count + lines[index] + separator * trailing_count
    )


def _sample_records(lines: list[str], separator: str, path: Path) -> _Records:
    """Splits the first lines into stripped cells, and omits the records that have none."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records: _Records = {}
    line_index = 0
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                records[line_index] = [cell.strip() for cell in cells]
            line_index = reader.line_num
            if len(records) == _SAMPLE_LINE_COUNT:
                break
    except csv.Error as error:
        raise UserError(f"{path}: line {line_index + 1} may have an open quote: {error}.") from None
    return records


def _get_modal_width(records: _Records) -> int:
    return max(statistics.multimode(len(cells) for cells in records.values() if len(cells) > 1))


def _count_numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _score_records(records: _Records) -> tuple[int, int]:
    """Counts the records of the modal width and, to break a tie, the numeric cells."""
    width = _get_modal_width(records)
    regular_count = sum(len(cells) == width for cells in records.values())
    return regular_count, sum(map(_count_numbers, records.values()))


def _find_first_line(records: _Records) -> tuple[int, int, int]:
    """Returns the index of the first line after any title, and the cells it lacks at each end."""
    width, rows = _get_modal_width(records), list(records.values())
    for index, (line_index, cells) in enumerate(records.items()):
        later_rows = rows[index + 1 :]
        if not any(cells[1:]):
            continue
        if len(cells) == width or not later_rows:
            return line_index, 0, 0
        precedes_header = not _count_numbers(later_rows[0])
        if len(cells) > width and not (precedes_header and cells[-1]):
            return line_index, 0, 0
        if len(cells) < width and not any(any(row[len(cells) :]) for row in later_rows):
            return line_index, 0, width - len(cells)  # The later rows end with separators.
        if len(cells) == width - 1 and not precedes_header and _has_row_names(later_rows):
            return line_index, 1, 0  # As R's `write.table` writes a header.
    return next(iter(records), 0), 0, 0


def _has_row_names(rows: list[list[str]]) -> bool:
    """Returns whether the first cells are distinct, and are integers or text."""
    names = {row[0] for row in rows}
    return len(names) == len(rows) and not _count_numbers([n for n in names if not n.isdigit()])
