import jax
import numpy as np

from repr_jax.generators.codebook import patchify, unpatchify


def test_patchify_uses_raster_order_and_is_invertible():
    images = np.arange(60).reshape(2, 5, 6, 1)
    patches = np.asarray(jax.jit(patchify, static_argnums=1)(images, 2))
    assert patches[1, 0].tolist() == [2, 3, 8, 9]
    assert patches[6, 1].tolist() == [54, 55, 0, 0]
    np.testing.assert_array_equal(unpatchify(patches, images.shape[1:], 2), images)
