"""Recursive training: a generator learns the new task and the previous generator's samples."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from repr_jax.utils.types import PRNGKey


def mix_batches(
    real_batch: jax.Array, pseudo_batch: jax.Array, key: PRNGKey, task_count: ArrayLike
) -> tuple[jax.Array, jax.Array]:
    """Takes each item from `real_batch` with probability 1 / task_count (equations 3.6 and 4.4).

    Every task so far then has the same weight.

    Args:
        real_batch: [B, ...] real items of the newest task.
        pseudo_batch: [B, ...] samples of the previous generator.
        key: Draws the choices.
        task_count: The number of tasks so far, including the newest.

    Returns:
        The [B, ...] mixed batch, and a [B] bool mask that is true for its real items.
    """
    is_real = jax.random.uniform(key, (len(real_batch),)) < 1 / task_count
    mask = jnp.expand_dims(is_real, range(1, real_batch.ndim))
    return jnp.where(mask, real_batch, pseudo_batch), is_real
