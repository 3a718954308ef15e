"""Convolution and pooling layers that use the CPU kernels where they are enabled.

The parameters do not depend on the choice of kernel.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from repr_jax.networks.cpu_kernels.conv_as_matmul import (
    convolve_as_matmul,
    convolve_transposed_as_matmul,
)
from repr_jax.networks.cpu_kernels.conv_gradients import (
    DIMENSION_NUMBERS,
    ConvGeometry,
    convolve_to_input,
    convolve_to_output,
    flip_kernel,
)
from repr_jax.networks.cpu_kernels.conv_winograd import convolve_winograd, is_winograd_preferred
from repr_jax.networks.cpu_kernels.selection import is_cpu_kernel_enabled
from repr_jax.utils.precision import FULL_PRECISION

_MAX_MATMUL_CHANNELS = 16


class Conv(nn.Module):
    """A 2D convolution with a square kernel.

    Attributes:
        features: The number of output channels F.
        kernel_size: The kernel's height and width.
        stride: The stride on both spatial axes.
        padding: "VALID" or "SAME". A transposed convolution always uses "SAME".
        transposed: Whether to multiply the height and width by `stride`, as `nn.ConvTranspose`.
        dtype: The dtype of the computation. Parameters are float32.
        use_bias: Whether to add a bias.
    """

    features: int
    kernel_size: int
    stride: int
    padding: str = "VALID"
    transposed: bool = False
    dtype: DTypeLike = jnp.float32
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_normal()
    bias_init: nn.initializers.Initializer = nn.initializers.zeros
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Maps [B, H, W, C] inputs to [B, H', W', F] outputs."""
        shape = (self.kernel_size, self.kernel_size, x.shape[-1], self.features)
        kernel = self.param("kernel", self.kernel_init, shape).astype(self.dtype)
        convolve = self._convolve_on_cpu if is_cpu_kernel_enabled() else self._convolve_with_lax
        y = convolve(x.astype(self.dtype), kernel)
        if not self.use_bias:
            return y
        return y + self.param("bias", self.bias_init, (self.features,)).astype(self.dtype)

    @nn.nowrap
    def _convolve_with_lax(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        strides = (self.stride, self.stride)
        if self.transposed:
            return jax.lax.conv_transpose(
                x,
                kernel,
                strides,
                "SAME",
                dimension_numbers=DIMENSION_NUMBERS,
                precision=FULL_PRECISION,
            )
        return jax.lax.conv_general_dilated(
            x,
            kernel,
            strides,
            self.padding,
            dimension_numbers=DIMENSION_NUMBERS,
            precision=FULL_PRECISION,
        )

    @nn.nowrap
    def _convolve_on_cpu(self, x: jax.Array, kernel: jax.Array) -> jax.Array:
        size, stride = self.kernel_size, self.stride
        is_unpadded = self.padding == "VALID" and not self.transposed
        if is_unpadded and is_winograd_preferred(x, kernel, stride):
            return convolve_winograd(x, kernel, stride)
        has_few_taps = size in (stride, 2 * stride, 3 * stride)
        if is_unpadded:
            is_matmul_faster = stride == 1 or self.features <= _MAX_MATMUL_CHANNELS
        else:
            is_matmul_faster = min(kernel.shape[2:]) <= _MAX_MATMUL_CHANNELS
        # A batch of one is usually inside a `vmap`, under which `lax.conv` has a slow gradient.
        if len(x) == 1 or (has_few_taps and is_matmul_faster):
            if self.transposed:
                return convolve_transposed_as_matmul(x, kernel, stride)
            return convolve_as_matmul(x, kernel, stride, self.padding)
        if self.transposed:
            output_size = (x.shape[1] * stride, x.shape[2] * stride)
            geometry = ConvGeometry(output_size, size, stride, "SAME")
            return convolve_to_input(geometry, x, flip_kernel(kernel))
        return convolve_to_output(ConvGeometry(x.shape[1:3], size, stride, self.padding), x, kernel)


def max_pool(x: jax.Array) -> jax.Array:
    """Max-pools [B, H, W, C] inputs with a 3x3 window, stride 2 and SAME padding."""
    if not is_cpu_kernel_enabled():
        return nn.max_pool(x, (3, 3), (2, 2), "SAME")
    # On a CPU, elementwise maxima of slices have a much faster gradient than `reduce_window`.
    for axis in (1, 2):
        x = _pad_with_negative_infinity(x, axis, x.shape[axis] % 2, 0)
        pairs = x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
        even, odd = jnp.unstack(pairs, axis=axis + 1)
        x = jnp.maximum(jnp.maximum(even, odd), _pad_with_negative_infinity(even, axis, -1, 1))
    return x


def _pad_with_negative_infinity(x: jax.Array, axis: int, before: int, after: int) -> jax.Array:
    padding = [(0, 0, 0)] * x.ndim
    padding[axis] = (before, after, 0)
    return jax.lax.pad(x, jnp.array(-jnp.inf, x.dtype), padding)
