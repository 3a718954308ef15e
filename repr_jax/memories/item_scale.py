"""Rescales rows for a generator, so that the tasks so far fill its output range of 0..255."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from repr_jax.data.specs import Spec, TableSpec
from repr_jax.memories.protocols import Context
from repr_jax.networks.rbm import Rbm


class ItemScale(NamedTuple):
    """The map `item = offset + factor * generated`. With no `offset`, it is the identity."""

    offset: jax.Array | None
    factor: jax.Array

    @classmethod
    def for_task(cls, spec: Spec, task: ArrayLike) -> "ItemScale":
        """Returns the scale of the generator that was trained on the task at index `task`."""
        if not isinstance(spec, TableSpec):
            return cls(None, jnp.ones(()))
        low, high = jnp.array(spec.task_ranges, float)[task].T
        return cls(low, (high - low) / 255)

    def to_generator(self, items: jax.Array) -> jax.Array:
        """Maps items to 0..255, clipping the outliers."""
        return items if self.offset is None else ((items - self.offset) / self.factor).clip(0, 255)

    def from_generator(self, generated: jax.Array) -> jax.Array:
        """Inverts `to_generator`."""
        return generated if self.offset is None else self.offset + self.factor * generated

    def convert_context(self, context: Context) -> Context:
        """Returns a context whose LTM takes the generator's values."""
        if self.offset is None:
            return context
        ltm = context.ltm
        offset, scale = (
            (ltm.input_offset - self.offset) / self.factor,
            ltm.input_scale * self.factor,
        )
        return context.replace(ltm=ltm.replace(input_offset=offset, input_scale=scale))

    def convert_rbm(self, rbm: Rbm) -> Rbm:
        """Returns a generator's RBM with hidden units that take `items / 255`."""
        if self.offset is None:
            return rbm
        weights = rbm.weights / self.factor[:, None]
        shift = jnp.sum(self.offset[:, None] / 255 * weights, axis=0)
        return rbm.replace(weights=weights, hidden_bias=rbm.hidden_bias - shift)
