import jax
import numpy as np
import pytest

from repr_jax.generators.recursion import mix_batches


@pytest.mark.parametrize("task_count", [1, 2, 4])
def test_real_fraction_is_inverse_task_count(task_count, key):
    real_batch, pseudo_batch = np.ones((20_000, 2)), np.zeros((20_000, 2))
    batch, is_real = jax.device_get(jax.jit(mix_batches)(real_batch, pseudo_batch, key, task_count))
    assert is_real.mean() == pytest.approx(1 / task_count, abs=0.01)
    np.testing.assert_array_equal(batch.T, [is_real, is_real])
