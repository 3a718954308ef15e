"""Data parallelism on four virtual devices, compared with one device.

JAX fixes the device count when it starts, so the runs on four devices are in a subprocess, which
executes this file.
"""

import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path

import fake_envs
import fake_images
import jax
import jax.extend
import numpy as np
import pytest
from run_observers import load_snapshot_arrays, train_until

import repr_jax

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(jax.default_backend() != "cpu", reason="The reference must be on a CPU."),
]

DEVICE_COUNT = 4
# These differ from every other dimension, so that they identify a batch in a compiled program.
LTM_BATCH_SIZE, GENERATOR_BATCH_SIZE = 44, 26  # DEVICE_COUNT does not divide the second.
LTM_WIDTH, GENERATOR_WIDTH, CRITIC_WIDTH = 32, 24, 20
# With a small epsilon, Adam would amplify the rounding error in a zero gradient, such as that of a
# bias before a batch norm.
SHARED_OVERRIDES = {"ltm.batch_size": LTM_BATCH_SIZE, "ltm.optimiser.epsilon": 1.0}


def make_image_config(directory):
    overrides = {
        "ltm.steps": 8,
        "memory.pool_size": 40,
        "generator.steps": 4,
        "generator.batch_size": GENERATOR_BATCH_SIZE,
        "generator.optimiser.epsilon": 1.0,
        "generator.network.dense": (GENERATOR_WIDTH,),
        "generator.critic.dense": (CRITIC_WIDTH,),
    }
    path = directory / "rows.npz"
    return fake_images.make_config(path, "pseudo-rec", **SHARED_OVERRIDES, **overrides)


def make_game_config():
    overrides = {"ltm.steps": 512, "ltm.chunk_steps": 128, "checkpoint.every_seconds": 0}
    return fake_envs.make_config("reh", tasks="cue/1,cue/2", **SHARED_OVERRIDES, **overrides)


def list_parallel_programs():
    """Returns the per-device HLO of each compiled program that reduces across devices."""
    executables = jax.extend.backend.get_backend().live_executables()
    programs = [executable.hlo_modules()[0].to_string() for executable in executables]
    return [program for program in programs if "all-reduce" in program]


def train_on_all_devices(directory, teachers):
    assert jax.device_count() == DEVICE_COUNT
    repr_jax.train(make_image_config(directory), directory / "images-sharded")
    image_programs = list_parallel_programs()
    repr_jax.train(make_game_config(), directory / "games-sharded", teachers)
    game_programs = [text for text in list_parallel_programs() if text not in image_programs]
    repr_jax.train(make_game_config(), directory / "games-resumed", teachers)
    with fake_envs.observe_rollouts(lambda env, policy: None):  # These use the host's loop.
        repr_jax.train(make_game_config(), directory / "games-pipelined", teachers)
    programs = {"images": image_programs, "games": game_programs}
    (directory / "programs.json").write_text(json.dumps(programs))


@pytest.fixture(scope="module")
def directory(tmp_path_factory, teachers):
    """Contains the workdirs. `games-resumed` changes its device count in the middle of a phase."""
    directory = tmp_path_factory.mktemp("sharding")
    fake_images.write_npz(directory / "rows.npz", classes=4)
    repr_jax.train(make_image_config(directory), directory / "images")
    repr_jax.train(make_game_config(), directory / "games", teachers)
    train_until((1, "ltm", 512), make_game_config(), directory / "games-resumed", teachers)
    environment = {
        "JAX_NUM_CPU_DEVICES": str(DEVICE_COUNT),
        "JAX_PLATFORMS": "cpu",
        "PYTHONPATH": str(Path(__file__).parents[1]),
    }
    command = [sys.executable, __file__, directory, teachers]
    subprocess.run(command, env=os.environ | environment, check=True)
    return directory


@pytest.mark.parametrize(
    ("name", "reference_name"),
    [
        ("images-sharded", "images"),
        ("games-sharded", "games"),
        ("games-resumed", "games"),
        ("games-pipelined", "games"),
    ],
)
def test_weights_match_single_device(name, reference_name, directory):
    initial, expected = (load_snapshot_arrays(directory / reference_name, task) for task in (0, 1))
    bias_change = expected["ltm.params.output.bias"] - initial["ltm.params.output.bias"]
    assert np.abs(bias_change).max() > 1e-3
    actual = load_snapshot_arrays(directory / name, task=1)
    for array_name, array in expected.items():
        np.testing.assert_allclose(actual[array_name], array, atol=2e-5, err_msg=array_name)


@pytest.mark.parametrize(
    ("domain", "batch_size", "width"),
    [
        ("games", LTM_BATCH_SIZE, LTM_WIDTH),
        ("images", LTM_BATCH_SIZE, LTM_WIDTH),
        ("images", GENERATOR_BATCH_SIZE, GENERATOR_WIDTH),
        ("images", GENERATOR_BATCH_SIZE, CRITIC_WIDTH),
    ],
)
def test_batches_are_sharded(domain, batch_size, width, directory):
    """A device computes a hidden layer for its shard of each batch, and never for a whole one."""
    programs = json.loads((directory / "programs.json").read_text())[domain]
    row_counts = set(map(int, re.findall(rf"f32\[(\d+),{width}\]", "".join(programs))))
    assert math.ceil(batch_size / DEVICE_COUNT) in row_counts and batch_size not in row_counts


if __name__ == "__main__":
    train_on_all_devices(*map(Path, sys.argv[1:]))
