"""Worker processes that outlive Ctrl-C, so that the run can save a checkpoint. Imports no JAX."""

import multiprocessing
import signal
from collections.abc import Callable, Sequence
from multiprocessing import resource_tracker
from typing import Any

import gymnasium
from gymnasium.vector import AsyncVectorEnv


class SubprocessVectorEnv(AsyncVectorEnv):
    """Starts its workers with SIGINT blocked. Each must call `ignore_interrupts_in_worker`."""

    def __init__(self, env_fns: Sequence[Callable[[], gymnasium.Env]], **options: Any) -> None:
        resource_tracker.ensure_running()  # On Python 3.12, starting it unblocks SIGINT.
        self._signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            super().__init__(env_fns, context="spawn", **options)  # JAX is not fork-safe.
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, self._signal_mask)

    def _check_spaces(self) -> None:
        """Unblocks SIGINT before the constructor waits for the workers' environments."""
        signal.pthread_sigmask(signal.SIG_SETMASK, self._signal_mask)
        super()._check_spaces()


def ignore_interrupts_in_worker() -> None:
    """Ignores SIGINT, including a pending one, if this process is a worker."""
    if multiprocessing.current_process().name.startswith(f"Worker<{SubprocessVectorEnv.__name__}>"):
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})
