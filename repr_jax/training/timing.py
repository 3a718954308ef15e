"""Wall-clock accounting of a run, and the schedule of its checkpoints."""

import contextlib
import time
from collections.abc import Iterator


class Stopwatch:
    """Adds the elapsed time to `seconds["total"]`, and to the entry of the innermost timer."""

    def __init__(self, seconds: dict[str, float]) -> None:
        self._seconds = seconds
        self._timer: str | None = None
        self._last_time = time.monotonic()

    @contextlib.contextmanager
    def measure(self, timer: str) -> Iterator[None]:
        """Attributes the time inside the block to `timer`, and not to an enclosing one."""
        outer_timer = self._timer
        self.update()
        self._timer = timer
        yield
        self.update()
        self._timer = outer_timer

    def update(self) -> None:
        """Brings `seconds` up to the present."""
        now = time.monotonic()
        for timer in filter(None, (self._timer, "total")):
            self._seconds[timer] += now - self._last_time
        self._last_time = now


class CheckpointSchedule:
    """Decides when to save, so that at most `interval_seconds` of work can be lost."""

    def __init__(self, interval_seconds: float) -> None:
        self._interval_seconds = interval_seconds
        self.reset()

    def reset(self) -> None:
        """Starts a new interval. Call it after each save."""
        self._save_time = self._poll_time = time.monotonic()

    def poll(self) -> bool:
        """Returns whether more work, as long as that since the last poll, would be too late."""
        now = time.monotonic()
        work_seconds, self._poll_time = now - self._poll_time, now
        return now + work_seconds - self._save_time >= self._interval_seconds
