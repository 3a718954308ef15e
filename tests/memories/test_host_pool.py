import fake_envs
import numpy as np
import pytest

import repr_jax
from repr_jax.memories import host_pool
from repr_jax.memories.host_pool import HostItems

POOL_SIZE = 250


@pytest.mark.slow
def test_host_pool_trains_same_ltm_as_device_pool(tmp_path, teachers, monkeypatch):
    config = fake_envs.make_config(
        generator={"kind": "noise", "steps": 2}, **{"memory.pool_size": POOL_SIZE, "ltm.steps": 384}
    )
    take, traced_shapes = HostItems.take, []

    def record_trace(items, indices):
        traced_shapes.append(indices.shape)
        return take(items, indices)

    monkeypatch.setattr(HostItems, "take", record_trace)
    repr_jax.train(config, tmp_path / "device", teachers)
    assert not traced_shapes

    # A CPU reports no memory limit, so no real input selects the host pool.
    pool_bytes = fake_envs.CueEnv.spec.zeros(POOL_SIZE).nbytes
    monkeypatch.setattr(host_pool, "get_device_memory_limit", lambda: pool_bytes)
    repr_jax.train(config, tmp_path / "host", teachers)
    assert len(traced_shapes) == 2, "labelling and the update, each once for both later tasks"

    expected = np.load(tmp_path / "device/snapshots/task_2.npz")
    actual = np.load(tmp_path / "host/snapshots/task_2.npz")
    for name in expected:
        np.testing.assert_allclose(actual[name], expected[name], atol=1e-4, err_msg=name)
