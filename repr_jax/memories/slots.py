"""A fixed number of generators, to which tasks are assigned round-robin.

A generator that is retrained on its own samples compounds its errors. With n slots, that happens
to a task once every n tasks, and never during the first n. One slot is the thesis's method.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp

from repr_jax.memories.protocols import Context
from repr_jax.utils.types import PyTree


@dataclasses.dataclass(frozen=True)
class Slots:
    """The layout of the state: one generator's weights, with a leading axis if `count` > 1."""

    count: int

    @functools.partial(jax.jit, static_argnums=0)
    def init(self, weights: PyTree) -> PyTree:
        """Returns the state with `weights` in every slot."""
        if self.count == 1:
            return weights
        return jax.tree.map(lambda array: jnp.stack([array] * self.count), weights)

    @functools.partial(jax.jit, static_argnums=0)
    def read_slot(self, task: jax.Array, state: PyTree, context: Context) -> tuple[PyTree, Context]:
        """Returns the weights in the task's slot, and a context that counts only its tasks."""
        if self.count == 1:
            return state, context
        slot = task % self.count
        weights = jax.tree.map(lambda array: array[slot], state)
        return weights, context.replace(task=(context.task - slot) // self.count)

    def get_last_task(self, task: jax.Array, newest_task: jax.Array) -> jax.Array:
        """Returns the last task, up to `newest_task`, that shares the slot of `task`."""
        return newest_task - (newest_task - task) % self.count

    @functools.partial(jax.jit, static_argnums=0)
    def write_slot(self, task: jax.Array, state: PyTree, weights: PyTree) -> PyTree:
        """Returns the state with `weights` in the task's slot."""
        if self.count == 1:
            return weights
        return jax.tree.map(lambda old, new: old.at[task % self.count].set(new), state, weights)
