"""Directory locks on file systems whose `flock` is missing, or is enforced only within a node."""

import concurrent.futures
import errno
import fcntl
import os
import shutil
import socket
import threading

import pytest

from repr_jax import UserError, get_config
from repr_jax.utils import locks
from repr_jax.utils.locks import LockLostError, is_locked, lock_directory
from repr_jax.workdir.claiming import claim_workdir
from repr_jax.workdir.status import get_status

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK, None], ids=["ENOSYS", "ENOLCK", "node-local"])
def no_shared_flock(request, monkeypatch):
    """Makes `flock` fail or always succeed, and gives each lock's holder another host name."""

    def flock(descriptor, operation):
        if request.param:
            raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(socket, "gethostname", lambda: os.urandom(8).hex())
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.02)


def claim(workdir):
    return claim_workdir(workdir, get_config("quickstart"), {"layout": {}, "sources": []})


def make_killed_run(tmp_path):
    """Returns a copy of a claimed workdir, which has the files that SIGKILL would leave."""
    with claim(tmp_path / "original"):
        return shutil.copytree(tmp_path / "original", tmp_path / "killed")


def test_killed_holder_on_same_node_causes_no_wait(tmp_path, capsys):
    workdir = make_killed_run(tmp_path)
    assert get_status(workdir).state == "stopped"
    with claim(workdir):
        assert get_status(workdir).state == "running"
    assert "Waiting" not in capsys.readouterr().err


@pytest.mark.usefixtures("no_shared_flock")
class TestWithoutSharedFlock:
    def test_live_holder_excludes_others(self, tmp_path):
        with lock_directory(tmp_path) as lock:
            assert is_locked(tmp_path)
            with pytest.raises(UserError, match="Another process"), lock_directory(tmp_path):
                pass
            lock.check_held()

    def test_released_lock_causes_no_wait(self, tmp_path, capsys):
        for _ in range(3):
            with lock_directory(tmp_path):
                pass
            assert not is_locked(tmp_path)
        assert not capsys.readouterr().err
        assert len(list(tmp_path.iterdir())) == 2

    def test_killed_holder_expires(self, tmp_path, monkeypatch):
        workdir = make_killed_run(tmp_path)
        assert get_status(workdir).state == "running"
        for path in workdir.iterdir():
            os.utime(path, (0, path.stat().st_mtime - locks.LEASE_SECONDS))
        assert get_status(workdir).state == "stopped"
        monkeypatch.setattr(locks, "LEASE_SECONDS", 0.05)
        with claim(workdir) as new_claim:
            new_claim.prepare_write()

    def test_only_one_successor_acquires(self, tmp_path, monkeypatch):
        workdir, barrier = make_killed_run(tmp_path), threading.Barrier(4, timeout=60)
        monkeypatch.setattr(locks, "LEASE_SECONDS", 0.05)
        # All successors have read the expired lease before any of them replaces it.
        monkeypatch.setattr(locks, "log_message", lambda message: barrier.wait())

        def try_lock(_):
            try:
                with lock_directory(workdir):
                    return True
            except UserError:
                return False

        with concurrent.futures.ThreadPoolExecutor(barrier.parties) as executor:
            assert sum(executor.map(try_lock, range(barrier.parties))) == 1

    def test_suspended_holder_stops_writing(self, tmp_path, monkeypatch):
        monkeypatch.setattr(locks, "LEASE_SECONDS", 0.05)
        monkeypatch.setattr(os, "utime", lambda path: None)  # No heartbeat reaches the disk.
        with pytest.raises(LockLostError), claim(tmp_path) as suspended_claim:
            with claim(tmp_path):
                pass
            suspended_claim.prepare_write()
        assert get_status(tmp_path).state == "stopped", "the error must not be recorded"
