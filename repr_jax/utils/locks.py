"""Exclusive locks on a directory, which may be on a cluster's shared file system.

A lock is an `flock` and a lease. The `flock` is released as soon as its process dies, but a file
system may lack it or enforce it only within one node. The lease is a file whose modification time
its holder refreshes, and it expires when the refreshes stop.

Lease files are numbered, and the highest number is the current lease. A successor creates the next
number exclusively, so only one of several can win. `filelock.SoftFileLease` instead replaces an
expired lease with `RENAME_EXCHANGE`, and never does so where that is missing, as on NFS.
"""

import contextlib
import errno
import os
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import filelock

from repr_jax.utils.errors import UserError
from repr_jax.utils.progress import log_message
from repr_jax.utils.signals import raise_if_stop_requested

LOCK_FILENAME = ".lock"
LEASE_SECONDS = 60.0
HEARTBEAT_SECONDS = 5.0
_FLOCK_TIMEOUT_SECONDS = 0.5  # Not zero, because `is_locked` holds the `flock` briefly.
_NO_FLOCK_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)  # 524 is Linux's ENOTSUPP.
_RELEASED_CONTENT = b"released\n"


class LockLostError(UserError):
    """Another process took over the lease while its holder was suspended or disconnected."""


class DirectoryLock(NamedTuple):
    """A lock that this process has acquired."""

    directory: Path
    lease_number: int

    def check_held(self) -> None:
        """Raises `LockLostError` if the lease has a successor. Call it before each write."""
        if _get_lease_number(self.directory) != self.lease_number:
            raise LockLostError(
                f"This process stops, because it no longer holds the lock of {self.directory}."
                f" Another process takes over a lock that is not refreshed for {LEASE_SECONDS:g}"
                " seconds."
            )


class _Lease(NamedTuple):
    number: int
    content: bytes
    modified_time: float

    def is_released(self, has_flock: bool) -> bool:
        """A holder on this host has exited if the caller has its `flock`."""
        is_local = self.content == _format_holder()
        return self.content.startswith(_RELEASED_CONTENT) or (has_flock and is_local)


@contextlib.contextmanager
def lock_directory(directory: Path) -> Iterator[DirectoryLock]:
    """Locks `directory`. Waits up to `LEASE_SECONDS` if its last holder was killed on another node.

    Raises:
        UserError: If another process holds the lock.
    """
    with contextlib.ExitStack() as stack:
        try:
            has_flock = stack.enter_context(_hold_flock(directory, _FLOCK_TIMEOUT_SECONDS))
        except filelock.Timeout:
            raise _make_locked_error(directory) from None
        lock = DirectoryLock(directory, _acquire_lease(directory, has_flock))
        stack.enter_context(_maintain_lease(_get_lease_path(*lock)))
        yield lock


def is_locked(directory: Path) -> bool:
    """Returns whether a process holds the lock of `directory`, without waiting."""
    if not (directory / LOCK_FILENAME).exists():
        return False
    try:
        with _hold_flock(directory, timeout_seconds=0) as has_flock:
            lease = _read_lease(directory)
    except filelock.Timeout:
        return True
    except OSError:  # No write permission, as for another user's run.
        has_flock, lease = False, _read_lease(directory)
    age_seconds = abs(time.time() - lease.modified_time)
    return not lease.is_released(has_flock) and age_seconds < LEASE_SECONDS


@contextlib.contextmanager
def _hold_flock(directory: Path, timeout_seconds: float) -> Iterator[bool]:
    """Yields whether the file system supports `flock`."""
    flock = filelock.FileLock(directory / LOCK_FILENAME, fallback_to_soft=False)
    try:
        flock.acquire(timeout_seconds)
    except OSError as error:
        if error.errno not in _NO_FLOCK_ERRNOS:
            raise
    try:
        yield flock.is_locked
    finally:
        flock.release()


def _acquire_lease(directory: Path, has_flock: bool) -> int:
    previous = _read_lease(directory)
    if not previous.is_released(has_flock):
        _wait_for_expiry(directory, previous)
    number = previous.number + 1
    try:
        with _get_lease_path(directory, number).open("xb") as file:
            file.write(_format_holder())
    except FileExistsError:
        raise _make_locked_error(directory) from None
    if _get_lease_number(directory) != number:  # A later holder had already deleted this number.
        raise _make_locked_error(directory)
    _get_lease_path(directory, previous.number).unlink(missing_ok=True)
    return number


def _wait_for_expiry(directory: Path, lease: _Lease) -> None:
    """Measures the time on this node's clock, since the holder's may differ."""
    log_message(
        f"The last process in {directory} has not released its lock. Waiting up to"
        f" {LEASE_SECONDS:g} seconds for it to expire."
    )
    deadline = time.monotonic() + LEASE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(HEARTBEAT_SECONDS / 10)
        raise_if_stop_requested()
        current = _read_lease(directory)
        if current.number == lease.number and current.is_released(has_flock=False):
            return
        if current != lease:
            raise _make_locked_error(directory)


@contextlib.contextmanager
def _maintain_lease(path: Path) -> Iterator[None]:
    """Refreshes the lease, and releases it on exit. If either fails, the lease expires."""
    stop_event = threading.Event()

    def send_heartbeats() -> None:
        while not stop_event.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(OSError):
                os.utime(path)

    threading.Thread(target=send_heartbeats, daemon=True).start()
    try:
        yield
    finally:
        stop_event.set()
        # The file remains, so that its number is never the highest again.
        with contextlib.suppress(OSError), path.open("r+b") as file:
            file.write(_RELEASED_CONTENT)


def _read_lease(directory: Path) -> _Lease:
    number = _get_lease_number(directory)
    try:
        # Opening the file bypasses NFS's attribute cache, which `stat` would read.
        with _get_lease_path(directory, number).open("rb") as file:
            return _Lease(number, file.read(), os.fstat(file.fileno()).st_mtime)
    except FileNotFoundError:  # There has been no lease, or a successor has just deleted this one.
        return _Lease(number, _RELEASED_CONTENT, 0.0)


def _get_lease_number(directory: Path) -> int:
    suffixes = (path.suffix[1:] for path in directory.glob(f"{LOCK_FILENAME}.*"))
    return max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=0)


def _get_lease_path(directory: Path, number: int) -> Path:
    return directory / f"{LOCK_FILENAME}.{number}"


def _format_holder() -> bytes:
    return f"held on {socket.gethostname()}\n".encode()


def _make_locked_error(directory: Path) -> UserError:
    return UserError(f"Another process is running in {directory}.")
