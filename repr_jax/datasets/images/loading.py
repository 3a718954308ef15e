"""Loads the image data sets that `config.tasks` names."""

import functools
from pathlib import Path

import numpy as np

from repr_jax.config.array_tasks import ARRAYS_PREFIX, get_task_arrays
from repr_jax.config.task_entries import TaskEntry
from repr_jax.config.task_ids import TFDS_PREFIX
from repr_jax.datasets.dataset import Dataset, DataSource, Split, read_if_available
from repr_jax.datasets.images.directories import read_class_directories
from repr_jax.datasets.images.npz import read_image_arrays, read_npz
from repr_jax.datasets.images.pixels import ImageFormat
from repr_jax.datasets.images.tfds import read_tfds
from repr_jax.datasets.manifest import DataManifest
from repr_jax.utils.errors import UserError
from repr_jax.utils.progress import log_message

_MIN_PIXEL_RANGE = 16


def load_image_sources(entries: list[TaskEntry], manifest: DataManifest) -> list[DataSource]:
    """Reads each entry's images, divides them into tasks and logs a summary.

    Args:
        entries: The entries of `config.tasks`.
        manifest: The run's manifest. The data of a completed entry may be missing.

    Returns:
        One source per entry.

    Raises:
        UserError: If the data of an entry that is not completed is missing or invalid.
    """
    pending_entries = entries[len(manifest.completed_classes) :]
    for entry in pending_entries:  # Report a mistyped path before any slow read.
        _check_path(entry.id)
    sources = [
        _load_completed_source(entry, classes, manifest)
        for entry, classes in zip(entries, manifest.completed_classes, strict=False)
    ]
    return sources + [_build_source(entry, _read_splits(entry)) for entry in pending_entries]


def get_image_format(entry: TaskEntry) -> ImageFormat:
    """Returns the format that `data.size`, `data.channels` and `data.pad` give an entry."""
    data_config = entry.config.data
    return ImageFormat(data_config.size, data_config.channels, _is_selected(entry, data_config.pad))


def _check_path(task_id: str) -> None:
    if task_id.startswith((TFDS_PREFIX, ARRAYS_PREFIX)):
        return
    path = Path(task_id)
    if not path.exists():
        raise UserError(
            f"There is no {path}. A task is tfds/NAME, an .npz, or a directory of class"
            " directories."
        )
    if path.is_file() and path.suffix.lower() != ".npz":
        raise UserError(
            f"{path} is neither an .npz nor a directory. If it is an archive, unpack it."
        )


def _is_selected(entry: TaskEntry, substrings: tuple[str, ...]) -> bool:
    """Returns whether `substrings` has "all" or, ignoring case, a part of the entry's name."""
    name = entry.name.lower()
    return "all" in substrings or any(substring.lower() in name for substring in substrings)


def _read_splits(entry: TaskEntry) -> dict[str, Split]:
    _check_path(entry.id)
    path, image_format = Path(entry.id), get_image_format(entry)
    if entry.id.startswith(ARRAYS_PREFIX):
        return read_image_arrays(get_task_arrays(entry.id), image_format, entry.id)
    if entry.id.startswith(TFDS_PREFIX):
        return read_tfds(entry.id.removeprefix(TFDS_PREFIX), image_format)
    try:
        if path.is_dir():
            return read_class_directories(path, image_format)
        return read_npz(path, image_format)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error


def _load_completed_source(
    entry: TaskEntry, classes: tuple[str, ...], manifest: DataManifest
) -> DataSource:
    splits = read_if_available(functools.partial(_read_splits, entry), manifest) or {}
    if "train" in splits:
        return _build_source(entry, splits)
    dataset = Dataset.from_remaining_splits(entry.id, classes, splits, entry.config.data)
    return DataSource.from_dataset(entry, dataset, _is_selected(entry, entry.config.data.flip))


def _build_source(entry: TaskEntry, splits: dict[str, Split]) -> DataSource:
    random_flip = _is_selected(entry, entry.config.data.flip)
    dataset = Dataset.from_splits(entry.id, splits, entry.config.data)
    for name, split in splits.items():
        _check_contrast(entry.id, name, split.items)
    summary = dataset.format_summary(sum(len(split.labels) for split in splits.values()))
    if random_flip:
        summary += "; random horizontal flips in training"
    log_message(f"{entry.name}: {summary}")
    return DataSource.from_dataset(entry, dataset, random_flip)


def _check_contrast(source: str, split_name: str, images: np.ndarray) -> None:
    if images.size and int(images.max()) - int(images.min()) <= _MIN_PIXEL_RANGE:
        raise UserError(
            f"{source}: the {split_name} images are nearly blank after conversion, with pixels from"
            f" {images.min()} to {images.max()} of 255. Scale them to fill their dtype's range"
            " (12-bit values saved in 16 bits do not), and drop any last channel that is not alpha."
        )
