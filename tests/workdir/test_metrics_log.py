import contextlib

import pytest
from tensorboardX.proto.event_pb2 import Event

from repr_jax.workdir.metrics_log import MetricsLog
from repr_jax.workdir.reading import read_metrics_log


def open_log(workdir, max_bytes=0):
    return contextlib.closing(MetricsLog(workdir, max_bytes))


def read_losses(workdir):
    return [line["metrics"]["loss"] for line in read_metrics_log(workdir)]


def read_tensorboard_scalars(workdir):
    """Parses TFRecords: an 8-byte length, a 4-byte checksum, an event, and another checksum."""
    (path,) = (workdir / "tensorboard").iterdir()
    data, scalars = path.read_bytes(), []
    while data:
        size = int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        scalars += [(value.tag, event.step, value.simple_value) for value in event.summary.value]
    return scalars


@pytest.mark.parametrize("partial_line_bytes", [0, 5])
def test_reopening_truncates_both_logs_to_whole_lines(partial_line_bytes, tmp_path):
    with open_log(tmp_path) as log:
        log.write(0, "ltm", 1, 3, {"loss": 0.5})
        max_bytes = log.size + partial_line_bytes
        log.write(0, "ltm", 2, 3, {"loss": 9.0})
    with open_log(tmp_path, max_bytes) as log:
        log.write(0, "ltm", 2, 3, {"loss": 0.25})
        assert read_losses(tmp_path) == [0.5, 0.25]
        expected = [("task_0_ltm/loss", 1, 0.5), ("task_0_ltm/loss", 2, 0.25)]
        assert read_tensorboard_scalars(tmp_path) == expected


@pytest.mark.parametrize("line_count", [0, 2])
def test_discard_phase_removes_only_its_lines(line_count, tmp_path):
    with open_log(tmp_path) as log:
        log.write(0, "stm", 1, 1, {"loss": 1.0})
        log.write(0, "ltm", 1, 1, {"loss": 2.0})
        size_before_phase = log.size
        for step in range(1, line_count + 1):
            log.write(1, "stm", step, 3, {"loss": 9.0})
        log.discard_phase(1, "stm")
        assert log.size == size_before_phase

        log.write(1, "stm", 1, 3, {"loss": 3.0})
        assert read_losses(tmp_path) == [1, 2, 3]
        assert read_tensorboard_scalars(tmp_path) == [
            ("task_0_stm/loss", 1, 1),
            ("task_0_ltm/loss", 1, 2),
            ("task_1_stm/loss", 1, 3),
        ]
