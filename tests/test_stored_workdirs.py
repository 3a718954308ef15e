"""Workdirs written by a released version must resume to the same result in every later version.

Never regenerate an archive: a change that fails here needs a migration. Each archive holds:

    workdir/    A run that is finished, or stopped in the phase that ends the archive's name.
    expected/   The result of resuming it with the version that wrote it: the JSON files, the log
                and the last snapshot. A finished run was resumed with one further task.
    data/       The data files that config.json lists under /data, if any.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from ml_collections import ConfigDict

import repr_jax
from repr_jax.config.schema import flatten_config, nest_config
from repr_jax.workdir.migrations import migrate_config

pytestmark = pytest.mark.slow

ARCHIVES = sorted(Path(__file__).parent.glob("fixtures/format_*/*.tar.xz"))
# A partly trained fresh teacher may be restarted, which rewrites its log lines.
RESTARTABLE_PHASES = {"minatar_none_in_fresh_stm": "stm", "minatar_grim_in_twin": "twin"}
UNCOMPARED_RESULT_KEYS = {"seconds", "format", "notes"}
RTOL, ATOL = 1e-3, 1e-4
SAMPLE_COUNT = 200


def read_json(path):
    return json.loads(path.read_text())


def read_config(workdir, data_directory):
    config = read_json(workdir / "config.json")
    config["tasks"] = [
        str(data_directory / task.removeprefix("/data/")) if task.startswith("/data/") else task
        for task in config["tasks"]
    ]
    return ConfigDict(nest_config(migrate_config(flatten_config(config))))


def read_log(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


def read_ltm_arrays(snapshot_path):
    with np.load(snapshot_path) as arrays:
        return {name: arrays[name] for name in arrays if name.startswith("ltm.")}


def mark_log_lines(workdir, restartable_phase):
    """Marks the log's lines, and returns the prefix of the log that a resumed run must preserve.

    Training is deterministic, so a run that ignored its checkpoint would log the same values
    again. Replacing a space with a tab detects that, and changes no JSON value or byte offset.
    """
    path, log = workdir / "metrics.jsonl", read_log(workdir)
    lines = [line.replace(b" ", b"\t", 1) for line in path.read_bytes().splitlines(keepends=True)]
    path.write_bytes(b"".join(lines))
    restartable = (log[-1]["task"], restartable_phase)
    restartable_count = sum((entry["task"], entry["phase"]) == restartable for entry in log)
    return b"".join(lines[: len(lines) - restartable_count])


def assert_json_close(actual, expected, path):
    """Compares floats within the tolerance. `actual` may have keys that `expected` lacks."""
    if isinstance(expected, dict):
        assert expected.keys() <= actual.keys(), path
        for key, value in expected.items():
            assert_json_close(actual[key], value, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_json_close(actual[index], value, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=RTOL, abs=ATOL), path
    else:
        assert actual == expected, path


def assert_ltm_close(workdir, expected_directory):
    (snapshot_path,) = expected_directory.glob("snapshots/*.npz")
    expected = read_ltm_arrays(snapshot_path)
    actual = read_ltm_arrays(workdir / "snapshots" / snapshot_path.name)
    assert expected and actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, rtol=RTOL, atol=ATOL, err_msg=name)


def assert_samples_close(workdir, expected_directory):
    """Compares generators by their samples, which also loads the released version's snapshot."""
    actual, expected = (
        np.asarray(repr_jax.load(directory).generator(SAMPLE_COUNT), float)
        for directory in (workdir, expected_directory)
    )
    assert np.ptp(expected) > 0
    # A rounding error can change a quantized pixel or a discrete draw.
    assert np.isclose(actual, expected, rtol=RTOL, atol=10 * ATOL).mean() > 0.98


def test_archives_exist():
    assert RESTARTABLE_PHASES.keys() <= {path.name.removesuffix(".tar.xz") for path in ARCHIVES}


@pytest.mark.parametrize(
    "archive_path", ARCHIVES, ids=lambda path: f"{path.parent.name}-{path.name.split('.')[0]}"
)
def test_resume_stored_workdir(archive_path, tmp_path, capsys):
    with tarfile.open(archive_path) as archive:
        archive.extractall(tmp_path, filter="data")
    workdir, expected_directory = tmp_path / "workdir", tmp_path / "expected"
    restartable_phase = RESTARTABLE_PHASES.get(archive_path.name.removesuffix(".tar.xz"))
    log_prefix = mark_log_lines(workdir, restartable_phase)
    config = read_config(workdir, tmp_path / "data")

    if (workdir / "results.json").exists():
        stored_scores = read_json(workdir / "results.json")["scores"]
        assert repr_jax.train(config, workdir)["scores"] == stored_scores
        config.tasks = read_config(expected_directory, tmp_path / "data").tasks
    repr_jax.train(config, workdir)

    assert "damaged" not in capsys.readouterr().err.lower()
    assert (workdir / "metrics.jsonl").read_bytes().startswith(log_prefix)
    assert_json_close(read_log(workdir), read_log(expected_directory), "metrics.jsonl")
    expected_results = {
        key: value
        for key, value in read_json(expected_directory / "results.json").items()
        if key not in UNCOMPARED_RESULT_KEYS
    }
    assert_json_close(read_json(workdir / "results.json"), expected_results, "results.json")
    if expected_results["kind"] == "sequence":
        assert_ltm_close(workdir, expected_directory)
        if config.memory.kind == "pseudo":
            assert_samples_close(workdir, expected_directory)
