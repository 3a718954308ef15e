"""Loads the tables that `config.tasks` names."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd

from repr_jax.config.array_tasks import ARRAYS_PREFIX, get_task_arrays
from repr_jax.config.task_entries import TaskEntry
from repr_jax.config.task_ids import GAUSSIANS_PREFIX
from repr_jax.datasets.dataset import (
    ClassificationTask,
    Dataset,
    DataSource,
    Split,
    read_if_available,
)
from repr_jax.datasets.manifest import DataManifest
from repr_jax.datasets.tables.columns import MIN_ROW_COUNT
from repr_jax.datasets.tables.encoding import Encoding
from repr_jax.datasets.tables.fitting import (
    TaskRows,
    create_encoding,
    extend_encoding,
    fit_numeric_columns,
)
from repr_jax.datasets.tables.frames import read_table_arrays
from repr_jax.datasets.tables.input_checks import (
    check_column_types,
    check_input_columns,
    check_label_spellings,
    check_numeric_ranges,
    strip_zero_fraction,
)
from repr_jax.datasets.tables.synthetic import make_gaussian_table, make_unit_columns
from repr_jax.datasets.tables.table import Table, read_table
from repr_jax.utils.progress import log_message


def load_table(entry: TaskEntry) -> Table:
    """Reads the file or the arrays that `entry` names, or generates its synthetic table."""
    if entry.id.startswith(ARRAYS_PREFIX):
        return read_table_arrays(get_task_arrays(entry.id), entry.config.data, entry.id)
    if entry.id.startswith(GAUSSIANS_PREFIX):
        return make_gaussian_table(entry.id, entry.config.data.synthetic_rows)
    return read_table(Path(entry.id), entry.config.data)


def load_table_sources(
    entries: list[TaskEntry], manifest: DataManifest
) -> tuple[list[DataSource], Encoding]:
    """Reads and encodes each entry's table, divides it into tasks and logs a summary.

    Args:
        entries: The entries of `config.tasks`.
        manifest: The run's manifest. The table of a completed entry may be missing.

    Returns:
        One source per entry, and the encoding. It is the manifest's for the completed entries, and
        is fitted in task order for the others.

    Raises:
        UserError: If the table of an entry that is not completed is missing or invalid, or a table
            does not fit the encoding.
    """
    encoding = Encoding.from_layout(manifest.layout)
    sources: list[DataSource] = []
    task_count = 0
    for index, entry in enumerate(entries):
        is_completed = index < len(manifest.completed_classes)
        read_fn = functools.partial(load_table, entry)
        table = read_if_available(read_fn, manifest) if is_completed else read_fn()
        if table is None:
            classes = manifest.completed_classes[index]
            dataset = Dataset.from_remaining_splits(entry.id, classes, {}, entry.config.data)
        else:
            if encoding.is_frozen:
                table = _restore_class_names(table, is_completed)
            elif not is_completed:
                check_input_columns(table.inputs, entry.id, bool(entry.config.data.columns))
                check_label_spellings(table.labels, entry.id)
            dataset, encoding = _encode_table(entry, table, encoding, task_count, is_completed)
            log_message(f"{entry.name}: {dataset.format_summary(len(table.labels))}")
        sources.append(DataSource.from_dataset(entry, dataset))
        task_count += len(sources[-1].tasks)
    return sources, encoding.select_first_tasks(task_count)


def _restore_class_names(table: Table, is_completed: bool) -> Table:
    """Formats 1 and 2 named classes by their numeric value, and the stored hashes cover them."""
    labels = table.format_numeric_labels()
    merges_classes = len(set(labels)) < len(set(map(strip_zero_fraction, table.labels)))
    return table if merges_classes and not is_completed else table._replace(labels=labels)


def _encode_table(
    entry: TaskEntry, table: Table, encoding: Encoding, first_task: int, is_completed: bool
) -> tuple[Dataset, Encoding]:
    """Encodes the table's tasks, the first at index `first_task`, and fits any new ones."""
    if encoding.columns:
        check_column_types(table.inputs, encoding, entry.name)
    row_indices = _split_row_indices(entry, table)
    task_items = []
    for index, task in enumerate(DataSource.from_dataset(entry, row_indices).tasks, first_task):
        rows = table.inputs[np.isin(table.labels, task.data.classes)]
        if not is_completed:
            encoding = _fit_task(entry, task, rows, table.decimal, encoding, index)
        task_items.append((rows.index, encoding.select_first_tasks(index + 1).encode_rows(rows)))
    items = np.empty((len(table.labels), 1, 1, len(encoding.columns)), np.float32)
    for indices, encoded in task_items:
        items[indices] = encoded
    splits = (Split(items[indices], labels) for indices, labels in row_indices.splits.values())
    return Dataset(row_indices.classes, *splits), encoding


def _fit_task(
    entry: TaskEntry,
    task: ClassificationTask,
    rows: pd.DataFrame,
    decimal: str,
    encoding: Encoding,
    task_index: int,
) -> Encoding:
    """Returns the encoding of the tasks before `task_index`, extended by `task` and its `rows`."""
    task_rows = TaskRows.create(rows, task.data.train.items)
    if task_index:
        previous = encoding.select_first_tasks(task_index)
        encoding = extend_encoding(previous, task_rows, decimal, task.name)
        check_numeric_ranges(task_rows.training, encoding, task.name)
    elif encoding.columns:  # The run stopped in its first task.
        encoding = encoding.select_first_tasks(1)
    else:
        is_synthetic = entry.id.startswith(GAUSSIANS_PREFIX)
        columns = make_unit_columns(rows) if is_synthetic else fit_numeric_columns(task_rows)
        spare_count = entry.config.data.spare_categories
        encoding = create_encoding(columns, task_rows, decimal, task.name, spare_count)
    _log_rare_values(rows, encoding, task.name)
    return encoding


def _log_rare_values(rows: pd.DataFrame, encoding: Encoding, source: str) -> None:
    """Logs counts and not values, because a sweep stores its jobs' logs."""
    for name in rows.select_dtypes(exclude=float):
        rare_count = (~rows[name].isin(list(encoding.get_categories(name)))).sum()
        if rare_count:
            substitute = encoding.last_format.rare_substitutes.get(name)
            log_message(
                f"{source}: in {rare_count:,} rows, {name!r} has a value that is in fewer than"
                f" {MIN_ROW_COUNT} distinct training rows; it is read as"
                f" {repr(substitute) if substitute else 'no category'}"
            )


def _split_row_indices(entry: TaskEntry, table: Table) -> Dataset:
    """Returns a data set whose items are row indices into `table`."""
    # Tables are often sorted, so the rows are shuffled, with a fixed seed.
    split_names = table.split_names
    if split_names is None:
        split_names = np.full(len(table.labels), "train")
    splits = {}
    for name in np.unique(split_names).tolist():
        order = np.random.default_rng(0).permutation(np.flatnonzero(split_names == name))
        splits[name] = Split(order, table.labels[order])
    return Dataset.from_splits(entry.id, splits, entry.config.data)
