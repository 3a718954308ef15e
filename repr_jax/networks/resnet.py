"""`network.kind=resnet18`: ResNet-18 (He et al., 2016) in its form for 32x32 images."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from repr_jax.networks.convolution import Conv
from repr_jax.networks.dense import make_dense

# PyTorch's defaults, for which the published learning rates were tuned.
_KERNEL_INIT = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
_BATCH_NORM_MOMENTUM = 0.9
_MAX_PREPADDED_SIZE = 16  # On a CPU, `Conv` is faster on a smaller image if that is already padded.


class ResNet18(nn.Module):
    """A 3x3 convolution with no pooling, four stages of two blocks, and global average pooling.

    It sows nine "activations": those of the first convolution, and of each block.

    Attributes:
        output_count: The number of logits or Q-values.
        width: The channels of the first stage, which each later one doubles. 20 gives the reduced
            ResNet-18 of Lopez-Paz and Ranzato (2017).
        dtype: The dtype of the hidden layers. Variables and outputs are float32.
    """

    output_count: int
    width: int = 64
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        """Maps [B, H, W, C] images to [B, output_count]."""
        if type(self.width) is not int or self.width < 1:
            raise ValueError(f"options.width must be a positive integer, got {self.width!r}.")
        if x.ndim != 4:
            raise ValueError("ResNet-18 needs images, and these items are vectors.")
        x = nn.relu(NormalisedConv(self.width, 3, 1, self.dtype, name="stem")(x, train))
        self.sow("intermediates", "activations", x)
        for stage in range(4):
            for index, stride in enumerate((2 if stage else 1, 1)):
                name = f"block_{stage}_{index}"
                x = BasicBlock(self.width * 2**stage, stride, self.dtype, name=name)(x, train)
                self.sow("intermediates", "activations", x)
        features = x.mean(axis=(1, 2), dtype=jnp.float32)
        return make_dense(self.output_count, kernel_init=_KERNEL_INIT, name="output")(features)


class BasicBlock(nn.Module):
    """Two 3x3 convolutions, and a shortcut that is a 1x1 convolution if `stride` is above 1."""

    features: int
    stride: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        """Maps [B, H, W, C] to [B, H / stride, W / stride, features], rounded up."""
        branch = NormalisedConv(self.features, 3, self.stride, self.dtype, name="first")(x, train)
        branch = nn.relu(branch)
        branch = NormalisedConv(self.features, 3, 1, self.dtype, name="second")(branch, train)
        if self.stride > 1:
            x = NormalisedConv(self.features, 1, self.stride, self.dtype, name="shortcut")(x, train)
        return nn.relu(x + branch)


class NormalisedConv(nn.Module):
    """A convolution with symmetric zero padding and no bias, then batch normalisation."""

    features: int
    kernel_size: int
    stride: int
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        """Maps [B, H, W, C] to [B, H / stride, W / stride, features], rounded up."""
        # With a stride of 2, "SAME" would pad only one side of an axis of even length.
        padding = "SAME" if self.stride == 1 and x.shape[1] > _MAX_PREPADDED_SIZE else "VALID"
        if padding == "VALID":
            pads = (self.kernel_size // 2,) * 2
            x = jnp.pad(x, [(0, 0), pads, pads, (0, 0)])
        conv = Conv(
            self.features,
            self.kernel_size,
            self.stride,
            padding,
            dtype=self.dtype,
            kernel_init=_KERNEL_INIT,
            use_bias=False,
            name="conv",
        )
        norm = nn.BatchNorm(not train, momentum=_BATCH_NORM_MOMENTUM, dtype=self.dtype, name="norm")
        return norm(conv(x))
