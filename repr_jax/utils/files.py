"""File writes that a kill, a power failure or a full disk cannot leave half complete."""

import json
import os
import re
import uuid
import zlib
from pathlib import Path

from repr_jax.utils.errors import UserError
from repr_jax.utils.types import JsonValue

PARTIAL_SUFFIX = ".partial"
RECOVERY_HINT = "Once that is fixed, the same command resumes from the last valid checkpoint."
_MAX_NAME_BYTES = 200  # Of 255, which must also hold an extension and a temporary file's suffix.


def write_atomically(path: Path, content: bytes) -> None:
    """Writes `content` to a temporary file, syncs it and renames it to `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f"{path.name}.{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        partial_path.write_bytes(content)
        sync_to_disk(partial_path)
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def sync_to_disk(*paths: Path) -> None:
    """Flushes the files or directories at `paths` from the page cache to disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def sanitize_filename(text: str) -> str:
    """Converts `text` to a portable, shell-safe file name of at most 100 characters."""
    name = re.sub(r"[^\w=,+.-]+", "-", text).strip("-.")
    if len(name) <= 100 and len(name.encode()) <= _MAX_NAME_BYTES:
        return name
    prefix = name[:90].encode()[: _MAX_NAME_BYTES - 10].decode(errors="ignore")
    return f"{prefix}-{zlib.crc32(text.encode()):08x}"


def write_json(path: Path, value: JsonValue) -> None:
    """Writes `value` to `path` atomically, as indented JSON."""
    write_atomically(path, (json.dumps(value, indent=2) + "\n").encode())


def make_directory(directory: Path, purpose: str) -> None:
    """Creates `directory` and its parents, or raises a `UserError` that names its `purpose`."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"Cannot use {directory} as the {purpose}: {error.strerror}.") from error
