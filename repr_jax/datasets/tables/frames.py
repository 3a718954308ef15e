"""Reads DataFrames and feature arrays as `read_table` reads a file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import FrozenConfigDict

from repr_jax.datasets.arrays import convert_to_class_names, convert_to_numpy, group_keys_by_split
from repr_jax.datasets.tables.numbers import parse_numbers
from repr_jax.datasets.tables.table import Grid, Table, parse_grid
from repr_jax.utils.errors import UserError

_LABEL_COLUMN_NAME = "(label)"


def read_table_arrays(
    arrays: Mapping[str, Any], data_config: FrozenConfigDict, source: str
) -> Table:
    """Reads a table from memory.

    Args:
        arrays: DataFrames or `[N, D]` arrays under keys such as `x_train`, and their labels under
            keys such as `y_train`. With no label keys, `data.label` selects the label column.
        data_config: The task's `data` config, for `decimal`, `label`, `columns` and `ignore`.
        source: Names the table in messages, whose line numbers count rows from 1.

    Returns:
        The rows of all splits, in the order of their keys.

    Raises:
        UserError: If a key, a shape or a value is invalid.
    """
    keys_by_split = _find_split_keys(arrays, source)
    frames = {split: _read_split(arrays, keys, source) for split, keys in keys_by_split.items()}
    for split, frame in frames.items():
        if differing_names := set(frame.columns) ^ set(frames["train"].columns):
            raise UserError(
                f"{source}: the column {min(differing_names)!r} is in only one of the train and"
                f" {split} splits."
            )
    rows = pd.concat(frames.values(), ignore_index=True)
    label_key = _LABEL_COLUMN_NAME if "labels" in keys_by_split["train"] else data_config.label
    grid = _convert_to_grid(rows, data_config.decimal, source)
    split_names = np.repeat(list(frames), [len(frame) for frame in frames.values()])
    return parse_grid(grid._replace(split_names=split_names), label_key, data_config, source)


def _find_split_keys(arrays: Mapping[str, Any], source: str) -> dict[str, dict[str, str]]:
    keys_by_split = group_keys_by_split(arrays, source)
    key_count = sum(map(len, keys_by_split.values()))
    has_inputs = all("inputs" in keys for keys in keys_by_split.values())
    if "train" not in keys_by_split or not has_inputs or key_count < len(arrays):
        raise UserError(
            f"{source} has the keys {', '.join(map(str, arrays))}. Give x_train and y_train, and"
            " optionally x_val, y_val, x_test and y_test."
        )
    return keys_by_split


def _read_split(arrays: Mapping[str, Any], keys: dict[str, str], source: str) -> pd.DataFrame:
    """Returns the inputs with text column names, and any labels as the last column."""
    frame, inputs_source = arrays[keys["inputs"]], f"{source}: {keys['inputs']}"
    if not isinstance(frame, pd.DataFrame):
        frame = convert_to_numpy(frame, inputs_source)
    if frame.ndim != 2 or not frame.size:
        raise UserError(f"{inputs_source} has shape {frame.shape}. Give (rows, columns).")
    frame = pd.DataFrame(frame).reset_index(drop=True)
    if pd.api.types.is_integer_dtype(frame.columns):  # As a file with no header is named.
        frame.columns = [f"column {label + 1}" for label in frame.columns]
    frame.columns = [str(name).strip() for name in frame.columns]
    if frame.columns.has_duplicates:
        name = frame.columns[frame.columns.duplicated()][0]
        raise UserError(f"{inputs_source} has two columns named {name!r}.")
    if "labels" not in keys:
        return frame
    labels_source = f"{source}: {keys['labels']}"
    labels = convert_to_numpy(arrays[keys["labels"]], labels_source)
    class_names = convert_to_class_names(labels, labels_source)
    if len(class_names) != len(frame):
        raise UserError(
            f"{inputs_source} has {len(frame):,} rows, but {keys['labels']} has"
            f" {len(class_names):,} labels."
        )
    return pd.concat([frame, pd.Series(class_names, name=_LABEL_COLUMN_NAME)], axis=1)


def _convert_to_grid(rows: pd.DataFrame, decimal: str, source: str) -> Grid:
    """Numeric columns stay numbers. The others become text, and are parsed as a file's are."""
    names = dict(enumerate(rows.columns, start=1))
    cells = rows.set_axis(list(names), axis=1).set_axis(rows.index + 1)
    is_numeric = cells.dtypes.map(pd.api.types.is_any_real_numeric_dtype).astype(bool)
    numbers, texts = cells.loc[:, is_numeric], cells.loc[:, ~is_numeric]
    texts = texts.astype(object).map(lambda cell: "" if pd.isna(cell) else str(cell).strip())
    text_values, decimal = parse_numbers(texts, decimal, ",", source)
    numeric_values = numbers.astype(float).replace([np.inf, -np.inf], np.nan)
    return Grid(
        cells=pd.concat([numbers, texts], axis=1),
        values=pd.concat([numeric_values, text_values], axis=1),
        names=names,
        display_names={column: repr(name) for column, name in names.items()},
        decimal=decimal,
    )
