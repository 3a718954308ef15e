"""Reads tensorflow-datasets without TensorFlow. Preparation, which needs it, is a subprocess."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from types import ModuleType

import numpy as np

from repr_jax.datasets.dataset import SPLIT_NAMES, Split
from repr_jax.datasets.images.pixels import ImageFormat
from repr_jax.utils.errors import UserError
from repr_jax.utils.paths import expand_user_path
from repr_jax.utils.progress import log_message

_MAX_STDERR_CHARACTERS = 2000


def get_data_directory() -> Path:
    """Returns `$TFDS_DATA_DIR`, or TFDS's default."""
    return expand_user_path(os.environ.get("TFDS_DATA_DIR", "~/tensorflow_datasets"))


def get_array_record_directory() -> Path:
    """Returns the directory for prepared data sets.

    It is separate from the user's TFRecords, because TFDS stores one file format per directory.
    """
    return get_data_directory() / "array_record"


def import_tfds() -> ModuleType:
    """Imports `tensorflow_datasets`, with its check for Google Compute Engine disabled."""
    os.environ.setdefault("NO_GCE_CHECK", "true")
    import tensorflow_datasets

    return tensorflow_datasets


def prepare_tfds(name: str) -> Path:
    """Returns a data set's directory, after downloading and preparing it if necessary."""
    return _find_prepared_directory(name) or _prepare_in_subprocess(name)


def read_tfds(name: str, image_format: ImageFormat) -> dict[str, Split]:
    """Reads a TFDS data set, after downloading and preparing it if necessary.

    Args:
        name: `NAME[/CONFIG][:VERSION]`, of a data set with `image` and `label` features.
        image_format: The format that every image is converted to.

    Returns:
        The labelled splits by canonical name, with `[N, H, W, C]` uint8 items labelled with class
        names.

    Raises:
        UserError: If it cannot be prepared, is too large or has no labelled train split.
    """
    directory = prepare_tfds(name)
    builder = import_tfds().builder_from_directory(directory)
    class_names = np.array(builder.info.features["label"].names)
    splits = {}
    for split in builder.info.splits:
        if split not in SPLIT_NAMES:
            continue
        records = builder.as_data_source(split=split)
        images = image_format.allocate_batch(len(records), f"tfds/{name}")
        labels = np.zeros(len(records), int)
        for index, record in enumerate(records):
            images[index] = image_format.convert_array(record["image"])
            labels[index] = record["label"]
        if labels.min() >= 0:  # A test split with withheld labels has -1.
            splits[SPLIT_NAMES[split]] = Split(images, class_names[labels])
    if "train" not in splits:
        raise UserError(f"tfds/{name} has no labelled split named train.")
    return splits


def _find_prepared_directory(name: str) -> Path | None:
    """Finds the newest prepared version. A name with no config resolves to the default config."""
    relative_path, _, version = name.partition(":")
    root = get_array_record_directory() / relative_path
    metadata_path = root / ".config/metadata.json"
    if metadata_path.exists():
        root /= json.loads(metadata_path.read_bytes())["default_config_name"]
    version_pattern = version or "[0-9]*.*.*[0-9]"
    directories = [path.parent for path in root.glob(f"{version_pattern}/dataset_info.json")]
    return max(directories, key=lambda path: list(map(int, path.name.split("."))), default=None)


def _prepare_in_subprocess(name: str) -> Path:
    root = get_array_record_directory()
    if importlib.util.find_spec("tensorflow") is None:
        raise UserError(
            f"tfds/{name} is not prepared in {root}, and preparing it needs TensorFlow: pip install"
            " 'repr-jax[tfds]'. Or copy that directory from another machine, or give an .npz or"
            " class directories in --config.tasks."
        )
    log_message(f"Preparing tfds/{name} in {root}")
    with tempfile.TemporaryDirectory() as temporary_directory:
        result_path = Path(temporary_directory, "result")
        command = [sys.executable, "-m", f"{__package__}.tfds_prepare", name, str(result_path)]
        # TensorFlow logs verbosely to stderr, so stderr is reported only after a crash.
        process = subprocess.run(command, stderr=subprocess.PIPE, text=True)
        if result_path.exists():
            result = result_path.read_text()
        else:
            result = process.stderr[-_MAX_STDERR_CHARACTERS:]
    if process.returncode:
        raise UserError(f"Cannot prepare tfds/{name}: {result}")
    return Path(result)
