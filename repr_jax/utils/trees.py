"""Pytree utilities."""

import jax
import jax.numpy as jnp
import numpy as np

from repr_jax.utils.types import PyTree


def copy_tree[Tree](tree: Tree) -> Tree:
    """Copies every array, so that donating the result does not delete the arrays of `tree`."""
    return jax.tree.map(jnp.copy, tree)


def has_nan(tree: PyTree) -> bool:
    """Returns whether any floating-point array in `tree` contains a NaN."""
    floats = (x for x in jax.tree.leaves(tree) if jnp.issubdtype(jnp.result_type(x), jnp.floating))
    return any(np.isnan(leaf).any() for leaf in floats)


def count_bytes(tree: PyTree) -> int:
    """Returns the total size of the arrays, or `ShapeDtypeStruct`s, in `tree`."""
    leaves = jax.tree.leaves(jax.eval_shape(lambda same: same, tree))
    return sum(leaf.size * leaf.dtype.itemsize for leaf in leaves)
