import jax
import numpy as np
import pytest

from repr_jax.losses.variational import negative_elbo


def test_negative_elbo():
    logits, pixels = np.log([[3.0, 1.0]]), np.array([[1.0, 0.3]])
    divergence = (2**2 + 4 - 1 - np.log(4)) / 2
    loss = jax.jit(negative_elbo)(logits, pixels, np.array([[2.0]]), np.log([[4.0]]))
    assert loss == pytest.approx((np.log(4 / 3) + np.log(2) + divergence) / 2)
