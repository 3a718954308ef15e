"""Sets of items: the inputs of a network, which a memory stores and a generator models."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from repr_jax.data.specs import Spec
from repr_jax.utils.types import PRNGKey

PADDING_FRAME = -1  # In `Items.stacks`: a frame of zeros, from before the start of the episode.


class Items(struct.PyTreeNode):
    """A set of N items on the device. A frame that is part of several items is stored once.

    Attributes:
        frames: [frame_count, H, W, channels per frame], or [N, ...] items of any other rank.
        stacks: [N, history] indices into `frames`, oldest first, or `PADDING_FRAME`.
        labels: [N] target output indices, if the items are labelled.
        validation: Further items, held out from training.
    """

    frames: jax.Array
    stacks: jax.Array
    labels: jax.Array | None = None
    validation: "Items | None" = None

    @classmethod
    def from_array(cls, items: jax.Array, labels: jax.Array | None = None) -> Self:
        """Wraps [N, ...] items and optional [N] labels, with one frame per item."""
        return cls(jnp.asarray(items), jnp.arange(len(items))[:, None], labels)

    @classmethod
    def empty(cls, spec: Spec) -> Self:
        """Returns a set of no items, with empty labels and validation items if `spec.labelled`."""
        frames = jnp.zeros((0, *spec.frame_shape), spec.dtype)
        items = cls(frames, jnp.zeros((0, spec.history), int))
        if not spec.labelled:
            return items
        items = items.replace(labels=jnp.zeros(0, int))
        return items.replace(validation=items)

    @property
    def count(self) -> int:
        """N, which excludes the validation items."""
        return len(self.stacks)

    def take(self, indices: jax.Array) -> jax.Array:
        """Returns the items at [B] `indices`, as [B, ...]."""
        if self.frames.ndim != 4:  # Arrays of any other rank have no frames to stack.
            return self.frames[self.stacks[indices, 0]]
        return stack_frames(self.frames, self.stacks[indices])

    def sample(self, key: PRNGKey, count: int) -> jax.Array:
        """Samples [count, ...] items uniformly, with replacement."""
        return self.take(jax.random.randint(key, (count,), 0, self.count))

    @jax.jit  # Otherwise each operation of `take` would allocate its own copy of the subset.
    def subset(self, indices: jax.Array) -> "Items":
        """Copies the items and labels at [B] `indices` to a set with no validation items."""
        labels = None if self.labels is None else self.labels[indices]
        return Items.from_array(self.take(indices), labels)

    def sample_without_replacement(self, key: PRNGKey, count: int) -> "Items":
        """Samples a subset of min(`count`, N) items, in random order."""
        return self.subset(jax.random.permutation(key, self.count)[:count])

    def split_validation(self, fraction: float) -> "Items":
        """Returns a set in which the last `fraction` of the items are moved to `validation`."""
        train_count = self.count - int(fraction * self.count)
        train_indices, validation_indices = jnp.split(jnp.arange(self.count), [train_count])
        return self.subset(train_indices).replace(validation=self.subset(validation_indices))

    def extend(self, other: "Items", concatenate: Callable[..., Any] = jnp.concatenate) -> "Items":
        """Returns these items followed by `other`'s, with validation items if both have them.

        Args:
            other: The items to append.
            concatenate: With `np.concatenate`, the result is in host memory.
        """
        is_padding = other.stacks == PADDING_FRAME
        shifted_stacks = jnp.where(is_padding, PADDING_FRAME, other.stacks + len(self.frames))
        frames, stacks, labels = jax.tree.map(
            lambda *arrays: concatenate(arrays),
            (self.frames, self.stacks, self.labels),
            (other.frames, shifted_stacks, other.labels),
        )
        validation = None
        if self.validation is not None and other.validation is not None:
            validation = self.validation.extend(other.validation, concatenate)
        return Items(frames, stacks, labels, validation)


def stack_frames(frames: jax.Array, stacks: jax.Array) -> jax.Array:
    """Gathers frames and concatenates them along the channel axis.

    Args:
        frames: [frame_count, H, W, C].
        stacks: [B, history] indices into `frames`, or `PADDING_FRAME` for a frame of zeros.

    Returns:
        [B, H, W, history * C] items.
    """
    # Otherwise XLA's CPU backend recomputes the indices for every pixel, in a scalar loop.
    stacks = jax.lax.optimization_barrier(stacks)
    stacked = jnp.where((stacks == PADDING_FRAME)[..., None, None, None], 0, frames[stacks])
    if (stacks.shape[1], frames.shape[3], frames.dtype) == (4, 1, np.uint8):
        # Packing four frames into one uint32 is many times faster than transposing bytes.
        words = sum(stacked[:, i, ..., 0].astype(jnp.uint32) << 8 * i for i in range(4))
        return jax.lax.bitcast_convert_type(jax.lax.optimization_barrier(words), jnp.uint8)
    channels = stacks.shape[1] * frames.shape[3]
    return jnp.moveaxis(stacked, 1, 3).reshape(len(stacks), *frames.shape[1:3], channels)
