"""The keys and the labels of named arrays, from an .npz or from memory."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from repr_jax.datasets.dataset import SPLIT_NAMES
from repr_jax.utils.errors import UserError

_ROLES = {
    **dict.fromkeys(("x", "images", "image", "imgs", "data"), "inputs"),
    **dict.fromkeys(("y", "labels", "label", "targets", "target"), "labels"),
}
_KEY_PATTERN = re.compile(
    rf"(?P<prefix>{'|'.join(SPLIT_NAMES)})?(?P<role>{'|'.join(_ROLES)})"
    rf"(?P<suffix>{'|'.join(SPLIT_NAMES)})?"
)


def group_keys_by_split(keys: Iterable[str], source: str) -> dict[str, dict[str, str]]:
    """Returns the recognised `keys` by split name, and then by role: "inputs" or "labels".

    Raises:
        UserError: If two keys have the same split and role. It names `source`.
    """
    keys_by_split: dict[str, dict[str, str]] = {}
    for key in keys:
        if match := _KEY_PATTERN.fullmatch(re.sub("[-_ ]", "", str(key).lower())):
            split = SPLIT_NAMES[match["prefix"] or match["suffix"] or "train"]
            keys_by_role = keys_by_split.setdefault(split, {})
            existing_key = keys_by_role.setdefault(_ROLES[match["role"]], key)
            if existing_key != key:
                raise UserError(f"{source} has both {existing_key} and {key}. Keep one.")
    return keys_by_split


def convert_to_numpy(values: Any, source: str) -> np.ndarray:
    """Converts an array of any library, or nested lists, without a copy where possible.

    Raises:
        UserError: If NumPy cannot convert `values`, such as a ragged list. It names `source`.
    """
    try:
        array = np.asarray(values)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"{source} cannot be converted to a NumPy array: {error}") from error
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def convert_to_class_names(labels: np.ndarray, source: str) -> np.ndarray:
    """Converts `[N]`, `[N, 1]` or one-hot `[N, K]` labels to `[N]` strings."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim != 1:
        raise UserError(
            f"{source} has shape {labels.shape}. Give one class per image or row, or one-hot rows."
        )
    if labels.dtype == object:
        if not all(isinstance(label, str | int | np.integer) for label in labels):
            raise UserError(f"{source} has labels that are missing, or not integers or strings.")
    elif labels.dtype.kind == "f":
        if not (np.isfinite(labels) & (labels == labels.round())).all():
            raise UserError(f"{source} has labels that are NaN or not integers.")
        labels = labels.astype(np.int64)
    if labels.dtype.kind == "S":
        return np.char.decode(labels, errors="backslashreplace")
    return labels.astype(str)
