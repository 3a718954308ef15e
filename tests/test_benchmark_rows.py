import json
import pickle
import time

import fake_rows
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.features import list_rows
from benchmarks.limits import Workload, prepare_workload
from benchmarks.recording import record_results
from benchmarks.scheduler import Failure, Figure, Row, run_rows


@pytest.mark.slow
def test_error_crash_and_timeout_lose_only_their_rows():
    rows = [
        Row("constant", fake_rows.prepare_constant, 100),
        Row("error", fake_rows.prepare_error, 100),
        Row("crash", fake_rows.prepare_crash, 100),
        Row("hang", fake_rows.prepare_hang, 0.5),
        Row("sum", fake_rows.prepare_sum, 100),
    ]
    results = list(run_rows(rows, max_process_count=3, deadline=time.monotonic() + 600))
    assert [(name, result[0]) for name, result in results] == [
        ("error", "failed"),
        ("constant", "rate"),
        ("crash", "rate"),
        ("crash", "failed"),
        ("hang", "timeout"),
        ("sum", "sum"),
    ]
    assert "ValueError: The preparation failed." in results[0][1].note
    assert "exited with 7" in results[3][1].note
    assert results[5][1].value == 3 + 4


def test_rows_after_deadline_are_reported_as_skipped():
    rows = [Row(name, fake_rows.prepare_constant, 100) for name in "abc"]
    results = run_rows(rows, max_process_count=2, deadline=time.monotonic())
    assert {name: result.status for name, result in results} == dict.fromkeys("abc", "skipped")


def test_each_result_is_appended_before_the_next_is_measured(tmp_path):
    path = tmp_path / "figures.jsonl"
    path.write_text("{}\n")

    def generate_results():
        yield "first", Figure("rate", 2_000, "steps/s", trials=[1_000, 2_000, 4_000])
        assert len(path.read_text().splitlines()) == 2
        yield "second", Failure("timeout", "")

    assert "2,000 (1,000 to 4,000)" in record_results(generate_results(), path)
    _, first, second = map(json.loads, path.read_text().splitlines())
    assert (first["row"], first["status"], first["value"]) == ("first", "measured", 2_000)
    assert (second["row"], second["status"]) == ("second", "timeout")
    assert "jax" in first["versions"]


def test_figures_of_a_workload(monkeypatch):
    monkeypatch.setattr("benchmarks.limits._time_call", lambda run: 2.0)
    frames = np.ones((100, 5), np.uint8)
    workload = Workload(lambda: jnp.negative(frames), 100, "steps", gflop=30, is_emulated=True)
    measure = prepare_workload(lambda: workload, trial_count=1)
    values = {("emulator", "rate"): 200, ("matrix product, float32", "rate"): 30}
    assert {figure.name: figure.value for figure in measure(values)} == {
        "rate": 50,
        "dispatches": 0.01,
        "host to device": 5,
        "device to host": 0,
        "of the emulator's best rate": 25,
        "of the limit": 100 * (0.5 + 1) / 2,
    }
    assert "of the limit" not in [figure.name for figure in measure({})]


@pytest.mark.parametrize("group", ["features", "accelerator"])
def test_rows_have_unique_names_and_can_be_sent_to_a_process(group, tmp_path):
    rows = pickle.loads(pickle.dumps(list_rows(group, tmp_path, trial_count=1)))
    assert len({row.name for row in rows}) == len(rows)
