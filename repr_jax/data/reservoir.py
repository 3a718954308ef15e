"""Reservoir sampling (Vitter, 1985): a uniform sample of fixed size from a stream of any length."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct

from repr_jax.utils.types import PRNGKey, PyTree

COUNTER_BYTES = 4


class Reservoir(struct.PyTreeNode):
    """Every example so far has the same probability of being stored.

    Attributes:
        examples: A pytree of [capacity, ...] arrays, whose first `size` rows are valid.
        seen_count: Scalar int. The number of examples offered to `add`.
    """

    examples: PyTree
    seen_count: jax.Array

    @classmethod
    def create(cls, example: PyTree, capacity: int) -> Self:
        """Returns an empty reservoir for examples with the shapes and dtypes of `example`."""
        examples = jax.tree.map(lambda x: jnp.zeros((capacity, *x.shape), x.dtype), example)
        return cls(examples, jnp.zeros((), jnp.int32))

    @property
    def capacity(self) -> int:
        return len(jax.tree.leaves(self.examples)[0])

    @property
    def size(self) -> jax.Array:
        return jnp.minimum(self.seen_count, self.capacity)

    def add(self, batch: PyTree, key: PRNGKey) -> Self:
        """Offers each example of a pytree of [B, ...] arrays, in order."""
        batch_size = len(jax.tree.leaves(batch)[0])
        positions = self.seen_count + jnp.arange(batch_size)
        draws = jax.random.randint(key, (batch_size,), 0, positions + 1)
        rows = jnp.where(positions < self.capacity, positions, draws)
        # With a repeated index, a scatter could take an item and a label of different examples.
        is_overwritten = jnp.triu(rows[:, None] == rows, k=1).any(axis=1)
        rows = jnp.where(is_overwritten, self.capacity, rows)
        examples = jax.tree.map(
            lambda stored, new: stored.at[rows].set(new, mode="drop"), self.examples, batch
        )
        max_count = jnp.iinfo(jnp.int32).max - 2 * batch_size
        return type(self)(examples, jnp.minimum(self.seen_count + batch_size, max_count))

    def sample(self, key: PRNGKey, count: int) -> PyTree:
        """Draws [count, ...] examples with replacement. They are zeros if `size` is zero."""
        rows = jax.random.randint(key, (count,), 0, self.size)
        return jax.tree.map(lambda stored: stored[rows], self.examples)
