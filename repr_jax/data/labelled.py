"""Items with the targets that a network should predict for them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct

from repr_jax.data.batching import apply_in_batches
from repr_jax.data.items import Items
from repr_jax.utils.types import PRNGKey, PyTree

_LABELLING_BATCH_SIZE = 128


class LabelledBatch(NamedTuple):
    """A supervised batch: [B, ...] inputs, and [B, ...] network outputs or class indices."""

    inputs: jax.Array
    targets: PyTree


class LabelledItems(struct.PyTreeNode):
    """A supervised data set on the device: a task's examples, or a rehearsal pool.

    Attributes:
        items: N inputs.
        targets: [N, ...] network outputs or class indices.
        flip_mask: [N] bool, for classifiers. True where augmentation may mirror the image.
        validation: Held-out examples, for early stopping.
    """

    items: Items
    targets: jax.Array
    flip_mask: jax.Array | None = None
    validation: "LabelledItems | None" = None

    @classmethod
    def from_arrays(cls, inputs: jax.Array, targets: jax.Array) -> "LabelledItems":
        """Wraps [N, ...] inputs and their [N, ...] targets."""
        return cls(Items.from_array(inputs), jnp.asarray(targets))

    @classmethod
    def from_network(
        cls, network: Callable[[jax.Array], jax.Array], items: Items
    ) -> "LabelledItems":
        """Labels a large set of items batch by batch. Call it outside `jax.jit`.

        Args:
            network: A callable pytree, such as a `Model`.
            items: N inputs.

        Returns:
            The items, with the network's [N, A] outputs as targets.
        """
        return cls(items, jnp.asarray(apply_in_batches(network, items, _LABELLING_BATCH_SIZE)))

    def take(self, indices: jax.Array) -> LabelledBatch:
        """Returns the examples at [B] indices."""
        return LabelledBatch(self.items.take(indices), self.targets[indices])

    def sample_indices(self, key: PRNGKey, batch_size: int) -> jax.Array:
        """Returns [batch_size] indices, drawn uniformly with replacement."""
        return jax.random.randint(key, (batch_size,), 0, self.items.count)

    def sample(self, key: PRNGKey, batch_size: int) -> LabelledBatch:
        """Returns a batch drawn uniformly with replacement."""
        return self.take(self.sample_indices(key, batch_size))
