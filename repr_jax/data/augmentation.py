"""The image preprocessing and augmentation of section 3.2.1, for values in [0, 255]."""

import math

import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from repr_jax.utils.types import PRNGKey


def get_crop_size(data_config: FrozenConfigDict) -> int:
    """Returns the height and width S of a crop: `data.size` times `data.crop_share`."""
    return max(round(data_config.size * data_config.crop_share), 1)


def crop_centre(images: jax.Array, data_config: FrozenConfigDict) -> jax.Array:
    """Crops [B, H, W, C] images to their central [B, S, S, C], as float32."""
    crop_size = get_crop_size(data_config)
    start = (data_config.size - crop_size) // 2
    return images[:, start : start + crop_size, start : start + crop_size].astype(jnp.float32)


def augment_images(
    images: jax.Array, flip_mask: jax.Array, data_config: FrozenConfigDict, key: PRNGKey
) -> jax.Array:
    """Applies a random crop, horizontal flip, brightness shift and contrast factor to each image.

    Args:
        images: [B, H, W, C], with H equal to W.
        flip_mask: [B] bool. True where an image may be flipped.
        data_config: The `data` section, with `size`, `crop_share`, `crop_padding`, `flip`,
            `brightness` and `contrast`.
        key: The key of the augmentation.

    Returns:
        [B, S, S, C] float32 views. They are not clipped to [0, 255].
    """
    crop_key, flip_key, brightness_key, contrast_key = jax.random.split(key, 4)
    batch_size, size, _, channels = images.shape
    crop_size, per_image_shape = get_crop_size(data_config), (batch_size, 1, 1, 1)

    def crop_image(image: jax.Array, corner: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(image, (*corner, 0), (crop_size, crop_size, channels))

    if padding := data_config.crop_padding:
        images = jnp.pad(images, [(0, 0), (padding, padding), (padding, padding), (0, 0)])
        size += 2 * padding
    if crop_size < size:
        corners = jax.random.randint(crop_key, (batch_size, 2), 0, size - crop_size + 1)
        images = jax.vmap(crop_image)(images, corners)
    if data_config.flip:
        is_selected = jax.random.bernoulli(flip_key, shape=per_image_shape)
        is_flipped = flip_mask.reshape(per_image_shape) & is_selected
        images = jnp.where(is_flipped, images[:, :, ::-1], images)
    views = images.astype(jnp.float32)
    if data_config.brightness:
        noise = jax.random.uniform(brightness_key, per_image_shape, minval=-1)
        views += data_config.brightness * noise
    if data_config.contrast:
        noise = jax.random.uniform(contrast_key, per_image_shape, minval=-1)
        factors = 1 + data_config.contrast * noise
        means = views.mean(axis=(1, 2), keepdims=True)
        views = means + factors * (views - means)
    return views


def get_channel_scaling(data_config: FrozenConfigDict) -> dict[str, jax.Array]:
    """Returns a `Model`'s [C] `input_offset` and `input_scale`, or {} if no means are set."""
    if not data_config.channel_means:
        return {}
    return {
        "input_offset": 255 * jnp.float32(data_config.channel_means),
        "input_scale": 1 / (255 * jnp.float32(data_config.channel_stds)),
    }


def standardise_images(images: jax.Array) -> jax.Array:
    """Scales each of [B, H, W, C] images to mean 0 and variance 1. A constant image becomes 0."""
    centred = images - images.mean(axis=(1, 2, 3), keepdims=True)
    variances = jnp.mean(centred**2, axis=(1, 2, 3), keepdims=True)
    return centred * jax.lax.rsqrt(jnp.maximum(variances, 1 / math.prod(images.shape[1:])))
