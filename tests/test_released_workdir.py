"""tests/format_1 is a complete workdir of the first release. Never regenerate it: a change that
fails here needs a migration. tests/cli/test_stored_config.py resumes and extends it."""

import shutil
from pathlib import Path

import cli_runner
import numpy as np
import pytest

import repr_jax
from repr_jax.config.resolution import validate_config
from repr_jax.utils.files import write_json
from repr_jax.workdir.migrations import FORMAT_VERSION
from repr_jax.workdir.reading import read_config


@pytest.fixture
def workdir(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "run")


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_load_restores_stored_network(workdir):
    run, arrays = repr_jax.load(workdir), np.load(workdir / "snapshots/task_0.npz")
    states = run.generator(8)

    def read_layer(name):
        return [arrays[key] for key in sorted(arrays) if key.startswith(f"ltm.params.{name}.")]

    (bias, kernel), (shift, gain), (output_bias, output_kernel) = map(
        read_layer, ("Dense_0", "LayerNorm_0", "output")
    )
    hidden = states.reshape(8, -1) / 255 @ kernel + bias
    hidden = (hidden - hidden.mean(1)[:, None]) / np.sqrt(hidden.var(1)[:, None] + 1e-6)
    expected = np.maximum(gain * hidden + shift, 0) @ output_kernel + output_bias
    assert states.any() and np.ptp(expected) > 1e-3
    np.testing.assert_allclose(run.network(states), expected, atol=1e-4)


@pytest.mark.slow
def test_evaluate_and_report(workdir, capsys):
    assert len(repr_jax.evaluate(workdir, eval={"episodes": 3})["episode_returns"][0]) == 3
    cli_runner.call_cli("report", workdir)
    assert "RePR+" in capsys.readouterr().out


def test_unread_snapshot_array_is_refused(workdir):
    path = workdir / "snapshots/task_0.npz"
    np.savez(path, **dict(np.load(path)), **{"ltm.params.extra.bias": np.ones(2)})
    with pytest.raises(repr_jax.UserError, match=r"'ltm\.params\.extra\.bias' that this code"):
        repr_jax.load(workdir)


def test_newer_format_is_refused_unchanged(workdir):
    for name in ("results.json", "progress.json"):
        (workdir / name).unlink()
    write_json(workdir / "provenance.json", {"format": FORMAT_VERSION + 1})
    files = read_files(workdir)
    with pytest.raises(repr_jax.UserError, match="newer release"):
        repr_jax.train(validate_config(read_config(workdir)), workdir)
    assert read_files(workdir) == files
