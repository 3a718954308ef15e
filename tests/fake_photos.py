"""Synthetic photos, which are smooth random fields, and the ways in which one can be repeated."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage

SIZE = 16


def make_photos(count, seed=0, size=SIZE):
    """Returns [count, size, size, 1] uint8 images."""
    noise = np.random.default_rng(seed).normal(size=(count, size, size, 1))
    fields = ndimage.gaussian_filter(noise, (0, size / 12, size / 12, 0), mode="wrap")
    return _quantize(128 + 45 * fields / fields.std())


def reencode_photo(photo, rng):
    file = io.BytesIO()
    Image.fromarray(photo[..., 0]).save(file, "JPEG", quality=int(rng.integers(40, 95)))
    return np.asarray(Image.open(file))[..., None]


def add_noise(photo, rng):
    return _quantize(photo + rng.normal(0, 8, photo.shape))


def change_exposure(photo, rng):
    return _quantize(rng.uniform(0.8, 1.1) * photo + rng.uniform(-25, 25))


def shift_photo(photo, rng):
    offsets = rng.uniform(-1, 1, 2) * len(photo) / 24
    return ndimage.shift(photo, (*offsets, 0), order=1, mode="nearest")


def reshoot_photo(photo, rng):
    rotated = ndimage.rotate(photo, rng.uniform(-3, 3), reshape=False, order=1, mode="nearest")
    return add_noise(change_exposure(shift_photo(rotated, rng), rng), rng)


def _quantize(pixels):
    return np.clip(pixels, 0, 255).round().astype(np.uint8)
