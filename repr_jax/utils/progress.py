"""Progress on standard error: a live bar on a terminal, a periodic line otherwise."""

import contextlib
import datetime
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_SECONDS_BETWEEN_LINES = 30
_DISPLAYED_METRICS = ("score", "loss")
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def log_message(message: str) -> None:
    """Prints `message` to standard error, above any progress bar."""
    _console.print(message)


@contextlib.contextmanager
def track_progress(
    title: str, initial_step: int, total_steps: int
) -> Iterator[Callable[[int, dict[str, float]], None]]:
    """Displays the progress of a phase.

    Args:
        title: The label of the progress bar.
        initial_step: The steps completed before a resume, or 0.
        total_steps: The phase's budget.

    Yields:
        `update_progress(step, metrics)`, to call after each chunk.
    """
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TextColumn("{task.fields[status]}", markup=False),
    )
    progress = Progress(*columns, console=_console, disable=not _console.is_terminal)
    task_id = progress.add_task(
        title, total=total_steps, completed=initial_step, status="compiling"
    )
    start_time, start_step = time.monotonic(), initial_step
    last_log_time = -float("inf")

    def update_progress(step: int, metrics: dict[str, float]) -> None:
        nonlocal start_time, start_step, last_log_time
        current_time = time.monotonic()
        rate = (step - start_step) / (current_time - start_time)
        if start_step == initial_step:  # Later rates exclude the first chunk, which compiles.
            start_time, start_step = current_time, step
        remaining_time = datetime.timedelta(seconds=round((total_steps - step) / rate))
        status = f"{step / total_steps:4.0%}  {rate:,.0f} steps/s  {remaining_time} left"
        for name in _DISPLAYED_METRICS:
            if name in metrics:
                status += f"  {name} {metrics[name]:.5g}"
        progress.update(task_id, completed=step, status=status)
        is_log_due = step == total_steps or current_time - last_log_time >= _SECONDS_BETWEEN_LINES
        if progress.disable and is_log_due:
            log_message(f"{title}  {status}")
            last_log_time = current_time

    with contextlib.nullcontext() if progress.disable else progress:
        yield update_progress
