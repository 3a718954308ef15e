"""A step is compiled once: not again for a later task, or in a later process."""

import cli_runner
import fake_envs
import fake_images
import jax
import numpy as np
import pytest

import repr_jax
from repr_jax.envs.registry import register_env

pytestmark = pytest.mark.slow

# No other test uses this hidden width, so no program that contains it is in `jit`'s cache.
WIDTH = 19


class CompilationCounter(repr_jax.Callback):
    """Counts the programs that contain a hidden layer, among those that JAX dumps as it compiles.

    That excludes single operations on the data, such as padding, which are compiled for each size.
    It includes the programs that are loaded from the persistent cache.

    Attributes:
        program_counts: The count for each completed task.
    """

    def __init__(self, dump_directory):
        self._dump_directory, self.program_counts = dump_directory, []

    def on_task_end(self, task, results):
        programs = (path.read_text() for path in self._dump_directory.glob("*.mlir"))
        total_count = sum(f"x{WIDTH}xf32>" in program for program in programs)
        self.program_counts.append(total_count - sum(self.program_counts))


@pytest.fixture
def counter(tmp_path):
    previous_directory = jax.config.read("jax_dump_ir_to")
    jax.config.update("jax_dump_ir_to", str(tmp_path / "programs"))
    yield CompilationCounter(tmp_path / "programs")
    jax.config.update("jax_dump_ir_to", previous_directory)


def test_third_game_compiles_no_step(counter, tmp_path):
    # A rollout is compiled for each environment, so the third task has the second's. Its id is new,
    # so it still trains a teacher.
    register_env("cue/copy", lambda env_config: fake_envs.CueEnv(2))
    networks = {f"{section}.network.dense": (WIDTH,) for section in ("stm", "ltm", "generator")}
    budgets = {"stm.steps": 256, "ltm.steps": 512, "generator.steps": 2}
    config = fake_envs.make_config(tasks="cue/1,cue/2,cue/copy", **networks, **budgets)
    repr_jax.train(config, tmp_path / "run", callbacks=[counter])
    first, second, third = counter.program_counts
    assert first > 0 and second > 0  # The second task is the first to rehearse.
    assert third == 0


def test_third_image_task_of_new_size_compiles_no_step(counter, tmp_path):
    images, labels = fake_images.make_images(6, 100, seed=0)
    mask = np.arange(len(labels)) < 100 * (labels + 1)
    path = fake_images.write_npz(
        tmp_path / "rows.npz", train_images=images[mask], train_labels=labels[mask]
    )
    networks = {"ltm.network.dense": (WIDTH,), "generator.vae.dense": (WIDTH,)}
    budgets = {"ltm.steps": 20, "ltm.chunk_steps": "epoch", "generator.steps": 2}
    config = fake_images.make_config(path, **networks, **budgets)
    repr_jax.train(config, tmp_path / "run", callbacks=[counter])
    first, second, third = counter.program_counts
    assert first > 0 and second > 0
    assert third == 0


def test_second_process_uses_persistent_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR", raising=False)
    monkeypatch.delenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("JAX_EXPLAIN_CACHE_MISSES", "1")
    flags = [flag for flag in cli_runner.TINY_TABLE_FLAGS if "memory" not in flag]
    flags += ["--config.condition=std", "--verbosity=-1"]
    first, second = (
        cli_runner.run_cli("train", *flags, f"--workdir={tmp_path / name}") for name in "ab"
    )
    assert first.returncode == second.returncode == 0
    miss_message = "PERSISTENT COMPILATION CACHE MISS"
    assert miss_message in first.stderr and miss_message not in second.stderr


def test_third_table_task_with_own_head_compiles_no_step(counter, tmp_path):
    overrides = {"ltm.network.dense": (WIDTH,), "ltm.steps": 20}
    repr_jax.train(repr_jax.get_config("table", **overrides), tmp_path / "run", callbacks=[counter])
    first, second, third = counter.program_counts
    assert first > 0 and second > 0
    assert third == 0
