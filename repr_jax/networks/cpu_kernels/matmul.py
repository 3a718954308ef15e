"""Matrix products whose gradients are fast on a CPU."""

import functools
import math

import jax
import jax.numpy as jnp

from repr_jax.utils.precision import matmul


def apply_matmul(x: jax.Array, matrix: jax.Array) -> jax.Array:
    """Returns `x @ matrix` as [..., O], for `x` of shape [..., I] and `matrix` of shape [I, O].

    The leading axes are flattened: for a gradient that contracts several, XLA copies an operand.
    """
    rows = x.reshape(math.prod(x.shape[:-1]), len(matrix))
    return matmul(rows, matrix).reshape(*x.shape[:-1], matrix.shape[1])


def transpose_unfused(x: jax.Array, *axes: int) -> jax.Array:
    """Transposes `x` in a kernel that XLA does not fuse with adjacent operations.

    A fused transpose takes up to twenty times as long. A conditional, here one that is always
    true, is the only boundary that XLA's CPU backend does not fuse across.

    Args:
        x: Any array.
        *axes: The permutation.

    Returns:
        `x.transpose(*axes)`.
    """
    transpose = functools.partial(jnp.transpose, axes=axes)
    always_true = jax.lax.optimization_barrier(True)
    return jax.lax.cond(always_true, transpose, lambda x: jnp.zeros_like(transpose(x)), x)
