"""The memory check, on a machine that is faked where the library reads it: the OS and JAX."""

import os
import sys
from pathlib import Path
from unittest import mock

import jax
import pytest

import repr_jax
from repr_jax.api.training import build_experiment
from repr_jax.memories.adapters.noise import NoiseGenerator
from repr_jax.training.memory_estimate import MemoryLimits, check_memory
from repr_jax.utils.files import write_json
from repr_jax.utils.process import get_host_memory_limit
from repr_jax.workdir.migrations import FORMAT_VERSION


def check_config_memory(name, limits=None):
    check_memory(build_experiment(repr_jax.get_config(name)), workdir=None, limits=limits)


def set_accelerator_memory(monkeypatch, byte_count):
    """`byte_count=None` gives a CPU, which has no memory statistics."""
    statistics = {"bytes_limit": byte_count} if byte_count else None
    monkeypatch.setattr(jax, "local_devices", lambda: [mock.Mock(memory_stats=lambda: statistics)])


@pytest.fixture(autouse=True)
def cgroup_files(monkeypatch):
    """Fakes a host with 8 GB and no accelerator, and returns its cgroup files' text by path."""
    system_values = {"SC_PAGE_SIZE": 4096, "SC_PHYS_PAGES": 8 * 10**9 // 4096}
    files, sysconf, read_text = {"/proc/self/cgroup": ""}, os.sysconf, Path.read_text

    def read_fake_text(path, *args, **kwargs):
        if str(path) in files:
            return files[str(path)]
        if path.is_relative_to("/sys/fs/cgroup"):
            raise FileNotFoundError(path)
        return read_text(path, *args, **kwargs)

    monkeypatch.setattr(os, "sysconf", lambda name: system_values.get(name) or sysconf(name))
    monkeypatch.setattr(Path, "read_text", read_fake_text)
    set_accelerator_memory(monkeypatch, None)
    return files


@pytest.mark.parametrize(
    ("name", "key", "value", "advice"),
    [
        ("quickstart", "memory.pool_size", 1e9, "memory.pool_size, which takes 1.1 TB"),
        ("quickstart", "ltm.network.dense", 10**7, "ltm.network"),
        ("quickstart", "stm.network.dense", 10**7, "stm.network"),
        ("quickstart", "ltm.batch_size", 1e7, "ltm.batch_size"),
        ("quickstart", "stm.pqn.envs", 2**24, "stm.pqn.envs"),
        ("quickstart", "eval.episodes", 1e7, "eval.episodes"),
        ("quickstart", "generator.tiles.width", 1e6, "generator.tiles"),
        ("quickstart:repr", "generator.batch_size", 1e8, "generator.batch_size"),
        ("atari:std", "stm.dqn.replay_size", 2e6, "stm.dqn.replay_size, which takes 28.3 GB"),
        ("quickstart:dgdmn", "memory.pool_size", 5e6, "memory.pool_size, which takes 10.6 GB"),
        ("quickstart:ewc", "memory.ewc.fisher_items", 1e7, "memory.ewc.fisher_items"),
        ("table", "memory.pool_size", 4e8, "memory.pool_size"),
        ("table", "generator.mixture.components", 1e7, "generator.mixture"),
        ("rbm_density", "generator.rbm.hidden", 1e8, "study.draws or generator.rbm.hidden"),
        ("rbm_consolidation", "study.runs", 1e9, "study.runs"),
    ],
)
def test_error_names_key_to_lower(name, key, value, advice, tmp_path):
    with pytest.raises(repr_jax.UserError, match=f"this machine has 8.0 GB. Lower {advice}"):
        repr_jax.train(repr_jax.get_config(name, **{key: value}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_published_pool_exceeds_host_memory():
    check_config_memory("atari_cpu")
    # 250,000 states of 28,224 bytes.
    with pytest.raises(repr_jax.UserError, match=r"memory.pool_size, which takes 7.1 GB"):
        check_config_memory("atari")


def test_only_pool_moves_from_accelerator_to_host(monkeypatch):
    check_config_memory("atari", MemoryLimits(host=16e9, device=7e9))
    set_accelerator_memory(monkeypatch, 7e9)
    with pytest.raises(repr_jax.UserError, match=r"this machine has 8.0 GB. Lower memory.pool"):
        check_config_memory("atari")
    with pytest.raises(repr_jax.UserError, match=r"the accelerator has 7.0 GB. Lower ltm.replay"):
        check_config_memory("atari_extend:reh")
    # The short-term generator's pool stays on the accelerator.
    with pytest.raises(repr_jax.UserError, match=r"the accelerator has 7.0 GB. Lower memory.pool"):
        check_config_memory("atari:dgdmn")


def test_growing_store_is_on_accelerator_once_and_on_host_while_appended():
    # Six tasks of 1.4 GB. The last checkpoint has five, the sixth and their concatenation.
    check_config_memory("atari_extend:reh", MemoryLimits(host=36e9, device=12.9e9))
    with pytest.raises(repr_jax.UserError, match=r"this machine has .* Lower ltm.replay_size"):
        check_config_memory("atari_extend:reh", MemoryLimits(host=17e9, device=12.9e9))


def test_appended_task_counts_stored_memory(tmp_path):
    """The items of a completed task count although its data may be gone."""
    experiment = build_experiment(repr_jax.get_config("table:reh"))
    check_memory(experiment, tmp_path)
    progress = {"format": FORMAT_VERSION, "scores": [[], []], "memory_bytes": [2e9, 4e9]}
    write_json(tmp_path / "progress.json", progress)
    with pytest.raises(repr_jax.UserError, match=r"Lower data.max_items"):
        check_memory(experiment, tmp_path)


def test_finished_run_is_not_rejected(tmp_path):
    write_json(tmp_path / "results.json", {"format": FORMAT_VERSION, "memory_bytes": [1, 1, 1]})
    check_memory(build_experiment(repr_jax.get_config("atari")), tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has cgroups.")
@pytest.mark.parametrize(
    ("membership", "limit_path"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_cgroup_limit(membership, limit_path, cgroup_files):
    cgroup_files["/proc/self/cgroup"] = membership
    cgroup_files["/sys/fs/cgroup/job/step/memory.max"] = "max\n"
    cgroup_files[f"/sys/fs/cgroup/{limit_path}"] = "1000\n"
    assert get_host_memory_limit() == 1000


class WrongShapeGenerator(NoiseGenerator):
    def sample(self, weights, context, key, count):
        return super().sample(weights, context, key, count)[..., 1:]


def test_faulty_generator_is_named_while_tracing(monkeypatch):
    monkeypatch.setitem(sys.modules, "plugin", mock.Mock(Generator=WrongShapeGenerator))
    config = repr_jax.get_config("table", **{"generator.kind": "plugin:Generator"})
    with pytest.raises(repr_jax.UserError, match="sample method of 'plugin:Generator'"):
        check_memory(build_experiment(config), workdir=None)
