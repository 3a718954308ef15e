import jax
import numpy as np
import pytest
from ml_collections import FrozenConfigDict

from repr_jax.data.augmentation import augment_images, crop_centre, standardise_images

IMAGE = np.arange(16, dtype="uint8").reshape(1, 4, 4, 1)
BATCH = IMAGE.repeat(2000, axis=0)


def make_data_config(**overrides):
    defaults = {"size": 4, "crop_share": 1, "flip": (), "brightness": 0, "contrast": 0}
    return FrozenConfigDict(defaults | {"crop_padding": 0} | overrides)


def augment_batch(key, flip_mask=True, **overrides):
    flip_mask, config = np.broadcast_to(flip_mask, len(BATCH)), make_data_config(**overrides)
    views = jax.jit(augment_images, static_argnums=2)(BATCH, flip_mask, config, key)
    return np.asarray(views)[..., 0]


def test_crop_centre():
    assert crop_centre(IMAGE, make_data_config(crop_share=0.5)).ravel().tolist() == [5, 6, 9, 10]


def test_random_crop_covers_every_offset(key):
    crops = augment_batch(key, crop_share=0.5)
    assert set(crops[:, 0, 0]) == {0, 1, 2, 4, 5, 6, 8, 9, 10}
    assert (crops - crops[:, :1, :1] == [[0, 1], [4, 5]]).all()


def test_padded_crop_covers_every_shift(key):
    padded = np.pad(IMAGE[0, ..., 0], 1)
    expected = {tuple(padded[y : y + 4, x : x + 4].ravel()) for y, x in np.ndindex(3, 3)}
    assert {tuple(crop.ravel()) for crop in augment_batch(key, crop_padding=1)} == expected
    np.testing.assert_array_equal(crop_centre(IMAGE, make_data_config(crop_padding=1)), IMAGE)


def test_horizontal_flip_respects_mask(key):
    corners = augment_batch(key, np.arange(2000) < 1000, flip=("cifar",))[:, 0, 0]
    assert set(corners[:1000]) == {0, 3}
    assert not corners[1000:].any()
    assert corners[:1000].mean() == pytest.approx(1.5, abs=0.15)


def test_brightness_and_contrast_ranges(key):
    views = augment_batch(key, brightness=63, contrast=0.8)
    shifts, factors = views.mean(axis=(1, 2)) - 7.5, np.ptp(views, axis=(1, 2)) / 15
    np.testing.assert_allclose([shifts.min(), shifts.max()], [-63, 63], atol=0.5)
    np.testing.assert_allclose([factors.min(), factors.max()], [0.2, 1.8], atol=0.01)


def test_standardise_images_per_image():
    images = np.float32([[10, 30], [0, 200], [7, 7]]).reshape(3, 1, 2, 1)
    actual = np.squeeze(jax.jit(standardise_images)(images))
    np.testing.assert_allclose(actual, [[-1, 1], [-1, 1], [0, 0]], rtol=1e-6)
