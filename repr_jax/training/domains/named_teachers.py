"""The teachers that the entries of `config.tasks` name with their `teacher` key."""

import hashlib
from collections.abc import Callable

from repr_jax.config.consistency import check_consistency
from repr_jax.config.schema import flatten_config
from repr_jax.config.task_entries import TaskEntry
from repr_jax.envs.protocols import EnvFactory
from repr_jax.training.teacher_file import LoadedTeacher, load_teacher
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import JsonDict


class NamedTeachers:
    """Reads each file once, on first use, so that a later change to it cannot affect the process.

    A completed visit does not need its file, which may therefore be missing.
    """

    def __init__(
        self,
        entries: list[TaskEntry],
        make_env_factory: Callable[[TaskEntry], EnvFactory],
        completed_count: int,
    ) -> None:
        self._entries, self._make_env_factory = entries, make_env_factory
        self._completed_count = completed_count
        self._teachers: dict[int, LoadedTeacher] = {}

    def load(self, index: int) -> LoadedTeacher | None:
        """Returns the teacher that the entry at `index` names, if any. See `load_teacher`."""
        entry = self._entries[index]
        if entry.teacher and index not in self._teachers:
            env_factory = self._make_env_factory(entry)
            teacher = load_teacher(entry.teacher, entry.id, env_factory, entry.config)
            _check_generator(entry, teacher)
            self._teachers[index] = teacher
        return self._teachers.get(index)

    def load_pending(self) -> list[LoadedTeacher]:
        """Returns the named teachers of the visits that are not complete, which checks them."""
        indices = range(self._completed_count, len(self._entries))
        return [teacher for index in indices if (teacher := self.load(index))]

    def describe_sources(self, is_joint: bool) -> list[JsonDict]:
        """Returns `sources` of data.json, with a record per entry.

        With `is_joint`, the entries after the first share its visit. Otherwise the list is empty
        unless a teacher is named.
        """
        if not is_joint and not any(entry.teacher for entry in self._entries):
            return []
        self.load_pending()  # A missing file would otherwise be recorded without a hash.
        return [
            {
                "name": entry.id,
                "visits": 0 if is_joint and index else 1,
                "classes": [],
                "sha256": _hash_teacher(entry),
            }
            for index, entry in enumerate(self._entries)
        ]


def _check_generator(entry: TaskEntry, teacher: LoadedTeacher) -> None:
    """A short-term GRIm generator reads a layer of the teacher, or of its twin."""
    if entry.config.generator.grim.mismatch:
        raise UserError(
            f"generator.grim.mismatch trains two teachers that differ only in their random numbers,"
            f" and {entry.name} names a teacher file. Remove its teacher key."
        )
    network_values = flatten_config(teacher.model.network.config, "stm.network.")
    try:
        check_consistency(flatten_config(entry.config) | network_values, {})
    except UserError as error:
        raise UserError(f"With {teacher.path} as the STM of {entry.name}: {error}") from None


def _hash_teacher(entry: TaskEntry) -> dict[str, str]:
    if not entry.teacher or not entry.teacher.is_file():
        return {}
    return {"teacher": hashlib.sha256(entry.teacher.read_bytes()).hexdigest()}
