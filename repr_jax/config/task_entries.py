"""The `tasks` key. An entry is a task id, or a dict of an `id`, a `name` and per-task overrides.

A game's entry may also have a `teacher`: the path of a teacher file.
"""

import os
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict, FrozenConfigDict

from repr_jax.config import validators
from repr_jax.config.array_tasks import ArrayTaskId, replace_arrays_with_id
from repr_jax.config.schema import SCHEMA, flatten_config, nest_config, validate_values
from repr_jax.config.task_ids import GYM_PREFIX, RING_TASK_IDS, canonicalise_task_id, get_task_name
from repr_jax.utils.errors import UserError, make_unknown_name_error
from repr_jax.utils.paths import make_absolute_path
from repr_jax.utils.types import FlatConfig

type NormalisedEntry = str | FlatConfig
"""An entry as a validated config holds it: a bare id, unless it has a name or overrides."""

_BUDGET_KEYS = ("ltm.steps", "generator.steps")
_DATASET_KEYS = (*_BUDGET_KEYS, "data.classes_per_task", "data.max_items", "data.max_test_items")
_TABLE_FILE_KEYS = ("data.header", "data.decimal", "data.label", "data.ignore")
_PER_TASK_KEYS = {
    "games": (
        *_BUDGET_KEYS,
        "stm.steps",
        "stm.network.init",
        "stm.pqn.discount",
        "stm.pqn.trace_decay",
        "stm.pqn.optimiser.learning_rate",
        "eval.stm_points",
        "eval.ltm_points",
        *(key for key in SCHEMA["games"] if key.startswith("env.")),
    ),
    "images": _DATASET_KEYS,
    "tables": (*_DATASET_KEYS, *_TABLE_FILE_KEYS),
    "density": (
        "generator.steps",
        "study.draws",
        "data.columns",
        "data.balance",
        *_TABLE_FILE_KEYS,
    ),
    "consolidation": (),
}
_TASK_EXAMPLES = {
    "games": "game, as in atari/pong,atari/boxing",
    "images": "dataset, as in a.npz,b.npz",
    "tables": "table, as in a.csv,b.csv",
    "density": "table, as in gaussians/2,a.csv",
    "consolidation": "pair of tasks: rings/a,rings/b",
}


class TaskEntry(NamedTuple):
    """One entry of `config.tasks`, resolved.

    Attributes:
        id: The canonical task id, or the absolute path of the data.
        name: The task's name in results.
        config: The shared config with the entry's overrides applied, without `tasks`.
        teacher: The absolute path of the teacher file that the entry names, if any.
    """

    id: str
    name: str
    config: FrozenConfigDict
    teacher: Path | None = None


def normalise_task_entries(tasks: object, domain: str) -> tuple[NormalisedEntry, ...]:
    """Validates the value of `tasks`.

    Args:
        tasks: A sequence of entries, a comma-separated string of ids, or one path.
        domain: A key of `SCHEMA`.

    Returns:
        The entries, with canonical ids and flat, validated overrides.

    Raises:
        UserError: If there is no entry, an entry is invalid, or the tasks are incompatible.
    """
    if isinstance(tasks, os.PathLike):
        tasks = [tasks]
    if isinstance(tasks, str):
        tasks = [task_id for task_id in tasks.split(",") if task_id.strip()]
    if not isinstance(tasks, list | tuple) or not tasks:
        raise UserError(f"tasks must list at least one {_TASK_EXAMPLES[domain]}.")
    tasks = [replace_arrays_with_id(entry, index, domain) for index, entry in enumerate(tasks)]
    entries = tuple(_normalise_entry(entry, domain) for entry in tasks)
    families = sorted({_get_entry_id(entry).partition("/")[0] for entry in entries})
    if domain == "games" and len(families) > 1:
        raise UserError(f"tasks mixes {' and '.join(families)}, whose states differ in shape.")
    if domain == "consolidation" and entries != RING_TASK_IDS:
        raise UserError(f"tasks must be {','.join(RING_TASK_IDS)}: this study has two fixed tasks.")
    return entries


def remove_entry_keys(tasks: object, keys: Container[str]) -> object:
    """Removes `keys` from every entry of `tasks`, which need not be normalised or valid."""
    if not isinstance(tasks, list | tuple):
        return tasks
    return [
        {key: value for key, value in flatten_config(entry).items() if key not in keys}
        if isinstance(entry, Mapping | ConfigDict)
        else entry
        for entry in tasks
    ]


def inherit_entry_keys(tasks: object, base_tasks: object, domain: str) -> list[NormalisedEntry]:
    """Replaces each bare id in `tasks` by the entry with that id in `base_tasks`, if any.

    Args:
        tasks: An override of the `tasks` key.
        base_tasks: The value that it overrides. Each entry is inherited at most once, in order.
        domain: A key of `SCHEMA`.

    Returns:
        The normalised entries.
    """
    candidates: list[NormalisedEntry] = []
    if isinstance(base_tasks, list | tuple) and base_tasks:
        candidates += normalise_task_entries(base_tasks, domain)
    entries = []
    for entry in normalise_task_entries(tasks, domain):
        candidate_ids = [_get_entry_id(candidate) for candidate in candidates]
        if isinstance(entry, str) and not isinstance(entry, ArrayTaskId) and entry in candidate_ids:
            entries.append(candidates.pop(candidate_ids.index(entry)))
        else:
            entries.append(entry)
    return entries


def relocate_task_entries(
    tasks: Sequence[NormalisedEntry], new_tasks: Sequence[NormalisedEntry]
) -> list[NormalisedEntry]:
    """Updates the paths of data that has moved, keeping each entry's name and overrides.

    Args:
        tasks: The entries with the old paths.
        new_tasks: Entries with the new paths. One replaces the path at the same index in `tasks`
            if their file names are equal.

    Returns:
        `tasks`, with those paths replaced.
    """
    relocated = list(tasks)
    for index, (entry, new_entry) in enumerate(zip(tasks, new_tasks, strict=False)):
        task_id, new_id = _get_entry_id(entry), _get_entry_id(new_entry)
        path, new_path = Path(task_id), Path(new_id)
        has_moved = path.is_absolute() and new_path.is_absolute() and path.name == new_path.name
        if has_moved or new_id == task_id:  # An equal `ArrayTaskId` supplies the arrays.
            relocated[index] = new_id if isinstance(entry, str) else entry | {"id": new_id}
    return relocated


def check_repeated_tasks(tasks: Sequence[NormalisedEntry], shared_config: FlatConfig) -> None:
    """Checks that entries with the same name, which revisit one task, define the same environment.

    Args:
        tasks: The normalised entries.
        shared_config: The validated values of the other keys.

    Raises:
        UserError: If they differ, if a dataset is repeated, or if `env.options` is set for a task
            that is not a Gymnasium environment.
    """
    environments: dict[str, tuple[str, FlatConfig]] = {}
    for task_id, name, overrides in split_task_entries(tasks):
        if shared_config["domain"] != "games" and name in environments:
            raise UserError(f"tasks has {name!r} twice. Only a game can be repeated.")
        task_config = shared_config | overrides
        env_config = {key: value for key, value in task_config.items() if key.startswith("env.")}
        has_options = any(key.startswith("env.options.") for key in env_config)
        if has_options and not task_id.startswith(GYM_PREFIX):
            raise UserError(f"env.options are arguments for gym/ID, and {task_id} takes none.")
        if environments.setdefault(name, (task_id, env_config)) != (task_id, env_config):
            raise UserError(
                f"tasks has {name!r} twice, with different ids or env values. Give the entries"
                " distinct names, or make them equal to repeat the task."
            )


def split_task_entries(tasks: Sequence[NormalisedEntry]) -> Iterator[tuple[str, str, FlatConfig]]:
    """Yields `(id, name, overrides)` for each normalised entry."""
    task_ids = [_get_entry_id(entry) for entry in tasks]
    for task_id, entry in zip(task_ids, tasks, strict=True):
        overrides = {} if isinstance(entry, str) else dict(entry)
        overrides.pop("id", None)
        overrides.pop("teacher", None)
        name = overrides.pop("name", None) or get_task_name(task_id, task_ids)
        yield task_id, name, overrides


def read_task_entries(config: ConfigDict) -> Iterator[TaskEntry]:
    """Yields a `TaskEntry` for each entry of a validated config's `tasks`."""
    shared_config = _flatten_shared_config(config)
    entries = zip(split_task_entries(config.tasks), list_teacher_paths(config.tasks), strict=True)
    for (task_id, name, overrides), teacher in entries:
        task_config = FrozenConfigDict(nest_config(shared_config | overrides))
        yield TaskEntry(task_id, name, task_config, teacher)


def list_teacher_paths(tasks: Sequence[NormalisedEntry]) -> list[Path | None]:
    """Returns the teacher file that each normalised entry names, or None."""
    return [
        None if isinstance(entry, str) or "teacher" not in entry else Path(entry["teacher"])
        for entry in tasks
    ]


def get_shared_config(config: ConfigDict) -> FrozenConfigDict:
    """Returns a hashable copy of `config` without `tasks`."""
    return FrozenConfigDict(nest_config(_flatten_shared_config(config)))


def _flatten_shared_config(config: ConfigDict) -> FlatConfig:
    return {key: value for key, value in flatten_config(config).items() if key != "tasks"}


def _get_entry_id(entry: NormalisedEntry) -> str:
    return entry if isinstance(entry, str) else entry["id"]


def _normalise_entry(entry: object, domain: str) -> NormalisedEntry:
    if not isinstance(entry, Mapping | ConfigDict):
        return _normalise_task_id(entry, "A task", domain)
    overrides = flatten_config(entry)
    task_id = _normalise_task_id(overrides.pop("id", None), "A task's id", domain)
    if not overrides:
        return task_id
    normalised = {"id": task_id}
    if "name" in overrides:
        normalised["name"] = validators.validate_string("A task's name", overrides.pop("name"))
    entry_keys = ("id", "name", "teacher") if domain == "games" else ("id", "name")
    if "teacher" in overrides and "teacher" in entry_keys:
        path = _validate_string_or_path("A task's teacher", overrides.pop("teacher"))
        normalised["teacher"] = make_absolute_path(path)
    for key in overrides:
        if key not in _PER_TASK_KEYS[domain] and not key.startswith("env.options."):
            raise make_unknown_name_error("task key", key, (*entry_keys, *_PER_TASK_KEYS[domain]))
    return normalised | validate_values(overrides, domain)


def _normalise_task_id(task_id: object, label: str, domain: str) -> str:
    return canonicalise_task_id(_validate_string_or_path(label, task_id), domain)


def _validate_string_or_path(label: str, value: object) -> str:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    return validators.validate_string(label, value)
