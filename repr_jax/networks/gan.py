"""The generator (Tables 3.3, 4.3), the critics (4.2, 5.4) and the discriminator (3.2)."""

import math
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from repr_jax.networks.convolution import Conv
from repr_jax.networks.dense import make_dense

# Table 4.5; Flax's defaults differ.
_BATCH_NORM_MOMENTUM = 0.9
_BATCH_NORM_EPSILON = 1e-5
_NEGATIVE_SLOPE = 0.2

_KERNEL_INITIALIZERS = {  # For each value of `generator.init`.
    "dcgan": nn.initializers.normal(0.02),  # Radford et al. (2016), which section 3.2.2 follows.
    "lecun": nn.initializers.lecun_normal(),
}


class GeneratorNetwork(nn.Module):
    """Dense layers and transposed convolutions, with batch normalization.

    Attributes:
        item_shape: (H, W, C).
        config: The `generator.network` section. Each `deconv` entry is (input channels, kernel
            size, stride). A dense layer gives the input of the first, and the last outputs C
            channels. If `deconv` is empty, that dense layer outputs the item.
        precision: The dtype of the layers. Parameters and outputs are float32.
        kernel_init: A value of `generator.init`.
    """

    item_shape: tuple[int, int, int]
    config: FrozenConfigDict
    precision: str = "float32"
    kernel_init: str = "dcgan"

    @nn.compact
    def __call__(self, x: jax.Array, training: bool) -> jax.Array:
        """Generates items.

        Args:
            x: [B, Z] latents.
            training: Whether to normalize with batch statistics and update "batch_stats", rather
                than use their running averages.

        Returns:
            [B, H, W, C] values in (-1, 1).
        """

        def apply_norm_and_relu(x: jax.Array) -> jax.Array:
            return nn.relu(_apply_batch_norm(x, training, self.precision))

        options = _get_layer_options(self)
        for units in self.config.dense:
            x = apply_norm_and_relu(make_dense(units, **options)(x))
        height, width, item_channels = self.item_shape
        layers = self.config.deconv
        channels = [input_channels for input_channels, _, _ in layers] + [item_channels]
        total_stride = math.prod(stride for _, _, stride in layers)
        shape = (math.ceil(height / total_stride), math.ceil(width / total_stride), channels[0])
        x = make_dense(math.prod(shape), **options)(x).reshape(-1, *shape)
        for features, (_, kernel_size, stride) in zip(channels[1:], layers, strict=True):
            x = apply_norm_and_relu(x)
            x = Conv(features, kernel_size, stride, transposed=True, **options)(x)
        return jnp.tanh(x[:, :height, :width].astype(jnp.float32) + self.config.output_shift)


class CriticNetwork(nn.Module):
    """A WGAN critic, which scores each input independently of the rest of the batch.

    Attributes:
        config: The `generator.critic` or `generator.grim.critic` section.
        precision: The dtype of the hidden layers. Parameters and outputs are float32.
        kernel_init: A value of `generator.init`.
    """

    config: FrozenConfigDict
    precision: str = "float32"
    kernel_init: str = "dcgan"

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Maps [B, ...] items or hidden activations to [B] scores."""
        options = _get_layer_options(self)
        for features, kernel_size, stride in self.config.conv:
            x = Conv(features, kernel_size, stride, "SAME", **options)(x)
            x = nn.leaky_relu(x, _NEGATIVE_SLOPE)
        x = _apply_dense_layers(x, self.config.dense, options)
        options["dtype"] = jnp.float32
        return make_dense(1, **options)(x)[:, 0]


class Discriminator(nn.Module):
    """A DCGAN discriminator. Each item's logit depends on the rest of the batch.

    Attributes:
        config: The `generator.critic` section.
        minibatch_config: The `generator.dcgan` section, with the `kernels` and `kernel_size` of
            minibatch discrimination.
        precision: The dtype of the hidden layers. Parameters and outputs are float32.
        kernel_init: A value of `generator.init`.
    """

    config: FrozenConfigDict
    minibatch_config: FrozenConfigDict
    precision: str = "float32"
    kernel_init: str = "dcgan"

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Maps [B, H, W, C] items to [B] logits."""
        options = _get_layer_options(self)
        for index, (features, kernel_size, stride) in enumerate(self.config.conv):
            x = Conv(features, kernel_size, stride, "SAME", **options)(x)
            if index > 0:
                x = _apply_batch_norm(x, training=True, precision=self.precision)
            x = nn.leaky_relu(x, _NEGATIVE_SLOPE)
        x = _apply_dense_layers(x, self.config.dense, options)
        options["dtype"] = jnp.float32
        kernel_count = self.minibatch_config.kernels
        if kernel_count:
            width = kernel_count * self.minibatch_config.kernel_size
            projections = make_dense(width, use_bias=False, **options)(x)
            similarities = minibatch_discrimination(projections.reshape(len(x), kernel_count, -1))
            x = jnp.hstack([x, similarities])
        return make_dense(1, **options)(x)[:, 0]


def minibatch_discrimination(projections: jax.Array) -> jax.Array:
    """Computes each item's similarity to the rest of its batch (Salimans et al., 2016).

    Args:
        projections: [B, kernels, kernel_size].

    Returns:
        [B, kernels]: the sum over the other items of exp(-L1 distance).
    """
    distances = jnp.abs(projections[:, None] - projections).sum(axis=-1)
    return jnp.exp(-distances).sum(axis=1) - 1


def _get_layer_options(module: GeneratorNetwork | CriticNetwork | Discriminator) -> dict[str, Any]:
    return {"dtype": module.precision, "kernel_init": _KERNEL_INITIALIZERS[module.kernel_init]}


def _apply_dense_layers(
    x: jax.Array, widths: tuple[int, ...], options: dict[str, Any]
) -> jax.Array:
    x = x.reshape(len(x), -1)
    for width in widths:
        x = nn.leaky_relu(make_dense(width, **options)(x), _NEGATIVE_SLOPE)
    return x


def _apply_batch_norm(x: jax.Array, training: bool, precision: str) -> jax.Array:
    return nn.BatchNorm(
        use_running_average=not training,
        momentum=_BATCH_NORM_MOMENTUM,
        epsilon=_BATCH_NORM_EPSILON,
        dtype=precision,
    )(x)
