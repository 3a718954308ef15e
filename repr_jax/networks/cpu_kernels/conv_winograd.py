"""Winograd's convolution (Lavin and Gray, 2016): fastest with many channels and a small image.

Along one axis, a tile of M outputs of a kernel with R taps needs M + R - 1 products instead of
M * R. The input and the kernel are transformed, multiplied pointwise and transformed back. Every
step is a matrix product, so the gradients that JAX derives save the same multiplications.
"""

import math
from typing import NamedTuple

import jax
import numpy as np

from repr_jax.utils.precision import matmul

# Finite interpolation points. More points would save more products, but amplify rounding errors.
_POINTS = (0, 1, -1, 2, -2)
_MIN_BATCH_SIZE, _MIN_CHANNELS, _MAX_LENGTH = 8, 32, 16


class _Transforms(NamedTuple):
    """The matrices for one axis, with P interpolation points for each of T tiles."""

    input: np.ndarray  # [P * T, input length]
    kernel: np.ndarray  # [P, taps]
    output: np.ndarray  # [output length, P * T]


def is_winograd_preferred(x: jax.Array, kernel: jax.Array, stride: int) -> bool:
    """Returns whether `convolve_winograd` supports these arguments, and is the fastest kernel."""
    size, _, channels, features = kernel.shape
    return (
        x.dtype == np.float32  # In bfloat16, the transforms' rounding errors are too large.
        and size in (2 * stride, 3 * stride)
        and len(x) >= _MIN_BATCH_SIZE
        and min(stride**2 * channels, features) >= _MIN_CHANNELS
        and max(x.shape[1:3]) <= _MAX_LENGTH * stride
    )


def convolve_winograd(x: jax.Array, kernel: jax.Array, stride: int) -> jax.Array:
    """Computes `lax.conv_general_dilated` with VALID padding, in float32.

    Args:
        x: [B, H, W, C] inputs.
        kernel: [K, K, C, F], where K is 2 or 3 times `stride`.
        stride: The stride on both spatial axes.

    Returns:
        [B, H', W', F] outputs.
    """
    size, _, channels, features = kernel.shape
    batch_size, taps = len(x), size // stride
    height, width = x.shape[1] // stride, x.shape[2] // stride
    rows, columns = _make_transforms(height, taps), _make_transforms(width, taps)

    # Space-to-depth makes the stride 1. With the spatial axes first, no transform transposes.
    x = x[:, : height * stride, : width * stride].reshape(batch_size, height, stride, width, -1)
    x = _multiply_left(rows.input, x.transpose(1, 3, 0, 2, 4).reshape(height, -1))
    x = _multiply_left(columns.input, x.reshape(len(x), width, -1))

    # The kernel is repeated for each row of tiles, which is cheaper than transposing `x`.
    tile_row_count = len(rows.input) // len(rows.kernel)
    kernel_transform = np.kron(rows.kernel.repeat(tile_row_count, axis=0), columns.kernel)
    kernel = kernel.reshape(taps, stride, taps, -1).swapaxes(1, 2).reshape(taps**2, -1)
    kernel = _multiply_left(kernel_transform, kernel).reshape(-1, stride**2 * channels, features)

    y = matmul(x.reshape(len(kernel), -1, kernel.shape[1]), kernel)
    y = _multiply_left(columns.output, y.reshape(*x.shape[:2], -1))
    y = _multiply_left(rows.output, y.reshape(len(y), -1))
    return y.reshape(len(y), -1, batch_size, features).transpose(2, 0, 1, 3)


def _make_transforms(length: int, taps: int) -> _Transforms:
    """Builds the Toom-Cook matrices for an axis of `length` inputs, with tiles of `taps + 1`."""
    tile_size, point_count, output_length = taps + 1, 2 * taps, length - taps + 1
    tile_count = math.ceil(output_length / tile_size)

    def make_vandermonde(column_count: int) -> np.ndarray:
        """Evaluates a polynomial at each point. The last row is the point at infinity."""
        finite_rows = np.vander(_POINTS[: point_count - 1], column_count, increasing=True)
        return np.vstack([finite_rows, np.eye(column_count)[-1]])

    def repeat_per_tile(matrix: np.ndarray, axis_length: int) -> np.ndarray:
        """Shifts the columns of `matrix` to each tile. The last tile is cropped."""
        shifts = [np.eye(matrix.shape[1], axis_length, i * tile_size) for i in range(tile_count)]
        return np.stack([matrix @ shift for shift in shifts], axis=1).reshape(-1, axis_length)

    return _Transforms(
        input=repeat_per_tile(np.linalg.inv(make_vandermonde(point_count)).T, length),
        kernel=make_vandermonde(taps),
        output=repeat_per_tile(make_vandermonde(tile_size), output_length).T,
    )


def _multiply_left(matrix: np.ndarray, x: jax.Array) -> jax.Array:
    """Returns `matrix @ x`. Unless `matrix` has the batch axes of `x`, XLA transposes `x`."""
    return matmul(np.broadcast_to(matrix, (*x.shape[:-2], *matrix.shape)).astype(x.dtype), x)
