"""The command line."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import cli_runner
import pytest
from cli_runner import call_cli

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_train_and_analyse_published_config(tmp_path):
    process = cli_runner.run_cli(
        "train",
        "--config=atari:grim-repr-norm",
        "--config.tasks=atari/pong,atari/boxing",
        "--workdir=my run",
        "--smoke",
        cwd=tmp_path,
    )
    assert process.returncode == 0, process.stderr
    assert "after atari/boxing" in process.stdout and "left" in process.stderr

    workdir = tmp_path / "my run"
    filenames = {path.name for path in workdir.iterdir()}
    assert filenames >= {"config.json", "provenance.json", "tensorboard", "report.html"}
    results = json.loads((workdir / "results.json").read_text())
    assert [len(row) for row in results["scores"]] == [2, 2]
    assert results["memory_bytes"] == pytest.approx([15.8e6] * 2, rel=0.01)
    log = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    metric_names = {name for line in log if line["task"] == 1 for name in line["metrics"]}
    assert metric_names >= {"loss", "retention_loss", "activation_critic_loss", "eval/atari/pong"}
    expected_score = (results["scores"][1][0] + 20.7) / (14.6 + 20.7)
    assert results["human_normalised_scores"][1][0] == pytest.approx(expected_score)

    analysis = cli_runner.run_cli(
        "analyse", "--workdir=my run", "--config.analysis.mmd_trials=1", cwd=tmp_path
    )
    assert analysis.returncode == 0, analysis.stderr
    assert "Fisher overlap" in analysis.stdout
    assert "Real Pseudo" in " ".join(analysis.stdout.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--seed=1"], "config.seed"),
        (["train", "--config.ltm.best_window", "--workdir=w"], "needs a value"),
        (["analyse", "--workdir=w"], "There is no run in w"),
        (["analyse", "--config=atari"], "analyse takes no --config"),
        (["status", "."], "There is no run in ."),
        (["status", "~no-such-user/runs"], "There is no directory ~no-such-user"),
        (["report"], "Give the directory"),
        (["train", "--grid.seed=1"], "train takes no --grid.KEY"),
        (["train"], "train needs --workdir"),
        (["train", "--workdir=w"], "There is no run to resume in w"),
        (["train", "--workdir=."], "To start one, give --config"),
        (["train", "--workdir=w", "--smoke"], "--smoke needs --config"),
        (["train", "--config=atari", "--workdir=w", "--trust=a"], "--trust only without --config"),
        (["trian"], "Did you mean 'train'?"),
        (["train", "--config=atari"], "train needs --workdir"),
        (["train", "--config=atari", "--workdir=w", "--config.seed", "-1"], "seed must be"),
        (["train", "--config=atari", "--workdir=w", "--config.tasks=atari/pog"], "atari/pong"),
    ],
)
def test_usage_error(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    error = call_cli(*arguments)
    assert message in error and len(error.splitlines()) == 1
    assert not capsys.readouterr().err and not list(tmp_path.iterdir())


@pytest.mark.slow
def test_usage_error_exit_code(tmp_path):
    process = cli_runner.run_cli("train", "--config=atari", cwd=tmp_path)
    assert process.returncode == 1 and "train needs --workdir" in process.stderr
    assert len(process.stderr.splitlines()) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("argument", "expected"), [("--help", "--[no]smoke"), ("list", "grim-repr")]
)
def test_help_and_list_do_not_import_jax(argument, expected):
    process = cli_runner.run_cli(argument, PYTHONPROFILEIMPORTTIME="1")
    assert process.returncode == 0 and expected in process.stdout
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "repr_jax" in imported and "jax" not in imported


@pytest.mark.slow
def test_wheel_includes_configs(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "workdirs", "*.egg-info"))
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path]
    subprocess.run([*build, source], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)

    def list_modules(directory):
        return {path.relative_to(directory) for path in directory.rglob("*.py")}

    configs = {"configs" / path for path in list_modules(ROOT / "configs")}
    assert list_modules(site / "repr_jax") == list_modules(ROOT / "repr_jax") | configs
    listing = cli_runner.run_cli("list", cwd=tmp_path, PYTHONPATH=str(site))
    assert "quickstart" in listing.stdout and "repr-plus (default)" in listing.stdout
