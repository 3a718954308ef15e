"""Fixed-shape batches, so that data sets of any size share compiled functions."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from repr_jax.data.items import Items


def pad_rows[Tree](tree: Tree, row_count: int) -> Tree:
    """Zero-pads the first axis of every array in `tree` that has fewer than `row_count` rows."""

    def pad(array: jax.Array) -> jax.Array:
        if len(array) >= row_count:
            return array
        return jnp.pad(array, [(0, row_count - len(array))] + [(0, 0)] * (array.ndim - 1))

    return jax.tree.map(pad, tree)


def make_batch_indices(count: int, batch_size: int) -> np.ndarray:
    """Returns consecutive indices as [batches, batch_size]. The last batch may exceed `count`."""
    return np.arange(count + -count % batch_size).reshape(-1, batch_size)


def apply_in_batches(
    apply_fn: Callable[[jax.Array], jax.Array],
    items: Items | jax.Array | np.ndarray,
    batch_size: int,
) -> np.ndarray:
    """Applies a network to any number of items. It compiles once, for `batch_size`.

    Args:
        apply_fn: A callable pytree, such as a `Model` or a `jax.tree_util.Partial`.
        items: N items. A NumPy array is transferred one batch at a time.
        batch_size: The number of items in each call of `apply_fn`.

    Returns:
        [N, ...] outputs.
    """
    count = items.count if isinstance(items, Items) else len(items)
    outputs = [
        _apply(
            apply_fn, take_items(items, rows) if isinstance(items, Items) else items.take(rows, 0)
        )
        for rows in make_batch_indices(count, batch_size) % count
    ]
    return np.concatenate(outputs)[:count]


@jax.jit
def _apply(apply_fn: Callable[[jax.Array], jax.Array], inputs: jax.Array) -> jax.Array:
    return apply_fn(inputs)


@jax.jit
def take_items(items: Items, indices: jax.Array) -> jax.Array:
    """Returns `items.take(indices)`, as one compiled call."""
    return items.take(indices)
