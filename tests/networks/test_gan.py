import jax
import numpy as np

from repr_jax.networks.gan import minibatch_discrimination


def test_minibatch_discrimination():
    projections = np.array([[0.0, 0.0], [1.0, -1.0], [0.0, 0.0]])[:, None]
    expected = [1 + np.exp(-2), 2 * np.exp(-2), 1 + np.exp(-2)]
    actual = jax.jit(minibatch_discrimination)(projections)
    np.testing.assert_allclose(np.ravel(actual), expected, rtol=1e-6)
