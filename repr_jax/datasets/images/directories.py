"""Reads images stored as `CLASS/image` or `SPLIT/CLASS/image`."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from repr_jax.datasets.dataset import SPLIT_NAMES, Split
from repr_jax.datasets.images.pixels import ImageFormat
from repr_jax.utils.errors import UserError
from repr_jax.utils.progress import log_message

_EXTENSIONS = {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_EXTENSIONS |= {".pbm", ".pgm", ".ppm"}


def read_class_directories(root: Path, image_format: ImageFormat) -> dict[str, Split]:
    """Reads a tree of image files, and logs how many other files it skips.

    Args:
        root: Contains one directory per class, or train, validation and test directories that do.
        image_format: The format that every image is converted to.

    Returns:
        The splits by canonical name, with `[N, H, W, C]` uint8 items labelled with class names.

    Raises:
        UserError: If the layout is ambiguous, an image is unreadable or the data is too large.
    """
    files_by_split = {
        split: _list_labelled_images(directory, allow_empty=split != "train")
        for split, directory in _find_split_directories(root).items()
    }
    image_format.check_memory(sum(map(len, files_by_split.values())), str(root))
    return {
        split: _decode_images(files, image_format, root)
        for split, files in files_by_split.items()
        if files
    }


def _is_ignored(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _list_subdirectories(directory: Path) -> list[Path]:
    return sorted(
        path for path in directory.iterdir() if path.is_dir() and not _is_ignored(path.name)
    )


def _find_split_directories(root: Path) -> dict[str, Path]:
    directories = _list_subdirectories(root)
    split_directories = {path for path in directories if path.name.lower() in SPLIT_NAMES}
    # "train" can also be a class, as in "bus, car, train". It then has no subdirectories.
    has_nested_split = any(map(_list_subdirectories, split_directories))
    if not directories or (len(split_directories) < len(directories) and not has_nested_split):
        return {"train": root}
    by_split = {SPLIT_NAMES[path.name.lower()]: path for path in sorted(split_directories)}
    if len(by_split) < len(directories):
        names = ", ".join(path.name for path in directories)
        raise UserError(
            f"{root} contains {names}. Keep at most one directory each for train, validation and"
            " test, and no other."
        )
    return by_split


def _list_labelled_images(directory: Path, allow_empty: bool) -> list[tuple[Path, str]]:
    """Returns `(path, class name)` pairs, in the same order on every platform."""
    if allow_empty and not _list_files(directory):
        return []
    class_directories = _list_subdirectories(directory)
    if not class_directories:
        raise UserError(
            f"{directory} has no class directories. Put each class's images in a subdirectory."
        )
    _check_not_splits(directory, class_directories)
    images = []
    other_files = [path for path in directory.iterdir() if path.is_file()]
    for class_directory in class_directories:
        files = _list_files(class_directory)
        image_files = [path for path in files if path.suffix.lower() in _EXTENSIONS]
        if not image_files and (files or not allow_empty):
            raise UserError(f"{class_directory} has no images ({' '.join(sorted(_EXTENSIONS))}).")
        images += [(path, class_directory.name) for path in image_files]
        other_files += [path for path in files if path.suffix.lower() not in _EXTENSIONS]
    if skipped := [path for path in other_files if not _is_ignored(path.name)]:
        log_message(
            f"Skipped {len(skipped):,} files that are not images in a class directory, such as"
            f" {min(skipped)}"
        )
    return images


def _check_not_splits(directory: Path, class_directories: list[Path]) -> None:
    """Rejects directories with the same subdirectories: they are more likely to be splits."""
    child_names = [
        {path.name for path in _list_subdirectories(class_directory)}
        for class_directory in class_directories
    ]
    common_names = set.intersection(*child_names)
    if len(common_names) > 1:
        raise UserError(
            f"In {directory}, {class_directories[0].name} and each sibling directory contain"
            f" {min(common_names)} and {max(common_names)}, so it is ambiguous which are the"
            " classes. Use the layout CLASS/image, or train/CLASS/image and test/CLASS/image."
        )


def _list_files(directory: Path) -> list[Path]:
    """Lists files recursively, following symlinks."""
    files = []
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        subdirectories[:] = [name for name in subdirectories if not _is_ignored(name)]
        files += [Path(parent, name) for name in names if not _is_ignored(name)]
    return sorted(files, key=Path.as_posix)


def _decode_images(files: list[tuple[Path, str]], image_format: ImageFormat, root: Path) -> Split:
    images = image_format.allocate_batch(len(files), str(root))

    def decode_image(index: int) -> None:
        path = files[index][0]
        try:
            with Image.open(path) as image:
                images[index] = image_format.convert_image(image)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            raise UserError(f"Cannot read the image {path}: {error}.") from error

    with ThreadPoolExecutor() as executor:
        list(executor.map(decode_image, range(len(files))))
    return Split(images, np.array([class_name for _, class_name in files]))
