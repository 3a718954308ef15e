"""metrics.jsonl, and its copy for TensorBoard."""

import json
import time
from pathlib import Path

from tensorboardX import summary
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event

from repr_jax.utils.files import sync_to_disk
from repr_jax.utils.types import JsonDict
from repr_jax.workdir.reading import read_metrics_log


class MetricsLog:
    """An append-only log, with a line for each chunk."""

    def __init__(self, workdir: Path, max_bytes: int) -> None:
        """Opens the log, and drops the lines after the checkpoint that recorded `max_bytes`."""
        self._workdir, self._path = workdir, workdir / "metrics.jsonl"
        self._open_truncated(max_bytes)

    @property
    def size(self) -> int:
        return self._path.stat().st_size

    def write(
        self, task: int, phase: str, step: int, steps: int, metrics: dict[str, float]
    ) -> None:
        """Appends the metrics of the chunk that ended at `step`, of a phase of `steps` steps."""
        line = {"task": task, "phase": phase, "step": step, "steps": steps, "metrics": metrics}
        self._file.write(json.dumps(line).encode() + b"\n")
        self._file.flush()
        self._write_events(line)
        self._event_writer.flush()

    def read_phase(self, task: int, phase: str) -> list[JsonDict]:
        """Returns the lines of one phase."""
        lines = read_metrics_log(self._workdir)
        return [line for line in lines if (line["task"], line["phase"]) == (task, phase)]

    def discard_phase(self, task: int, phase: str) -> None:
        """Removes the lines of the phase that was logged last."""
        lines = self._path.read_bytes().splitlines(keepends=True)
        retained_count = len(lines) - len(self.read_phase(task, phase))
        self.close()
        self._open_truncated(sum(map(len, lines[:retained_count])))

    def sync(self) -> None:
        """Waits until the lines are on the disk."""
        sync_to_disk(self._path)

    def close(self) -> None:
        """Closes both files."""
        self._file.close()
        self._event_writer.close()

    def _open_truncated(self, max_bytes: int) -> None:
        self._file = self._path.open("ab")
        self._file.truncate(self._path.read_bytes().rfind(b"\n", 0, max_bytes) + 1)
        event_directory = self._workdir.absolute() / "tensorboard"
        for path in event_directory.glob("events.out.tfevents.*"):
            path.unlink()
        event_directory.mkdir(exist_ok=True)
        # SummaryWriter's thread would die on a full disk, and the run would then hang.
        self._event_writer = EventsWriter(str(event_directory / "events"))
        for line in read_metrics_log(self._workdir):
            self._write_events(line)

    def _write_events(self, line: JsonDict) -> None:
        for name, value in line["metrics"].items():
            scalar = summary.scalar(f"task_{line['task']}_{line['phase']}/{name}", value)
            event = Event(summary=scalar, step=line["step"], wall_time=time.time())
            self._event_writer.write_event(event)
