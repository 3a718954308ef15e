"""`lax.conv`, with gradients in the only layout for which XLA has a fast CPU kernel.

XLA rewrites other layouts only outside loops. Inside `lax.scan` they take ten times as long.

A convolution relates an input, a kernel and an output. Any two of them can be convolved to give an
array with the shape of the third, and these three bilinear functions are each other's transposes.
Each is a JAX primitive, since `jax.custom_vjp` would rule out forward-mode differentiation.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from repr_jax.networks.cpu_kernels.matmul import transpose_unfused

DIMENSION_NUMBERS = ("NHWC", "HWIO", "NHWC")
_MAX_CHUNK_ELEMENTS = 2**21  # In the windows of one chunk, after XLA has expanded them.
_UNROLL = 2  # XLA runs one convolution on one core, but several convolutions in parallel.

type _ArrayPair = tuple[jax.Array, jax.Array]
type _Convolution = Callable[[ConvGeometry, jax.Array, jax.Array], jax.Array]


class ConvGeometry(NamedTuple):
    """The static parameters of a square convolution."""

    input_size: tuple[int, ...]  # (height, width)
    kernel_size: int
    stride: int
    padding: str

    @property
    def input_pads(self) -> list[tuple[int, int]]:
        """(before, after) per axis. `after` ends at the last window, so it can be negative."""
        size, stride = self.kernel_size, self.stride
        pads = jax.lax.padtype_to_pads(
            self.input_size, (size, size), (stride, stride), self.padding
        )
        return [
            (before, after - (before + length + after - size) % stride)
            for length, (before, after) in zip(self.input_size, pads, strict=True)
        ]


def convolve_to_output(geometry: ConvGeometry, x: jax.Array, kernel: jax.Array) -> jax.Array:
    """Convolves [B, H, W, C] inputs with a [K, K, C, F] kernel, to give [B, H', W', F]."""
    return _OUTPUT_PRIMITIVE.bind(x, kernel, geometry=geometry)


def convolve_to_input(geometry: ConvGeometry, y: jax.Array, kernel: jax.Array) -> jax.Array:
    """Applies the transpose of `convolve_to_output` to [B, H', W', F], to give [B, H, W, C]."""
    return _INPUT_PRIMITIVE.bind(y, kernel, geometry=geometry)


def _convolve_to_kernel(geometry: ConvGeometry, x: jax.Array, y: jax.Array) -> jax.Array:
    return _KERNEL_PRIMITIVE.bind(x, y, geometry=geometry)


def _compute_output(geometry: ConvGeometry, x: jax.Array, kernel: jax.Array) -> jax.Array:
    convolve = functools.partial(
        _convolve, kernel=kernel, pads=geometry.input_pads, stride=geometry.stride
    )
    return _map_chunks(convolve, _split_into_chunks(geometry, x, x.shape[-1]))


def _compute_input(geometry: ConvGeometry, y: jax.Array, kernel: jax.Array) -> jax.Array:
    full_pad = geometry.kernel_size - 1
    pads = [(full_pad - before, full_pad - after) for before, after in geometry.input_pads]
    convolve = functools.partial(
        _convolve, kernel=flip_kernel(kernel), pads=pads, input_dilation=geometry.stride
    )
    return _map_chunks(convolve, _split_into_chunks(geometry, y, kernel.shape[2]))


def _compute_kernel(geometry: ConvGeometry, x: jax.Array, y: jax.Array) -> jax.Array:
    def accumulate(total: jax.Array, chunk: _ArrayPair) -> tuple[jax.Array, None]:
        x, y = transpose_unfused(chunk[0], 3, 1, 2, 0), transpose_unfused(chunk[1], 1, 2, 0, 3)
        return total + _convolve(x, y, geometry.input_pads, kernel_dilation=geometry.stride), None

    size, channels = geometry.kernel_size, x.shape[-1]
    zeros = jnp.zeros((channels, size, size, y.shape[-1]), x.dtype)
    chunks = (_split_into_chunks(geometry, x, channels), _split_into_chunks(geometry, y, channels))
    return jax.lax.scan(accumulate, zeros, chunks, unroll=_UNROLL)[0].transpose(1, 2, 0, 3)


def flip_kernel(kernel: jax.Array) -> jax.Array:
    """Reverses the spatial axes of a [K, K, C, F] kernel, and swaps C with F."""
    return kernel[::-1, ::-1].swapaxes(2, 3)


def _split_into_chunks(geometry: ConvGeometry, batch: jax.Array, channels: int) -> jax.Array:
    """Returns [chunks, chunk_size, ...]. Unsplit, the published GAN's batch needs gigabytes."""
    window_count = math.prod(geometry.input_size) / geometry.stride**2
    elements_per_item = window_count * geometry.kernel_size**2 * channels
    max_chunk_size = int(_MAX_CHUNK_ELEMENTS / elements_per_item) + 1
    chunk_size = max(size for size in range(1, max_chunk_size + 1) if len(batch) % size == 0)
    return batch.reshape(-1, chunk_size, *batch.shape[1:])


def _map_chunks(convolve: Callable[[jax.Array], jax.Array], chunks: jax.Array) -> jax.Array:
    _, outputs = jax.lax.scan(
        lambda _, chunk: (None, convolve(chunk)), None, chunks, unroll=_UNROLL
    )
    return jax.lax.collapse(outputs, 0, 2)


def _convolve(
    x: jax.Array,
    kernel: jax.Array,
    pads: list[tuple[int, int]],
    stride: int = 1,
    input_dilation: int = 1,
    kernel_dilation: int = 1,
) -> jax.Array:
    return jax.lax.conv_general_dilated(
        x,
        kernel,
        window_strides=(stride, stride),
        padding=pads,
        lhs_dilation=(input_dilation, input_dilation),
        rhs_dilation=(kernel_dilation, kernel_dilation),
        dimension_numbers=DIMENSION_NUMBERS,
    )


def _make_primitive(name: str, compute: _Convolution) -> core.Primitive:
    """Returns a primitive that runs `compute`, with every rule but those of differentiation."""

    @functools.partial(jax.jit, static_argnames="geometry")
    def evaluate(lhs: jax.Array, rhs: jax.Array, *, geometry: ConvGeometry) -> jax.Array:
        return compute(geometry, lhs, rhs)

    def infer_type(
        lhs: jax.core.ShapedArray, rhs: jax.core.ShapedArray, *, geometry: ConvGeometry
    ) -> jax.core.ShapedArray:
        operands = (jax.ShapeDtypeStruct(operand.shape, operand.dtype) for operand in (lhs, rhs))
        return lhs.update(shape=evaluate.eval_shape(*operands, geometry=geometry).shape)

    def map_operands(
        operands: _ArrayPair, axes: tuple[int | None, ...], *, geometry: ConvGeometry
    ) -> tuple[jax.Array, int]:
        return jax.vmap(functools.partial(evaluate, geometry=geometry), tuple(axes))(*operands), 0

    primitive = core.Primitive(name)
    primitive.def_impl(evaluate)
    primitive.def_abstract_eval(infer_type)
    mlir.register_lowering(primitive, mlir.lower_fun(evaluate, multiple_results=False))
    batching.primitive_batchers[primitive] = map_operands
    return primitive


_OUTPUT_PRIMITIVE = _make_primitive("convolve_to_output", _compute_output)
_INPUT_PRIMITIVE = _make_primitive("convolve_to_input", _compute_input)
_KERNEL_PRIMITIVE = _make_primitive("convolve_to_kernel", _compute_kernel)

# The transpose with respect to each operand, given the result's cotangent `g`.
ad.defbilinear(
    _OUTPUT_PRIMITIVE,
    lambda g, x, kernel, geometry: convolve_to_input(geometry, g, kernel),
    lambda g, x, kernel, geometry: _convolve_to_kernel(geometry, x, g),
)
ad.defbilinear(
    _INPUT_PRIMITIVE,
    lambda g, y, kernel, geometry: convolve_to_output(geometry, g, kernel),
    lambda g, y, kernel, geometry: _convolve_to_kernel(geometry, g, y),
)
ad.defbilinear(
    _KERNEL_PRIMITIVE,
    lambda g, x, y, geometry: convolve_to_input(geometry, y, g),
    lambda g, x, y, geometry: convolve_to_output(geometry, x, g),
)
