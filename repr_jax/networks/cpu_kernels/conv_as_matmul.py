"""A convolution as space-to-depth, slices and one matrix product: fastest with few channels."""

import functools
import math

import jax
import jax.numpy as jnp

from repr_jax.networks.cpu_kernels.matmul import apply_matmul, transpose_unfused


def convolve_as_matmul(x: jax.Array, kernel: jax.Array, stride: int, padding: str) -> jax.Array:
    """Computes `lax.conv_general_dilated` with one matrix product.

    Args:
        x: [B, H, W, C] inputs.
        kernel: [K, K, C, F].
        stride: The stride on both spatial axes.
        padding: "VALID" or "SAME".

    Returns:
        [B, H', W', F] outputs.
    """
    size, _, _, features = kernel.shape
    kernel, taps = _pad_to_stride_multiple(kernel, stride)
    pads = jax.lax.padtype_to_pads(x.shape[1:3], (size, size), (stride, stride), padding)
    spatial_padding = []
    for length, (before, after) in zip(x.shape[1:3], pads, strict=True):
        block_count = (before + length + after - size) // stride + taps
        spatial_padding.append((before, block_count * stride - length - before, 0))
    x = jax.lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *spatial_padding, (0, 0, 0)])

    batch_size, height, width, channels = x.shape
    if stride > 1:
        x = transpose_unfused(x.reshape(-1, stride, width // stride, stride * channels), 0, 2, 1, 3)
        x = x.reshape(batch_size, height // stride, width // stride, -1)
    kernel = kernel.reshape(taps, stride, taps, stride, channels, features).swapaxes(1, 2)
    return _convolve_unit_stride(x, kernel.reshape(taps, taps, -1, features))


def convolve_transposed_as_matmul(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Computes `lax.conv_transpose` with SAME padding, with one matrix product.

    Args:
        x: [B, H, W, C] inputs.
        kernel: [K, K, C, F].
        stride: The upsampling factor S on both spatial axes.

    Returns:
        [B, S * H, S * W, F] outputs.
    """
    size, _, channels, features = kernel.shape
    batch_size, height, width, _ = x.shape
    kernel, taps = _pad_to_stride_multiple(kernel[::-1, ::-1], stride)
    kernel = kernel.reshape(taps, stride, taps, stride, channels, features)[::-1, :, ::-1]
    kernel = kernel.transpose(0, 2, 4, 1, 3, 5).reshape(taps, taps, channels, -1)

    pads = (taps - 1, taps - 1)
    y = _convolve_unit_stride(jnp.pad(x, [(0, 0), pads, pads, (0, 0)]), kernel)
    _, rows, columns, _ = y.shape
    y = transpose_unfused(y.reshape(-1, columns, stride, stride * features), 0, 2, 1, 3)
    y = y.reshape(batch_size, rows * stride, columns * stride, features)
    start = max(size - stride, 0) // 2
    return y[:, start : start + height * stride, start : start + width * stride]


def _pad_to_stride_multiple(kernel: jax.Array, stride: int) -> tuple[jax.Array, int]:
    """Returns the zero-padded kernel, and its size in units of `stride` (its number of taps)."""
    taps = math.ceil(len(kernel) / stride)
    pads = (0, taps * stride - len(kernel))
    return jnp.pad(kernel, [pads, pads, (0, 0), (0, 0)]), taps


def _convolve_unit_stride(x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Memory traffic dominates, so the side with fewer channels is the one repeated per tap."""
    taps, _, channels, features = kernel.shape
    rows, columns = x.shape[1] - taps + 1, x.shape[2] - taps + 1
    if channels <= features:
        x = jnp.concatenate([x[:, :, j : j + columns] for j in range(taps)], axis=-1)
        x = jnp.concatenate([x[:, i : i + rows] for i in range(taps)], axis=-1)
        return apply_matmul(x, kernel.reshape(-1, features))
    y = apply_matmul(x, kernel.transpose(2, 0, 1, 3).reshape(channels, -1))
    return _sum_shifted_taps(_sum_shifted_taps(y, taps, rows, axis=1), taps, columns, axis=2)


def _sum_shifted_taps(y: jax.Array, taps: int, length: int, axis: int) -> jax.Array:
    parts = enumerate(jnp.split(y, taps, axis=-1))
    shifted = (jax.lax.slice_in_dim(part, tap, tap + length, axis=axis) for tap, part in parts)
    return functools.reduce(jnp.add, shifted)
