"""The in-memory form of a labelled data set, and its division into splits and tasks."""

import hashlib
import itertools
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from ml_collections import FrozenConfigDict

from repr_jax.config.task_entries import TaskEntry
from repr_jax.datasets.manifest import DataManifest
from repr_jax.utils.errors import UserError
from repr_jax.utils.progress import log_message

# The canonical split name for each accepted spelling.
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_MAX_LISTED_CLASSES = 3


class Split(NamedTuple):
    """N labelled items."""

    items: np.ndarray  # [N, H, W, C]
    labels: np.ndarray  # [N]. Class names from a reader, or class indices in a `Dataset`.

    def select_items(self, indices: np.ndarray) -> "Split":
        """Returns the items at `indices`, an integer array or a boolean mask."""
        return Split(self.items[indices], self.labels[indices])


class Dataset(NamedTuple):
    """Train, validation and test splits, whose labels are indices into `classes`."""

    classes: tuple[str, ...]
    train: Split
    validation: Split
    test: Split

    @classmethod
    def from_splits(
        cls, source: str, splits: Mapping[str, Split], data_config: FrozenConfigDict
    ) -> "Dataset":
        """Encodes the labels, limits the split sizes and creates any missing split.

        A missing split is taken from the end of each class of the training items, so that adjacent
        near-duplicates mostly stay in one split.

        Args:
            source: Names the data set in error messages.
            splits: "train", and optionally "validation" and "test", labelled with class names.
            data_config: The task's `data` config, for `max_items`, `max_test_items`,
                `validation_share` and `test_share`.

        Returns:
            The data set, with its classes in natural sort order.

        Raises:
            UserError: If there are fewer than two classes, or a class has no training items.
        """
        if "train" not in splits or not len(splits["train"].labels):
            raise UserError(f"{source} has no training items.")
        class_names = map(str, np.unique(splits["train"].labels))
        classes = tuple(sorted(class_names, key=_get_natural_sort_key))
        if len(classes) < 2:
            raise UserError(f"{source} has one class, {classes[0]!r}. A task needs two or more.")
        encoded = {
            name: _encode_labels(source, name, split, classes) for name, split in splits.items()
        }
        if "test" in encoded:
            train, test = encoded["train"], encoded["test"]
        else:
            train, test = _split_holdout(encoded["train"], data_config.test_share)
        test = _limit_size(test, data_config.max_test_items)
        train = _limit_size(train, data_config.max_items)
        if "validation" in encoded:
            validation = _limit_size(encoded["validation"], data_config.max_items)
        else:
            train, validation = _split_holdout(train, data_config.validation_share)
        return cls(classes, train, validation, test)

    @classmethod
    def from_remaining_splits(
        cls,
        source: str,
        classes: tuple[str, ...],
        splits: Mapping[str, Split],
        data_config: FrozenConfigDict,
    ) -> "Dataset":
        """Constructs a completed data set whose training items are unavailable.

        Args:
            source: Names the data set in error messages.
            classes: The class names that the run recorded.
            splits: The splits that could still be read, if any, labelled with class names.
            data_config: The task's `data` config, for `max_items` and `max_test_items`.

        Returns:
            The data set. Every split that is not in `splits` is empty.
        """
        empty_split = Split(np.zeros(0, np.int32), np.zeros(0, np.int32))
        encoded = dict.fromkeys(("train", "validation", "test"), empty_split)
        for name, split in splits.items():
            max_items = data_config.max_test_items if name == "test" else data_config.max_items
            encoded[name] = _limit_size(_encode_labels(source, name, split, classes), max_items)
        return cls(classes, **encoded)

    @property
    def splits(self) -> dict[str, Split]:
        """The three splits, by name."""
        return {"train": self.train, "validation": self.validation, "test": self.test}

    def format_summary(self, read_count: int) -> str:
        """Formats the classes, the split sizes, and how many of `read_count` items are unused."""
        sizes = {name: len(split.labels) for name, split in self.splits.items()}
        summary = f"{len(self.classes)} classes ({_format_class_names(self.classes)}); "
        summary += ", ".join(f"{size:,} {name}" for name, size in sizes.items())
        unused_count = read_count - sum(sizes.values())
        if unused_count > 0:
            summary += f"; {unused_count:,} over data.max_items or data.max_test_items"
        return summary

    def compute_digests(self) -> dict[str, str]:
        """Computes the SHA-256 of each non-empty split. Workdirs store these values."""
        digests = {}
        for name, split in self.splits.items():
            if not len(split.labels):
                continue
            digest = hashlib.sha256(repr(self.classes).encode())
            for array in split:
                digest.update(np.ascontiguousarray(array).data)
            digests[name] = digest.hexdigest()
        return digests

    def select_classes(self, labels: np.ndarray) -> "Dataset":
        """Returns the items of the classes in `labels`, with `labels[i]` relabelled as `i`."""
        new_labels = np.full(len(self.classes), -1, np.int32)
        new_labels[labels] = range(len(labels))
        relabelled = (
            Split(split.items, new_labels[split.labels]) for split in self.splits.values()
        )
        selected = (split.select_items(split.labels >= 0) for split in relabelled)
        return Dataset(tuple(self.classes[label] for label in labels), *selected)


class ClassificationTask(NamedTuple):
    """One task of a sequence: a data set, a subset of its classes, or a pixel permutation."""

    name: str
    config: FrozenConfigDict
    data: Dataset
    random_flip: bool = False  # Training images are randomly flipped horizontally.
    # [H * W] pixel indices. It is applied on demand, so that permuted tasks share their `data`.
    permutation: np.ndarray | None = None

    def permute_pixels(self, items: np.ndarray) -> np.ndarray:
        """Applies `permutation`, if any, to every channel of `[N, H, W, C]` items."""
        if self.permutation is None or not len(items):
            return items
        pixels = items.reshape(len(items), len(self.permutation), -1)
        return pixels.take(self.permutation, axis=1).reshape(items.shape)


class DataSource(NamedTuple):
    """One entry of `config.tasks`, and the tasks that it is divided or permuted into."""

    name: str
    classes: tuple[str, ...]
    digests: dict[str, str]  # SHA-256, by split name.
    tasks: list[ClassificationTask]

    @classmethod
    def from_dataset(
        cls, entry: TaskEntry, dataset: Dataset, random_flip: bool = False
    ) -> "DataSource":
        """Divides a data set into tasks.

        Args:
            entry: The entry of `config.tasks` that names the data set.
            dataset: Its data. A completed data set may have no training items.
            random_flip: Whether training images are randomly flipped horizontally.

        Returns:
            The source, with its tasks in training order.

        Raises:
            UserError: If a task would be trivial, or has an empty split although `dataset` has
                training items.
        """
        tasks = [
            ClassificationTask(name, entry.config, subset, random_flip)
            for name, subset in _partition_classes(entry, dataset)
        ]
        if len(dataset.train.labels):
            tasks = list(map(_complete_splits, tasks))
        if entry.config.data.get("permutations"):
            tasks = _make_permuted_tasks(tasks[0])
        return cls(entry.name, dataset.classes, dataset.compute_digests(), tasks)

    @property
    def datasets(self) -> list[Dataset]:
        """The distinct data sets of `tasks`."""
        return list({task.data.classes: task.data for task in self.tasks}.values())


def read_if_available[T](read_fn: Callable[[], T], manifest: DataManifest) -> T | None:
    """Reads a completed data set, which only evaluation needs.

    Args:
        read_fn: Reads the data set, or raises `UserError`.
        manifest: The run's manifest.

    Returns:
        The result of `read_fn`. None if `manifest.reads_data` is False, or if `read_fn` raises
        `UserError`, which is logged.
    """
    if not manifest.reads_data:
        return None
    try:
        return read_fn()
    except UserError as error:
        log_message(f"{error} Its tasks are completed, so the run continues without it.")
        return None


def _format_class_names(classes: tuple[str, ...]) -> str:
    """Joins the first three class names with commas, and adds "..." if there are more."""
    names = ", ".join(classes[:_MAX_LISTED_CLASSES])
    return f"{names}, ..." if len(classes) > _MAX_LISTED_CLASSES else names


def _partition_classes(entry: TaskEntry, dataset: Dataset) -> list[tuple[str, Dataset]]:
    """Returns the name and data of each task."""
    labels = np.arange(len(dataset.classes))
    boundaries = _compute_task_boundaries(entry, len(labels))
    if not boundaries:
        return [(entry.name, dataset)]
    if entry.config.data.shuffle_classes:
        labels = np.random.default_rng(entry.config.seed).permutation(labels)
    subsets = map(dataset.select_classes, np.split(labels, boundaries))
    return [(f"{entry.name} {_format_class_names(subset.classes)}", subset) for subset in subsets]


def _compute_task_boundaries(entry: TaskEntry, class_count: int) -> list[int]:
    """Returns the index of the first class of each task after the first.

    The last count of `data.classes_per_task` repeats, and the last task has the remaining classes.
    """
    counts = entry.config.data.classes_per_task
    if counts == "all":
        return []
    *leading_counts, repeated_count = counts if isinstance(counts, tuple) else (counts,)
    prefix = f"{entry.name} has {class_count} classes, so data.classes_per_task={counts}"
    if sum(leading_counts) >= class_count:
        raise UserError(f"{prefix} leaves none for task {len(leading_counts) + 1}.")
    boundaries = list(itertools.accumulate(leading_counts))
    boundaries += range(sum(leading_counts) + repeated_count, class_count, repeated_count)
    if entry.config.data.scenario == "task" and 1 in np.diff([0, *boundaries, class_count]):
        raise UserError(
            f"{prefix} gives a task one class, which would always score 100% in"
            " data.scenario=task. Change either key."
        )
    return boundaries


def _make_permuted_tasks(task: ClassificationTask) -> list[ClassificationTask]:
    """Returns `data.permutations` tasks. Each permutation depends on the seed and its index."""
    config = task.config
    # A loaded run recomputes them, and NumPy keeps only `RandomState`'s stream across releases.
    return [
        task._replace(
            name=f"{task.name} permutation {index + 1}",
            permutation=np.random.RandomState([config.seed, index]).permutation(
                config.data.size**2
            ),
        )
        for index in range(config.data.permutations)
    ]


def _complete_splits(task: ClassificationTask) -> ClassificationTask:
    """Holds out validation items if the supplied ones lack the task's classes."""
    validation_share = task.config.data.validation_share
    if validation_share and not len(task.data.validation.labels):
        train, validation = _split_holdout(task.data.train, validation_share)
        task = task._replace(data=task.data._replace(train=train, validation=validation))
    for name, split in task.data.splits.items():
        if not len(split.labels) and (name != "validation" or validation_share):
            raise UserError(f"{task.name} has too few items: its {name} split is empty.")
    return task


def _get_natural_sort_key(name: str) -> list[int | str]:
    """Returns a key that sorts "9" before "10"."""
    parts = re.split(r"(\d+)", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _encode_labels(source: str, split_name: str, split: Split, classes: tuple[str, ...]) -> Split:
    """Replaces each class name with its index in `classes`."""
    class_names, inverse = np.unique(split.labels, return_inverse=True)
    if unknown_classes := set(map(str, class_names)) - set(classes):
        raise UserError(
            f"{source}: the {split_name} class {min(unknown_classes)!r} has no training items."
        )
    index_by_name = {name: index for index, name in enumerate(classes)}
    class_indices = np.array([index_by_name[name] for name in class_names], np.int32)
    return Split(split.items, class_indices[inverse])


def _compute_stratified_order(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Orders the items so that every prefix holds the same fraction of each class.

    Args:
        labels: `[N]` class indices.

    Returns:
        The `[N]` permutation and, in that order, each item's rank within its class and its class's
        size.
    """
    class_sizes = np.bincount(labels)[labels]
    ranks = np.zeros(len(labels), int)
    for label in np.unique(labels):
        ranks[labels == label] = range(np.sum(labels == label))
    order = np.lexsort((labels, ranks / class_sizes))
    return order, ranks[order], class_sizes[order]


def _limit_size(split: Split, max_items: int | str) -> Split:
    """Keeps a stratified prefix of `max_items` items, or every item if it is "all".

    The first two items of a class are always kept: one to train on and one to hold out.
    """
    order, ranks, _ = _compute_stratified_order(split.labels)
    limit = len(order) if max_items == "all" else int(max_items)
    in_prefix = np.arange(len(order)) < limit
    return split.select_items(order[in_prefix | (ranks < 2)])


def _split_holdout(split: Split, fraction: float) -> tuple[Split, Split]:
    """Returns `(rest, holdout)`, where `holdout` is the last `fraction` of each class.

    Unless `fraction` is 0, a class with two or more items is in both, however rare it is.
    """
    order, ranks, class_sizes = _compute_stratified_order(split.labels)
    in_suffix = np.arange(len(order)) >= len(order) - round(fraction * len(order))
    is_held_out = (in_suffix | (ranks == class_sizes - 1)) & (ranks > 0) & (fraction > 0)
    return split.select_items(order[~is_held_out]), split.select_items(order[is_held_out])
