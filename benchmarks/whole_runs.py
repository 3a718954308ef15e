"""The rows that use a workdir, as a real run does: a sweep of many seeds, and the peak memory."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import jax

import repr_jax
from benchmarks.limits import ON_CPU, select_size
from benchmarks.scheduler import Figure, Measure, Values
from repr_jax.api.training import open_run
from repr_jax.datasets.manifest import EMPTY_MANIFEST
from repr_jax.training.domains.games import GameExperiment
from repr_jax.utils.types import JsonDict

_SEED_COUNT = select_size(2, 10)
# Only the first game, since every further one adds a teacher's process and its compilation.
_SWEEP_FLAGS = ["--config.tasks=minatar/breakout", *(["--smoke"] if ON_CPU else [])]


def prepare_sweeps(directory: Path) -> Measure:
    """Returns the measurement of `repr-jax sweep` on `quickstart`, for one seed and for many."""

    def measure_sweeps(values: Values) -> Iterator[Figure]:
        yield (one_seed := _time_sweep(directory, 1))
        yield (many_seeds := _time_sweep(directory, _SEED_COUNT))
        note = f"Shortened by {' '.join(_SWEEP_FLAGS)}, and with compilation."
        yield Figure("ratio", many_seeds.value / one_seed.value, "x", note)

    return measure_sweeps


def prepare_peak_memory(directory: Path) -> Measure:
    """Runs the stage at which `atari` needs the most memory, and returns the report of its peak.

    That is the second task's consolidation. It fills the pool and the replay buffer, which on an
    accelerator have their published sizes, and then has a few updates and three checkpoints. Other
    processes do not affect the result, so all the work is preparation.
    """
    config = repr_jax.get_config("atari", **_make_memory_overrides())
    with open_run(config, directory / "atari", EMPTY_MANIFEST) as (experiment, runner):
        assert isinstance(experiment, GameExperiment)
        trainer = experiment.make_trainer(runner, 1, experiment.initial_state, directory)
        trainer.train_ltm(teacher=experiment.untrained_ltm)
    host_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    device_bytes = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0)
    note = f"A pool of {config.memory.pool_size:,} and a replay of {config.ltm.replay_size:,}."
    figures = [
        Figure("host", host_bytes / 1e9, "GB", "The peak resident size."),
        Figure("device", device_bytes / 1e9, "GB", "The peak of the arrays and workspaces."),
        Figure("sum", (host_bytes + device_bytes) / 1e9, "GB", note),
    ]
    return lambda values: figures


def _make_memory_overrides() -> JsonDict:
    published = repr_jax.get_config("atari")
    replay_size = select_size(256, published.ltm.replay_size)
    return {
        "ltm": {
            "envs": select_size(4, 64),  # 64 fill the replay sooner than the published 16.
            "replay_size": replay_size,
            "warmup_steps": replay_size,
            "chunk_steps": replay_size,
            "steps": replay_size + 64,
        },
        "memory": {"pool_size": select_size(8, published.memory.pool_size)},
        "eval": {"ltm_points": 1},
        "checkpoint": {"every_seconds": 0},
    }


def _time_sweep(parent_directory: Path, seed_count: int) -> Figure:
    """Times the whole command, with an empty compilation cache."""
    directory = Path(tempfile.mkdtemp(dir=parent_directory))
    command = [sys.executable, "-m", "repr_jax", "sweep", "--config=quickstart", *_SWEEP_FLAGS]
    command += [f"--seeds=0-{seed_count - 1}", f"--seeds_per_process={seed_count}"]
    environment = os.environ | {
        "JAX_ENABLE_COMPILATION_CACHE": "true",
        "JAX_COMPILATION_CACHE_DIR": str(directory / "cache"),
    }
    start_time = time.perf_counter()
    process = subprocess.run(
        [*command, f"--workdir={directory / 'sweep'}"],
        env=environment,
        capture_output=True,
        text=True,
    )
    seconds = time.perf_counter() - start_time
    if process.returncode:
        raise RuntimeError(f"The sweep failed:\n{process.stdout}{process.stderr}")
    results = json.loads(next(directory.glob("sweep/*/seed-0/results.json")).read_text())
    stage_seconds = ", ".join(f"{name} {value:.0f}" for name, value in results["seconds"].items())
    return Figure(f"seeds=0-{seed_count - 1}", seconds, "s", f"Seed 0's run: {stage_seconds}.")
