"""The LTM after each task and, if inference needs it, the memory's state."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, get_args

from repr_jax.utils.types import PyTree
from repr_jax.workdir.migrations import FORMAT_VERSION, migrate_arrays
from repr_jax.workdir.reading import read_config
from repr_jax.workdir.serialization import check_all_read, load_npz, pop_subtree, save_npz

SnapshotPart = Literal["ltm", "generator", "memory"]


def save_snapshot(workdir: Path, visit: int, parts: Mapping[SnapshotPart, PyTree]) -> None:
    """Writes the snapshot after the visit with index `visit`."""
    save_npz(_get_path(workdir, visit), {"format": FORMAT_VERSION, **parts})


def load_snapshot[Tree](workdir: Path, visit: int, part: SnapshotPart, template: Tree) -> Tree:
    """Reads one part of the snapshot after the visit at index `visit`, as `template`."""
    arrays = load_npz(_get_path(workdir, visit))
    version = int(arrays.pop("format", 1))
    arrays = migrate_arrays(arrays, version, read_config(workdir))
    check_all_read(name for name in arrays if name.partition(".")[0] not in get_args(SnapshotPart))
    return pop_subtree(arrays, part, template)


def remove_snapshot(workdir: Path, visit: int) -> None:
    """Deletes the snapshot after the visit at index `visit`, if there is one."""
    _get_path(workdir, visit).unlink(missing_ok=True)


def _get_path(workdir: Path, visit: int) -> Path:
    return workdir / "snapshots" / f"task_{visit}.npz"
