import functools
import json
import os
import subprocess
import sys

import fake_envs
import fake_images
import fake_tables
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import repr_jax
from repr_jax.utils.lockstep import jit_over_seeds, run_in_lockstep


def make_power_function(batch_sizes):
    """Returns a function that appends the size of each mapped call's batch to `batch_sizes`."""

    def compute_power(values, exponent):
        batch_sizes.append((exponent, len(set(np.ravel(values).tolist()))))
        return np.asarray(values) ** exponent

    @jit_over_seeds(static_argnums=(1,))
    def power(value, exponent):
        callback = functools.partial(compute_power, exponent=exponent)
        return jax.pure_callback(callback, value, value, vmap_method="expand_dims")

    return power


def test_runs_that_finish_a_phase_early_wait_for_the_others():
    batch_sizes, results = [], {}
    power = make_power_function(batch_sizes)

    def run(base, first_phase_length):
        for _ in range(first_phase_length):
            power(jnp.int32(base), 1)
        results[base] = int(power(jnp.int32(base), 2))

    runs = [functools.partial(run, base, length) for base, length in ((2, 1), (3, 1), (4, 3))]
    assert run_in_lockstep(runs) == [None] * 3
    assert results == {2: 4, 3: 9, 4: 16}
    assert batch_sizes == [(1, 3), (1, 1), (1, 1), (2, 3)]


def test_failure_of_one_run_leaves_the_others():
    power, results = make_power_function([]), []

    def fail():
        power(jnp.int32(2), 2)
        raise KeyError("seed")

    def succeed():
        results.extend(int(power(jnp.int32(3), exponent)) for exponent in (2, 3))

    error, no_error = run_in_lockstep([fail, succeed])
    assert isinstance(error, KeyError) and no_error is None
    assert results == [9, 27]


def test_failure_of_mapped_call_reaches_every_caller():
    multiply = jit_over_seeds()(lambda vector: vector @ jnp.ones(3))
    errors = run_in_lockstep([lambda: multiply(jnp.ones(2))] * 2)
    assert [type(error) for error in errors] == [TypeError] * 2


@pytest.mark.slow
def test_runs_are_sharded_over_devices():
    program = """
import jax, jax.numpy as jnp
from repr_jax.utils.lockstep import jit_over_seeds, run_in_lockstep
from repr_jax.utils.sharding import shard_batch
locate = jit_over_seeds()(lambda x: shard_batch(x).sum() + jax.lax.axis_index("batch"))
results = {}
runs = [lambda s=s: results.update({s: int(locate(jnp.full(2, 10 * s)))}) for s in range(3)]
assert run_in_lockstep(runs) == [None] * 3
print(sorted(value % 10 for value in results.values()), [results[s] // 10 for s in range(3)])
"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert output.strip() == "[0, 0, 1] [0, 2, 4]"


def make_game_config(seed, tmp_path):
    budgets = {"stm.steps": 256, "ltm.steps": 512, "generator.steps": 2, "eval.episodes": 4}
    return fake_envs.make_config("repr-plus", tasks="cue/1,cue/2", seed=seed, **budgets)


def make_image_config(seed, tmp_path):
    images, labels = fake_images.make_images(4, 100, seed=0)
    mask = np.arange(len(labels)) < 100 * (labels + 1)  # The classes have unequal sizes.
    arrays = {"train_images": images[mask], "train_labels": labels[mask]}
    path = fake_images.write_npz(tmp_path / "images.npz", classes=4, **arrays)
    budgets = {"ltm.steps": 10, "generator.steps": 2, "data.shuffle_classes": True}
    return fake_images.make_config(path, seed=seed, **budgets)


def make_table_config(seed, tmp_path):
    budgets = {"ltm.steps": 10, "generator.steps": 2}
    return fake_tables.make_config("gaussians/4/1,gaussians/4/2", seed=seed, **budgets)


def read_metrics(workdir):
    lines = (workdir / "metrics.jsonl").read_text().splitlines()
    return [value for line in lines for value in json.loads(line)["metrics"].values()]


@pytest.mark.slow
@pytest.mark.parametrize("make_config", [make_game_config, make_image_config, make_table_config])
def test_each_seed_matches_its_solo_run(make_config, tmp_path):
    configs = {f"seed-{seed}": make_config(seed, tmp_path) for seed in (1, 2)}
    runs = [
        functools.partial(repr_jax.train, config, tmp_path / name)
        for name, config in configs.items()
    ]
    assert run_in_lockstep(runs) == [None, None]
    repr_jax.train(configs["seed-2"], tmp_path / "solo")
    first, second, solo = (read_metrics(tmp_path / name) for name in (*configs, "solo"))
    assert second == pytest.approx(solo, rel=1e-3, abs=1e-5)
    assert first != pytest.approx(solo, rel=1e-3, abs=1e-5)
