import jax
import numpy as np

from repr_jax.generators.gan import add_activation_noise, preprocess_pixels


def test_pixel_noise_precedes_rescaling(key):
    preprocess = jax.jit(preprocess_pixels, static_argnums=2)
    np.testing.assert_allclose(preprocess(np.array([0.0, 255.0]), key, 0), [-1, 1])
    noisy = np.asarray(preprocess(np.full(10_000, 127.5), key, 10))
    np.testing.assert_allclose([noisy.min(), noisy.max()], [-20 / 255, 20 / 255], atol=1e-3)


def test_activation_noise_scales_with_unit_deviation(key):
    def add_noise(activations):
        noisy = add_activation_noise(activations, key, 0.33)
        return noisy.sum(), noisy

    activations = np.tile([[97.0, 5.0, 0.0], [103.0, 5.0, 2.0]], (10_000, 1))
    gradients, noisy = jax.device_get(jax.jit(jax.grad(add_noise, has_aux=True))(activations))
    np.testing.assert_allclose((noisy - activations).std(axis=0)[:2], [0.99, 0], atol=0.02)
    assert noisy.min() == 0
    assert np.isfinite(gradients).all()
