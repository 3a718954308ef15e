import jax
import numpy as np
import pytest

from repr_jax.losses.classification import temperature_kl_loss


def test_temperature_kl_loss():
    # At a temperature of 2, odds of 9 to 1 become 3 to 1.
    peaked, uniform = np.log([[0.9, 0.1]]), np.zeros((1, 2))
    expected = 4 * (0.75 * np.log(1.5) + 0.25 * np.log(0.5))
    loss_fn = jax.jit(temperature_kl_loss)
    assert loss_fn(uniform, peaked, 2) == pytest.approx(expected, rel=1e-5)
    assert loss_fn(peaked + 5, peaked, 2) == pytest.approx(0, abs=1e-6)
