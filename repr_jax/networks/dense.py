"""Dense layers that use the CPU matrix product where it is enabled."""

from typing import Any

import flax.linen as nn
import jax

from repr_jax.networks.cpu_kernels.matmul import apply_matmul
from repr_jax.networks.cpu_kernels.selection import is_cpu_kernel_enabled
from repr_jax.utils.precision import FULL_PRECISION


def make_dense(features: int, **options: Any) -> nn.Dense:
    """Returns `nn.Dense(features, **options)`, at full precision, with a faster CPU gradient."""
    dot_general = _dot_general if is_cpu_kernel_enabled() else None
    return nn.Dense(features, dot_general=dot_general, precision=FULL_PRECISION, **options)


def _dot_general(x: jax.Array, kernel: jax.Array, *args: object, **kwargs: object) -> jax.Array:
    """`nn.Dense` always contracts the last axis of `x` with the first axis of `kernel`."""
    return apply_matmul(x, kernel)
