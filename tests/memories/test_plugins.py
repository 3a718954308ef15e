import subprocess
import sys

import numpy as np
import pytest

import repr_jax
from repr_jax.api.training import build_experiment
from repr_jax.config.task_entries import get_shared_config
from repr_jax.envs.atari import AtariFactory
from repr_jax.memories.plugins import count_generator_bytes
from repr_jax.memories.protocols import Context


def test_published_generator_has_size_of_600_states():
    config = get_shared_config(repr_jax.get_config("atari"))
    byte_count = count_generator_bytes(config, AtariFactory.spec, Context(0, None))
    assert byte_count / (84 * 84 * 4) == pytest.approx(600, rel=0.1)


@pytest.mark.parametrize(
    ("name", "published_megabytes"),
    [
        ("quickstart", 2),
        ("minatar", 2),
        ("atari_cpu", 16),
        ("atari_fast", 16),
        ("images_cpu", 18),
        ("split_mnist", 4.3),
    ],
)
def test_default_generator_is_no_larger_than_published(name, published_megabytes, tmp_path):
    overrides = {}
    if name in ("images_cpu", "split_mnist"):
        images = np.random.default_rng(0).integers(256, size=(80, 5, 6, 1), dtype="uint8")
        overrides["tasks"] = tmp_path / "images.npz"
        np.savez(overrides["tasks"], images=images, labels=np.arange(80) % 4)
    config = repr_jax.get_config(name, **overrides)
    experiment = build_experiment(config)
    byte_count = count_generator_bytes(experiment.config, experiment.spec, Context(0, None))
    assert config.condition == "repr-plus"
    assert byte_count <= published_megabytes * 1e6


@pytest.mark.slow
def test_memory_defined_in_main_script_trains(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import repr_jax\n"
        "from repr_jax.memories.baselines import NoMemory\n"
        "class Mine(NoMemory): ...\n"
        "overrides = {'memory.kind': '__main__:Mine', 'tasks': 'gaussians/2/1'}\n"
        "repr_jax.train(repr_jax.get_config('table:std', smoke=True, **overrides), 'run')\n"
    )
    subprocess.run([sys.executable, script], cwd=tmp_path, check=True)
    assert repr_jax.load(tmp_path / "run").config.memory.kind == "__main__:Mine"
