"""Reads images and labels from a NumPy .npz file, or from arrays in memory with its keys."""

import contextlib
import zipfile
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from repr_jax.datasets.arrays import convert_to_class_names, convert_to_numpy, group_keys_by_split
from repr_jax.datasets.dataset import Split
from repr_jax.datasets.images.pixels import ImageFormat, check_byte_count
from repr_jax.utils.errors import UserError

_RANGE_TOLERANCE = 1e-3  # Scaled or resized floats can exceed their range by this much.


def read_npz(path: Path, image_format: ImageFormat) -> dict[str, Split]:
    """Reads the splits of an .npz file.

    Args:
        path: A file with keys such as `x_train` and `y_train`, or `test_images` and `test_labels`.
        image_format: The format that every image is converted to.

    Returns:
        The splits by canonical name, with `[N, H, W, C]` uint8 items labelled with class names.

    Raises:
        UserError: If the file is corrupt or too large, or its keys or arrays are ambiguous.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            byte_count = sum(member.file_size for member in archive.infolist())
        check_byte_count(byte_count, f"{path}, uncompressed,")
        with np.load(path) as npz_file:
            split_keys = _find_split_keys(str(path), npz_file.files)
            used_keys = [key for pair in split_keys.values() for key in pair]
            arrays = {key: _load_array(path, npz_file, key) for key in used_keys}
            _check_unused_keys(str(path), npz_file, used_keys)
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(f"{path} is not a valid .npz: {error}.") from error
    return _convert_splits(arrays, split_keys, image_format, str(path))


def read_image_arrays(
    arrays: Mapping[str, Any], image_format: ImageFormat, source: str
) -> dict[str, Split]:
    """Reads `arrays` as `read_npz` reads a file with those keys. Errors name `source`."""
    split_keys = _find_split_keys(source, arrays)
    used_keys = [key for pair in split_keys.values() for key in pair]
    _check_unused_keys(source, arrays, used_keys)
    numpy_arrays = {key: convert_to_numpy(arrays[key], f"{source}: {key}") for key in used_keys}
    check_byte_count(sum(array.nbytes for array in numpy_arrays.values()), source)
    return _convert_splits(numpy_arrays, split_keys, image_format, source)


def convert_image_arrays(
    arrays: dict[str, np.ndarray], image_format: ImageFormat, source: str
) -> dict[str, np.ndarray]:
    """Converts batches of images to `image_format`.

    Args:
        arrays: Batches by name, each `[N, H, W]`, `[N, H, W, C]` or `[N, C, H, W]` with C <= 4. All
            must share one pixel range: 0..1, -1..1, 0..255 or, for uint16, 0..65535.
        image_format: The output format.
        source: Names the data in error messages.

    Returns:
        `[N, size, size, channels]` uint8 batches, with the keys of `arrays`.

    Raises:
        UserError: If a shape or pixel range is unsupported, or the ranges differ.
    """
    batches = {key: _to_channels_last(images, f"{source}: {key}") for key, images in arrays.items()}
    low, high = _infer_pixel_range(source, list(batches.values()))
    converted = {}
    for key, images in batches.items():
        if (images.dtype, high) != (np.uint8, 255):
            scaled = (images.astype(np.float32) - low) * (255 / (high - low))
            images = scaled.round().clip(0, 255).astype(np.uint8)
        converted[key] = image_format.convert_batch(images, source)
    return converted


def _convert_splits(
    arrays: dict[str, np.ndarray],
    split_keys: dict[str, tuple[str, str]],
    image_format: ImageFormat,
    source: str,
) -> dict[str, Split]:
    image_arrays = {images_key: arrays[images_key] for images_key, _ in split_keys.values()}
    converted = convert_image_arrays(image_arrays, image_format, source)
    splits = {}
    for split, (images_key, labels_key) in split_keys.items():
        images = converted[images_key]
        labels = convert_to_class_names(arrays[labels_key], f"{source}: {labels_key}")
        if len(images) != len(labels):
            raise UserError(
                f"{source}: {images_key} has {len(images):,} images, in an array of shape"
                f" {arrays[images_key].shape}, but {labels_key} has {len(labels):,} labels."
            )
        splits[split] = Split(images, labels)
    return splits


def _load_array(path: Path, npz_file: NpzFile, key: str) -> np.ndarray:
    try:
        return npz_file[key]
    except ValueError as error:
        raise UserError(
            f"{path}: {key} contains Python objects, which are not loaded. Save text labels with"
            " .astype(str), and put images of mixed sizes in class directories."
        ) from error


def _check_unused_keys(source: str, arrays: Mapping[str, Any], used_keys: list[str]) -> None:
    """Rejects images under an unrecognised key: they are probably a split that would be lost."""
    for key in arrays:
        with contextlib.suppress(ValueError):  # An object array cannot be loaded.
            if key not in used_keys and np.ndim(arrays[key]) >= 3:
                raise UserError(
                    f"{source}: {key} has the shape of images, but names no known split. Rename it"
                    " x_val or x_test, with its labels as y_val or y_test, or remove it."
                )


def _find_split_keys(source: str, keys: Collection[str]) -> dict[str, tuple[str, str]]:
    """Returns `(images key, labels key)` by split name."""
    keys_by_split = group_keys_by_split(keys, source)
    for split in keys_by_split or ["train"]:
        for role, noun in (("inputs", "images"), ("labels", "labels")):
            if role not in keys_by_split.get(split, {}):
                raise UserError(
                    f"{source} has no {split}_{noun}, by that name or by the Keras name (x_{split},"
                    f" y_{split}). Its keys are: {', '.join(map(str, keys)) or 'none'}."
                )
    return {split: (roles["inputs"], roles["labels"]) for split, roles in keys_by_split.items()}


def _to_channels_last(images: np.ndarray, source: str) -> np.ndarray:
    if images.dtype.kind not in "biuf" or not images.size:
        raise UserError(
            f"{source} has no pixels: its dtype is {images.dtype} and its shape is {images.shape}."
        )
    if images.ndim == 3:
        return images[..., None]
    if images.ndim == 4 and images.shape[3] <= 4:
        return images
    if images.ndim == 4 and images.shape[1] <= 4:
        return np.moveaxis(images, 1, 3)
    raise UserError(
        f"{source} has shape {images.shape}. Reshape it to (images, height, width), with up to 4"
        " channels before or after the height and width."
    )


def _infer_pixel_range(source: str, arrays: list[np.ndarray]) -> tuple[int, int]:
    """Returns the values of black and white, which must be the same for all of `arrays`."""
    ranges = {_find_narrowest_range(source, array) for array in arrays}
    if len(ranges) > 1:
        range_list = " and ".join(f"{low}..{high}" for low, high in sorted(ranges))
        raise UserError(f"{source} has splits scaled to {range_list}. Scale all to one range.")
    return ranges.pop()


def _find_narrowest_range(source: str, array: np.ndarray) -> tuple[int, int]:
    min_value, max_value = float(array.min()), float(array.max())
    candidates = [(0, 1), (-1, 1), (0, 255)]
    if array.dtype == np.uint16:
        candidates.append((0, 65_535))
    for low, high in candidates:
        if low - _RANGE_TOLERANCE <= min_value and max_value <= high + _RANGE_TOLERANCE:
            return low, high
    raise UserError(
        f"{source} has pixels from {min_value:g} to {max_value:g}. Scale them to 0..255, 0..1 or"
        " -1..1, with no NaN, and do not standardise them."
    )
