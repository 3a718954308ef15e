"""Exclusive use of a workdir: one process, one config and no unrelated files."""

import contextlib
import dataclasses
import shlex
from collections.abc import Iterator
from pathlib import Path

from ml_collections import ConfigDict

from repr_jax.config.objects import is_object_name
from repr_jax.config.part_keys import list_custom_parts
from repr_jax.config.resolution import get_condition_name
from repr_jax.config.schema import flatten_config
from repr_jax.config.usage import is_key_used
from repr_jax.utils.errors import UserError
from repr_jax.utils.files import PARTIAL_SUFFIX, make_directory, write_json
from repr_jax.utils.locks import LOCK_FILENAME, DirectoryLock, lock_directory
from repr_jax.utils.types import JsonDict, JsonValue
from repr_jax.workdir.provenance import write_provenance
from repr_jax.workdir.reading import (
    check_data_hashes,
    check_format_version,
    count_started_entries,
    get_common_prefix_length,
    has_older_format,
    normalise_json,
    read_config,
    read_optional_json,
    strip_task_directories,
)
from repr_jax.workdir.status import record_status

_MUTABLE_KEY_PREFIXES = (
    "checkpoint.",
    "analysis.",
    "gym.subprocesses",
    "eval.stm_points",
    "eval.ltm_points",
)


@dataclasses.dataclass
class WorkdirClaim:
    """This process's exclusive right to write to a workdir.

    Attributes:
        workdir: The run's directory.
        lock: Its lock.
        config: The content of config.json, once `prepare_write` has been called.
        data_record: Likewise for data.json.
    """

    workdir: Path
    lock: DirectoryLock
    config: ConfigDict
    data_record: JsonDict
    _has_written_metadata: bool = False

    def prepare_write(self) -> None:
        """Checks the lock and, once, writes the run's metadata. Call it before writing any state.

        Raises:
            LockLostError: If another process has taken over the workdir.
        """
        self.lock.check_held()
        if not self._has_written_metadata:
            write_config(self.workdir, self.config)
            write_provenance(self.workdir, self.config)
            write_json(self.workdir / "data.json", self.data_record)
            self._has_written_metadata = True


@contextlib.contextmanager
def claim_workdir(
    workdir: Path, config: ConfigDict, data_record: JsonDict
) -> Iterator[WorkdirClaim]:
    """Locks `workdir` for a run, writes the run's metadata and records how the run ends.

    The metadata of a run in an older format is unchanged until `WorkdirClaim.prepare_write`. If its
    state cannot be restored, the release that wrote it can therefore still resume it.

    Args:
        workdir: The run's directory, which is created if it does not exist.
        config: The validated config.
        data_record: The content of data.json: `layout`, and `sources` with a hash of each split.

    Yields:
        The claim.

    Raises:
        UserError: If another process holds the lock, `check_workdir` fails or the data changed.
    """
    check_workdir(workdir, config)
    make_directory(workdir, "workdir")
    with lock_directory(workdir) as lock:
        check_workdir(workdir, config)  # Another process may have written before we got the lock.
        _remove_partial_files(workdir)
        shared_count = count_shared_tasks(workdir, config)
        sources = data_record["sources"]
        stored_sources = check_data_hashes(workdir, sources[:shared_count])[:shared_count]
        merged_sources = stored_sources + sources[len(stored_sources) :]
        claim = WorkdirClaim(workdir, lock, config, data_record | {"sources": merged_sources})
        if not has_older_format(workdir):
            claim.prepare_write()
        with record_status(workdir):
            yield claim


def check_workdir(workdir: Path, config: ConfigDict) -> None:
    """Raises `UserError` unless a run with `config` can start or resume in `workdir`."""
    changes = list_config_changes(workdir, config)
    if changes:
        lines = [
            f"{workdir} contains a run with a different config:",
            *(f"  {change}" for change in changes),
            "Revert these keys, choose a new workdir, or omit --config to resume with the stored"
            " config (and repeat any --teachers):",
            f"  repr-jax train --workdir={shlex.quote(str(workdir))}",
        ]
        if any(map(is_object_name, list_custom_parts(read_config(workdir)))):
            lines[-2:] = [
                "Revert these keys, or choose a new workdir. The digits after @ are a hash of a"
                " Python object's code and values, including the globals that it reads."
            ]
        raise UserError("\n".join(lines))


def list_config_changes(workdir: Path, config: ConfigDict) -> list[str]:
    """Lists the differences from the stored config that prevent resuming.

    Keys that cannot affect training or the final scores may change, and so may the tasks that have
    no completed visit.

    Args:
        workdir: A run's directory, an empty directory or a path that does not exist.
        config: The requested config.

    Returns:
        One line per differing key, with its stored and requested values.

    Raises:
        UserError: If `workdir` contains unrelated files, or a run in a newer format.
    """
    if not (workdir / "config.json").exists():
        _check_empty(workdir)
        return []
    check_format_version(workdir)
    try:
        stored = read_config(workdir)
    except UserError as error:
        raise UserError(f"{error} Choose an empty directory.") from None
    requested = flatten_config(normalise_json(config.to_dict()))
    stored["tasks"] = _read_stored_tasks(workdir)
    requested["tasks"] = _get_requested_tasks(config)
    # A label also lists the keys that depart from its condition, which are compared themselves.
    for flat_config in (stored, requested):
        flat_config["condition"] = get_condition_name(flat_config["condition"])
    is_sequential = "memory.kind" in requested and not requested.get("ltm.joint")
    fixed_count = max(count_started_entries(workdir), 1)  # The first task fixes the data layout.
    if is_sequential and count_shared_tasks(workdir, config) >= fixed_count:
        requested["tasks"] = stored["tasks"]
    flat_config = flatten_config(config)
    # A count for `memory.capacity` is unused by `compressed`, but replaces a stored size.
    uses_stored_capacity = "memory.capacity" in stored and is_key_used(
        "memory.capacity", flat_config | {"memory.capacity": stored["memory.capacity"]}
    )
    return [
        f"{key}: stored {stored.get(key)}, requested {requested.get(key)}"
        for key in sorted(stored.keys() | requested.keys())
        if stored.get(key) != requested.get(key)
        and not key.startswith(_MUTABLE_KEY_PREFIXES)
        and (is_key_used(key, flat_config) or (key == "memory.capacity" and uses_stored_capacity))
    ]


def write_config(workdir: Path, config: ConfigDict) -> None:
    """Writes config.json, and removes from data.json the data sets that it no longer lists.

    Args:
        workdir: The run's directory.
        config: A config that `check_workdir` has accepted.
    """
    data_record = read_optional_json(workdir / "data.json", "sources")
    if data_record and not has_same_tasks(workdir, config):
        shared_sources = data_record["sources"][: count_shared_tasks(workdir, config)]
        write_json(workdir / "data.json", data_record | {"sources": shared_sources})
    write_json(workdir / "config.json", config.to_dict())


def count_shared_tasks(workdir: Path, config: ConfigDict) -> int:
    """Returns the length of the common prefix of the stored tasks and `config.tasks`."""
    return get_common_prefix_length(_read_stored_tasks(workdir), _get_requested_tasks(config))


def has_same_tasks(workdir: Path, config: ConfigDict) -> bool:
    """Returns whether the stored tasks equal `config.tasks`, ignoring data directories."""
    return _read_stored_tasks(workdir) == _get_requested_tasks(config)


def _check_empty(workdir: Path) -> None:
    """Allows only the files left by a run that was killed before it wrote config.json."""
    patterns = (LOCK_FILENAME, f"{LOCK_FILENAME}.[0-9]*", f"config.json.*{PARTIAL_SUFFIX}")
    allowed_paths = {path for pattern in patterns for path in workdir.glob(pattern)}
    if workdir.is_dir() and set(workdir.iterdir()) - allowed_paths:
        raise UserError(
            f"{workdir} contains files that do not belong to a run. Choose an empty directory."
        )


def _remove_partial_files(workdir: Path) -> None:
    """Removes the temporary files of a killed process, where no other process writes."""
    for subdirectory in ("snapshots", "pictures"):
        for path in workdir.glob(f"{subdirectory}/task_*{PARTIAL_SUFFIX}"):
            path.unlink()


def _read_stored_tasks(workdir: Path) -> list[JsonValue]:
    if not (workdir / "config.json").exists():
        return []
    return strip_task_directories(read_config(workdir).get("tasks", []))


def _get_requested_tasks(config: ConfigDict) -> list[JsonValue]:
    return strip_task_directories(normalise_json(config.to_dict())["tasks"])
