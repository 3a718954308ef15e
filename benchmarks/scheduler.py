"""Runs each row of a benchmark in its own process, so that a crash or a hang loses only that row.

The rows run in batches. A batch's processes all prepare at once, which is mostly compilation on the
host's cores. They then measure one at a time, while the others are idle.
"""

import contextlib
import itertools
import math
import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import NamedTuple

# A slow preparation must leave time to measure the rest of its batch before the deadline.
_MAX_PREPARATION_FRACTION = 0.7


class Figure(NamedTuple):
    """A measured value. If it has `trials`, it is their median."""

    name: str
    value: float
    unit: str
    note: str = ""
    trials: Sequence[float] = ()


type Values = dict[tuple[str, str], float]
"""The values of the figures so far, by row name and figure name."""

type Measure = Callable[[Values], Iterable[Figure]]


class Row(NamedTuple):
    """A measurement.

    Attributes:
        name: Unique among the rows.
        prepare: A picklable function that compiles and warms up, and returns the measurement.
        timeout_seconds: The limit of the preparation, and separately that of the measurement.
    """

    name: str
    prepare: Callable[[], Measure]
    timeout_seconds: float


class Failure(NamedTuple):
    """Why a row did not finish. `status` is `failed`, `timeout` or `skipped`."""

    status: str
    note: str


def run_rows(
    rows: Sequence[Row], max_process_count: int, deadline: float
) -> Iterator[tuple[str, Figure | Failure]]:
    """Yields each figure or failure as it occurs, with the name of its row.

    Args:
        rows: In the order of measurement. There must be at least one.
        max_process_count: The maximum size of a batch.
        deadline: The `time.monotonic()` at which the remaining rows are skipped.
    """
    values: Values = {}
    batch_size = math.ceil(len(rows) / math.ceil(len(rows) / max_process_count))
    for batch in itertools.batched(rows, batch_size):
        if time.monotonic() >= deadline:
            yield from ((row.name, _SKIPPED) for row in batch)
            continue
        for name, result in _run_batch(batch, values, deadline):
            if isinstance(result, Figure):
                values[name, result.name] = result.value
            yield name, result


_SKIPPED = Failure("skipped", "The deadline has passed.")


def _run_batch(
    rows: Sequence[Row], values: Values, deadline: float
) -> Iterator[tuple[str, Figure | Failure]]:
    start_time = time.monotonic()
    preparation_deadline = start_time + _MAX_PREPARATION_FRACTION * (deadline - start_time)
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(contextlib.closing(_Worker(row))) for row in rows]
        prepared_workers = []
        for worker in workers:
            row_deadline = min(start_time + worker.row.timeout_seconds, preparation_deadline)
            if failure := worker.receive_result(row_deadline, "preparation"):
                yield worker.row.name, failure
            else:
                prepared_workers.append(worker)
        for worker in prepared_workers:
            if time.monotonic() >= deadline:
                yield worker.row.name, _SKIPPED
                continue
            row_deadline = min(time.monotonic() + worker.row.timeout_seconds, deadline)
            worker.start_measurement(values)
            while result := worker.receive_result(row_deadline, "measurement"):
                yield worker.row.name, result
                if isinstance(result, Failure):
                    break
            worker.close()


class _Worker:
    """A row's process, which leads a process group so that `close` also ends its children."""

    def __init__(self, row: Row) -> None:
        self.row, self._is_closed = row, False
        context = multiprocessing.get_context("spawn")
        self._connection, child_connection = context.Pipe()
        self._process = context.Process(target=_run_row, args=(row, child_connection))
        self._process.start()
        child_connection.close()

    def start_measurement(self, values: Values) -> None:
        with contextlib.suppress(ConnectionError):  # `receive_result` reports a dead process.
            self._connection.send(values)

    def receive_result(self, deadline: float, stage: str) -> Figure | Failure | None:
        """Returns the next result, or None at the end of `stage`. A failure ends the process."""
        result: Figure | Failure | None
        try:
            if self._connection.poll(max(deadline - time.monotonic(), 0)):
                result = self._connection.recv()
            else:
                result = Failure("timeout", f"The {stage} did not finish in time.")
        except (EOFError, ConnectionError):
            self.close()
            exit_code = self._process.exitcode
            result = Failure("failed", f"The process exited with {exit_code} in the {stage}.")
        if isinstance(result, Failure):
            self.close()
        return result

    def close(self) -> None:
        if not self._is_closed and (process_id := self._process.pid):
            self._is_closed = True
            with contextlib.suppress(ProcessLookupError):  # The group does not exist at start-up.
                os.killpg(process_id, signal.SIGKILL)
            self._process.kill()
            self._process.join()
            self._connection.close()


def _run_row(row: Row, connection: Connection) -> None:
    os.setsid()
    try:
        measure = row.prepare()
        connection.send(None)
        for figure in measure(connection.recv()):
            connection.send(figure)
        connection.send(None)
    except Exception:
        connection.send(Failure("failed", traceback.format_exc()))
