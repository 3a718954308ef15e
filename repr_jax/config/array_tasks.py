"""Entries of `tasks` that are arrays in memory. A config holds each as the id `arrays:NAME`."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import yaml

from repr_jax.utils.errors import UserError

ARRAYS_PREFIX = "arrays:"

_ENTRY_FORMS = (
    "An entry of tasks is (x, y), ((x_train, y_train), (x_test, y_test)), a dict with keys such as"
    " x_train and y_train or, for tables, a DataFrame. Give a list of entries, as in"
    " tasks=[(x, y)]."
)


class ArrayTaskId(str):
    """A task id that references the task's arrays. JSON and YAML store only the string.

    Attributes:
        arrays: The user's arrays, by the keys of an .npz. They are not copied.
    """

    arrays: dict[str, Any]

    @classmethod
    def create(cls, name: str, arrays: dict[str, Any]) -> Self:
        """Returns the id `arrays:NAME`."""
        task_id = cls(ARRAYS_PREFIX + name)
        task_id.arrays = arrays
        return task_id


# `ConfigDict.__repr__` dumps YAML, which would otherwise include every array.
yaml.add_representer(ArrayTaskId, lambda dumper, task_id: dumper.represent_str(str(task_id)))


def replace_arrays_with_id(entry: object, index: int, domain: str) -> object:
    """Moves the arrays of an entry of `tasks` into its id.

    Args:
        entry: An entry as the user wrote it.
        index: Its index in `tasks`. An entry with no `name` is named `data1`, `data2` and so on.
        domain: A key of `SCHEMA`.

    Returns:
        A dict of an `ArrayTaskId` and the entry's overrides, or `entry` if it has no arrays.

    Raises:
        UserError: If the arrays are in no supported form, or `domain` takes none.
    """
    fields = _convert_to_dict(entry)
    arrays = {key: value for key, value in fields.items() if _is_data_field(key, value)}
    if not arrays or "id" in fields:
        return entry
    if domain not in ("images", "tables"):
        raise UserError(f"tasks can have arrays only for images and tables, not for {domain}.")
    name = fields.pop("name", f"data{index + 1}")
    if not isinstance(name, str) or not name.strip():
        raise UserError(f"A task's name must be a non-empty string, not {name!r}.")
    overrides = {key: value for key, value in fields.items() if key not in arrays}
    return {"id": ArrayTaskId.create(name.strip(), arrays), **overrides}


def get_task_arrays(task_id: str) -> dict[str, Any]:
    """Returns the arrays of an `arrays:NAME` id.

    Raises:
        UserError: If `task_id` is a plain string, as in a stored config.
    """
    if not isinstance(task_id, ArrayTaskId):
        raise UserError(
            f"{task_id} names arrays in memory, which a workdir does not store. Pass them as"
            " tasks=[...] to repr_jax.get_config or repr_jax.evaluate."
        )
    return task_id.arrays


def check_no_array_tasks(task_ids: Iterable[str]) -> None:
    """Raises `UserError` if one of a sweep's `task_ids` names arrays in memory."""
    for task_id in task_ids:
        if task_id.startswith(ARRAYS_PREFIX):
            raise UserError(
                f"{task_id} is in this process's memory, which a sweep's workers cannot read. Save"
                " it with np.savez or DataFrame.to_csv and give the path in tasks, or call"
                " repr_jax.train once per run."
            )


def _convert_to_dict(entry: Any) -> dict[str, Any]:
    """Returns a mapping's items, the arrays of another form by .npz key, or {} for an id."""
    if isinstance(entry, Mapping):
        return dict(entry)
    if hasattr(entry, "columns"):  # A DataFrame that includes its label column.
        return {"x": entry}
    if isinstance(entry, list | tuple) and len(entry) == 2 and all(map(_is_pair, entry)):
        keys = ("x_train", "y_train", "x_test", "y_test")
        return dict(zip(keys, (*entry[0], *entry[1]), strict=True))
    if _is_pair(entry):
        return dict(zip(("x", "y"), entry, strict=True))
    if isinstance(entry, list | tuple) or _is_array(entry):
        raise UserError(f"tasks has an unsupported {type(entry).__name__}. {_ENTRY_FORMS}")
    return {}


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and bool(getattr(value, "ndim", 0))


def _is_pair(value: object) -> bool:
    """Returns whether `value` is `(x, y)`, where each is an array or a list."""
    if not isinstance(value, list | tuple) or len(value) != 2:
        return False
    return all(_is_array(part) or isinstance(part, list) for part in value)


def _is_data_field(key: object, value: object) -> bool:
    """An override has a dotted key or a mapping as its value, so it is never a data field."""
    return "." not in str(key) and (_is_array(value) or isinstance(value, list | tuple))
