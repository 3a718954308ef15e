"""Expansion of user-supplied paths."""

import os
from pathlib import Path


def expand_user_path(path: str | os.PathLike[str]) -> Path:
    """Expands `~`. Like a shell, and unlike `Path.expanduser`, leaves an unknown `~user` as is."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def make_absolute_path(path: str) -> str:
    """Returns `path` as a config stores it, so that a run resumes from any working directory."""
    return os.path.normpath(expand_user_path(path).absolute())
