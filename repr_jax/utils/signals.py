"""Graceful stops: after a signal, a run finishes its chunk, saves a checkpoint and raises."""

import contextlib
import signal
from collections.abc import Callable, Iterator
from types import FrameType

_received_signals: list[int] = []


class RunInterrupted(BaseException):
    """Raised after a run has saved its state. `signal_number` identifies the stop signal."""

    def __init__(self, signal_number: int) -> None:
        self.signal_number = signal_number


@contextlib.contextmanager
def handle_stop_signals(*signal_numbers: int, on_signal: Callable[[int], None]) -> Iterator[None]:
    """Turns signals into stop requests. A second SIGINT raises `KeyboardInterrupt` immediately.

    Args:
        *signal_numbers: The signals to handle until the context exits.
        on_signal: Called inside the signal handler, with the signal's number.
    """

    def record_signal(signal_number: int, frame: FrameType | None) -> None:
        if signal_number == signal.SIGINT and signal_number in _received_signals:
            raise KeyboardInterrupt
        _received_signals.append(signal_number)
        on_signal(signal_number)

    previous_handlers = [
        signal.signal(signal_number, record_signal) for signal_number in signal_numbers
    ]
    try:
        yield
    finally:
        _received_signals.clear()
        for signal_number, handler in zip(signal_numbers, previous_handlers, strict=True):
            signal.signal(signal_number, handler)


def is_stop_requested() -> bool:
    """Returns whether `handle_stop_signals` has received a signal."""
    return bool(_received_signals)


def raise_if_stop_requested() -> None:
    """Raises `RunInterrupted` if a stop was requested. Call it after saving a checkpoint."""
    if _received_signals:
        raise RunInterrupted(_received_signals[0])
