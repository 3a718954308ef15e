"""Matrix products at the full precision of their operands' dtype.

By default, XLA rounds float32 operands to TF32 on a recent GPU, and to bfloat16 on a TPU. Products
of bfloat16 operands, and all products on a CPU, are the same at either precision.
"""

import functools

import jax
import jax.numpy as jnp

FULL_PRECISION = jax.lax.Precision.HIGHEST

matmul = functools.partial(jnp.matmul, precision=FULL_PRECISION)
einsum = functools.partial(jnp.einsum, precision=FULL_PRECISION)
