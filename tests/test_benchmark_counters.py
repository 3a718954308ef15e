from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.counters import DeviceTraffic, record_device_traffic


@jax.jit
def scale_weights(weights, frame, step, unused):
    return weights * frame.sum() + step


def test_counts_match_hand_count():
    weights, frame = jnp.ones(7), np.ones(1_000, np.uint8)

    def run_steps():
        for step in range(2):
            outputs = scale_weights(weights, frame, step, np.ones(50))
        np.testing.assert_array_equal(np.asarray(outputs), 1_001)
        outputs.tolist()  # The second read of an array is not a transfer.
        scale_weights(outputs, jax.device_put(frame), 0, None)

    run_steps()
    with record_device_traffic() as traffic:
        run_steps()
    run_steps()
    assert traffic == DeviceTraffic(
        dispatches=["jit(scale_weights)"] * 3,
        host_to_device=[1_000, 4, 1_000, 4, 1_000, 4],
        device_to_host=[28],
    )


@pytest.mark.parametrize("read", [np.asarray, np.array, jax.device_get, float, bool])
def test_every_kind_of_read_is_counted(read):
    value = jnp.ones(())
    with record_device_traffic() as traffic:
        read(value)
    assert traffic.device_to_host == [4]


@pytest.mark.parametrize("transfer", [jnp.asarray, jnp.array, jax.device_put, jnp.negative])
def test_every_kind_of_transfer_is_counted_in_any_thread(transfer):
    frame = np.ones(100, np.uint8)
    transfer(frame)
    with record_device_traffic() as traffic, ThreadPoolExecutor() as executor:
        executor.submit(transfer, frame).result()
    assert traffic.host_to_device == [100]
