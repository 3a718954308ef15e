"""Recovery of `repr-jax train` from signals, a full disk and a damaged checkpoint."""

import contextlib
import random
import shutil
import signal
import subprocess
import time

import cli_runner
import fake_images
import pytest
from run_observers import assert_runs_equal, load_checkpoint, read_checkpoint_records

from repr_jax.workdir.reading import read_metrics_log

pytestmark = pytest.mark.slow

SAVE_EVERY_CHUNK = "--config.checkpoint.every_seconds=0"
SMOKE_FLAGS = ["--smoke", SAVE_EVERY_CHUNK]
TABLE_FLAGS = [
    *cli_runner.TINY_TABLE_FLAGS,
    "--config.ltm.chunk_steps=10",
    "--config.generator.steps=20",
    "--config.generator.chunk_steps=10",
    "--config.generator.batch_size=64",
    SAVE_EVERY_CHUNK,
]
GAME_FLAGS = ["--config.tasks=minatar/breakout,minatar/freeway", *SMOKE_FLAGS]
IMAGE_FLAGS = ["--config.tasks=../rows.npz", *SMOKE_FLAGS]
# Together, these cover every phase, learner and memory, and each family of generator.
FLAGS_BY_VARIANT = {
    "tiles": ["--config=minatar", *GAME_FLAGS],
    "dqn": ["--config=minatar:dgdmn", "--config.stm.learner=dqn", *GAME_FLAGS],
    "actor-critic": [
        "--config=minatar:ewc-policy",
        "--config.stm.learner=actor_critic",
        *GAME_FLAGS,
    ],
    "compressed": ["--config=minatar:reh-compressed", *GAME_FLAGS],
    "no-stm": ["--config=minatar:pr", "--config.generator.kind=grim", *GAME_FLAGS],
    "vae": ["--config=split_mnist:dgr", *IMAGE_FLAGS],
    "dcgan": ["--config=split_mnist:pseudo-rec", *IMAGE_FLAGS],
    "limited": ["--config=split_mnist:reh-limit", *IMAGE_FLAGS],
    "rbm": [*TABLE_FLAGS, "--config.condition=rbm", "--smoke"],
    "real": [*TABLE_FLAGS, "--config.condition=reh"],
    "online-ewc": [*TABLE_FLAGS, "--config.condition=online-ewc"],
}


def train_in_process(flags, workdir):
    workdir.mkdir(exist_ok=True)
    with contextlib.chdir(workdir):
        assert not cli_runner.call_cli("train", *flags, "--workdir=.")


def start_training(flags, workdir, stderr, command_prefix=()):
    workdir.mkdir(exist_ok=True)
    command = [*command_prefix, *cli_runner.COMMAND, "train", *flags, "--workdir=."]
    return subprocess.Popen(
        command, cwd=workdir, stdout=subprocess.DEVNULL, stderr=stderr, text=True
    )


def count_log_lines(workdir, start_byte=0):
    path = workdir / "metrics.jsonl"
    return path.read_bytes().count(b"\n", start_byte) if path.exists() else 0


def wait_until(condition, process):
    """Returns once `condition()` is true, or `process` has exited."""
    while not condition() and process.poll() is None:
        time.sleep(0.002)


def wait_for_log_lines(line_count, workdir, process):
    wait_until(lambda: count_log_lines(workdir) >= line_count, process)


def kill_at_random_steps(flags, workdir, total_line_count, rng):
    """Sends SIGKILL to three processes, soon after random log lines. One is inside a save."""
    line_counts = sorted(rng.sample(range(1, total_line_count), 3))
    for line_count, in_save in zip(line_counts, rng.sample([True, False, False], 3), strict=True):
        next_line_count = min(count_log_lines(workdir) + 1, total_line_count)
        with start_training(flags, workdir, subprocess.DEVNULL) as process:
            wait_for_log_lines(max(line_count, next_line_count), workdir, process)
            if in_save:
                wait_until((workdir / "checkpoints/next.partial").exists, process)
            time.sleep(rng.uniform(0, 0.01 if in_save else 0.1))
            process.kill()
        assert process.returncode == -signal.SIGKILL
        records = read_checkpoint_records(workdir)
        saved_bytes = max((record["log_bytes"] for record in records), default=0)
        assert count_log_lines(workdir, saved_bytes) <= 1, "At most one chunk may be lost."


@pytest.fixture(scope="module")
def reference_workdir(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("reference")
    train_in_process(TABLE_FLAGS, workdir)
    return workdir


def test_resume_after_sigkill_is_bit_exact(reference_workdir, tmp_path):
    line_count = count_log_lines(reference_workdir)
    kill_at_random_steps(TABLE_FLAGS, tmp_path, line_count, random.Random(0))
    train_in_process(TABLE_FLAGS, tmp_path)
    assert_runs_equal(tmp_path, reference_workdir)


@pytest.mark.smoke
@pytest.mark.parametrize("variant", FLAGS_BY_VARIANT)
def test_variant_resume_after_sigkill_is_bit_exact(variant, tmp_path):
    flags, reference, killed = (
        FLAGS_BY_VARIANT[variant],
        tmp_path / "reference",
        tmp_path / "killed",
    )
    fake_images.write_npz(tmp_path / "rows.npz", classes=4)
    train_in_process(flags, reference)
    kill_at_random_steps(flags, killed, count_log_lines(reference), random.Random(variant))
    train_in_process(flags, killed)
    assert_runs_equal(killed, reference)


@pytest.mark.smoke
def test_atari_resume_logs_each_chunk_once(tmp_path):
    flags = ["--config=atari_cpu:reh", "--config.tasks=atari/pong,atari/boxing", *SMOKE_FLAGS]
    kill_at_random_steps(flags, tmp_path, 8, random.Random(0))
    train_in_process(flags, tmp_path)
    chunks = [(line["task"], line["phase"], line["step"]) for line in read_metrics_log(tmp_path)]
    task_chunks = [("stm", 128), ("stm", 256), ("ltm", 64), ("ltm", 128)]
    assert chunks == [(task, *chunk) for task in (0, 1) for chunk in task_chunks]


def test_resume_after_signals_full_disk_damage_and_move(reference_workdir, tmp_path, capsys):
    workdir = tmp_path / "run"
    long_interval_flags = [*TABLE_FLAGS, "--config.checkpoint.every_seconds=600"]
    for signal_number, line_count in ((signal.SIGINT, 2), (signal.SIGTERM, 12)):
        with start_training(long_interval_flags, workdir, subprocess.PIPE) as process:
            wait_for_log_lines(line_count, workdir, process)
            process.send_signal(signal_number)
            assert "Saved and stopped. The same command resumes." in process.stderr.read()
        _, record = load_checkpoint(workdir)
        assert record["log_bytes"] == (workdir / "metrics.jsonl").stat().st_size
        assert process.returncode == 128 + signal_number

    file_size_limit = ["sh", "-c", 'ulimit -f 40 && exec "$@"', "sh"]
    with start_training(TABLE_FLAGS, workdir, subprocess.PIPE, file_size_limit) as process:
        stderr = process.stderr.read()
    assert "File too large" in stderr and "the same command resumes" in stderr.splitlines()[-1]
    assert "Traceback" not in stderr
    assert process.returncode == 1 and not list(workdir.rglob("*.partial"))

    workdir = shutil.move(workdir, tmp_path / "moved run")
    newest_checkpoint = max(workdir.glob("checkpoints/*"), key=lambda path: int(path.name))
    shutil.rmtree(newest_checkpoint / "arrays")
    train_in_process(TABLE_FLAGS, workdir)
    assert "is damaged. Falling back" in capsys.readouterr().err
    assert_runs_equal(workdir, reference_workdir)
