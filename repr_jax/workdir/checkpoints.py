"""Numbered, checksummed checkpoints: named arrays and a JSON record.

The second newest is kept as a backup, in case the newest is damaged.
"""

import contextlib
import io
import json
import shutil
import zlib
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from repr_jax.utils.errors import UserError
from repr_jax.utils.files import PARTIAL_SUFFIX, RECOVERY_HINT, sync_to_disk, write_json
from repr_jax.utils.progress import log_message
from repr_jax.utils.types import JsonDict
from repr_jax.workdir.migrations import NamedArrays

_CHUNK_BYTES = 2**23  # Restoring an array that is a single chunk takes three times its size.


class CheckpointStore:
    """The checkpoints in one directory."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory.resolve()
        self._partial_path = self._directory / f"next{PARTIAL_SUFFIX}"
        handlers = ocp.type_handlers.create_type_handler_registry(
            # No array changes during a save, and a second copy of a replay takes gigabytes.
            (np.ndarray, ocp.type_handlers.NumpyHandler(deepcopy_host_arrays=False)),
            (jax.Array, ocp.type_handlers.ArrayHandler()),  # Orbax warns without this one.
        )
        self._orbax = ocp.Checkpointer(ocp.PyTreeCheckpointHandler(type_handler_registry=handlers))

    def save(self, arrays: NamedArrays, record: JsonDict, drop_older: bool = False) -> None:
        """Writes a checkpoint atomically.

        Args:
            arrays: At least one non-empty array.
            record: Stored beside the arrays, under the same checksum.
            drop_older: Writes the checkpoint twice, so that no older one remains as its backup.

        Raises:
            UserError: If the write fails. The previous checkpoint is then intact.
        """
        numbers = self._list_numbers()
        for number in numbers[1:]:
            shutil.rmtree(self._get_path(number))
        self._remove_partial()
        metadata = {"record": record, "crc32": _compute_crc32(arrays, record), "twice": drop_older}
        save_args = dict.fromkeys(arrays, ocp.SaveArgs(chunk_byte_size=_CHUNK_BYTES))
        try:
            with contextlib.redirect_stderr(io.StringIO()):  # Orbax's threads print any error too.
                self._orbax.save(self._partial_path / "arrays", arrays, save_args=save_args)
            write_json(self._partial_path / "record.json", metadata)
            sync_to_disk(*self._partial_path.rglob("*"), self._partial_path)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            self._remove_partial()
            cause = getattr(error, "strerror", None)
            cause = cause or str(error).partition(" [")[0].rpartition(": ")[2]
            raise UserError(
                f"Cannot save in {self._directory}: {cause}. {RECOVERY_HINT}"
            ) from error
        self._partial_path.rename(self._get_path(max(numbers, default=0) + 1))
        sync_to_disk(self._directory)
        if drop_older:
            self.save(arrays, record)

    def load_latest(self) -> tuple[NamedArrays, JsonDict] | None:
        """Reads the newest intact checkpoint, and deletes the damaged ones that are newer.

        Returns:
            Its arrays and record. None if there is none, or only a damaged first one.

        Raises:
            UserError: If every checkpoint is damaged. Nothing is deleted then.
        """
        self._remove_partial()
        numbers = self._list_numbers()
        for index, number in enumerate(numbers):
            if checkpoint := self._read_checkpoint(number):
                self._remove_damaged(numbers[:index], f"checkpoint {number}")
                arrays, metadata = checkpoint
                if metadata["twice"]:  # Its copy was never written, or has just been deleted.
                    self.save(arrays, metadata["record"])
                return arrays, metadata["record"]
        if numbers not in ([], [1]):
            raise UserError(
                f"Every checkpoint in {self._directory} is damaged. Restore that directory from a"
                " backup, or use a new workdir."
            )
        self._remove_damaged(numbers, "the start")
        return None

    def close(self) -> None:
        """Releases Orbax's resources."""
        self._orbax.close()

    def _read_checkpoint(self, number: int) -> tuple[NamedArrays, JsonDict] | None:
        try:
            metadata = json.loads((self._get_path(number) / "record.json").read_bytes())
            arrays = self._orbax.restore(self._get_path(number) / "arrays")
            is_intact = metadata["crc32"] == _compute_crc32(arrays, metadata["record"])
        except (MemoryError, PermissionError):
            raise
        except Exception:  # Orbax raises many types, including plain Exception.
            return None
        return (arrays, metadata) if is_intact and "twice" in metadata else None

    def _remove_damaged(self, numbers: list[int], fallback: str) -> None:
        for number in numbers:
            log_message(f"{self._get_path(number)} is damaged. Falling back to {fallback}.")
            shutil.rmtree(self._get_path(number))

    def _remove_partial(self) -> None:
        shutil.rmtree(self._partial_path, ignore_errors=True)

    def _list_numbers(self) -> list[int]:
        """Returns the checkpoints' numbers, newest first."""
        names = (path.name for path in self._directory.glob("*"))
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)

    def _get_path(self, number: int) -> Path:
        return self._directory / str(number)


def _compute_crc32(arrays: NamedArrays, record: JsonDict) -> int:
    """Orbax detects a truncated file, but not a changed byte of an array."""
    checksum = zlib.crc32(json.dumps(record).encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(np.ascontiguousarray(array).view(np.uint8).data, checksum)
    return checksum
