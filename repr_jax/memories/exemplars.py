"""Rehearsal of a fixed number of real items: `reh-limit` (sections 3.2.4 and 4.2.4)."""

import dataclasses

import jax
import jax.numpy as jnp
from flax import struct
from ml_collections import FrozenConfigDict

from repr_jax.data.items import Items
from repr_jax.data.specs import Spec
from repr_jax.memories.capacity import get_capacity
from repr_jax.memories.footprints import SUBSET_COPIES, WORD_BYTES, MemoryFootprint, Workload
from repr_jax.memories.protocols import Context, Fit, Retention
from repr_jax.memories.rehearsal import make_rehearsal_loss
from repr_jax.utils.footprint import Footprint
from repr_jax.utils.types import PRNGKey


class ExemplarBuffer(struct.PyTreeNode):
    """Items and their labels in random order, so that truncation drops from every task."""

    items: jax.Array
    labels: jax.Array | None
    validation: "ExemplarBuffer | None" = None

    def add_task(
        self, items: Items, capacity: int, task_count: int, key: PRNGKey
    ) -> "ExemplarBuffer":
        """Returns at most `capacity` items, of which 1 / task_count are drawn from `items`."""
        sample_key, shuffle_key = jax.random.split(key)
        sample = items.sample_without_replacement(sample_key, capacity // task_count)

        def merge(old: jax.Array, new: jax.Array) -> jax.Array:
            merged = jnp.concatenate([old[: capacity - sample.count], new])
            return jax.random.permutation(shuffle_key, merged)

        arrays = jax.tree.map(merge, (self.items, self.labels), (sample.frames, sample.labels))
        return ExemplarBuffer(*arrays)

    def to_items(self) -> Items:
        validation = self.validation and self.validation.to_items()
        return Items.from_array(self.items, self.labels).replace(validation=validation)


@dataclasses.dataclass(frozen=True)
class ExemplarMemory:
    """`memory.kind=limited`: the real items that fit `memory.capacity`, equally for each task."""

    config: FrozenConfigDict
    spec: Spec

    def init(self, context: Context, key: PRNGKey) -> ExemplarBuffer:
        self._get_capacity(context)  # A size that holds no item fails here.
        if not self.spec.labelled:
            return ExemplarBuffer(self.spec.zeros(0), None)
        empty = ExemplarBuffer(self.spec.zeros(0), jnp.zeros(0, int))
        return empty.replace(validation=empty)

    def retention(self, state: ExemplarBuffer, context: Context, key: PRNGKey) -> Retention:
        return make_rehearsal_loss(state.to_items(), context, self.config)

    def remember(
        self, state: ExemplarBuffer, context: Context, items: Items, fit: Fit, key: PRNGKey
    ) -> ExemplarBuffer:
        capacity, task_count = self._get_capacity(context), int(context.task) + 1
        if state.validation is None or items.validation is None:
            return state.add_task(items, capacity, task_count, key)
        validation_size = int(capacity * self.config.data.validation_share)
        validation = state.validation.add_task(items.validation, validation_size, task_count, key)
        state = state.add_task(items, capacity - validation_size, task_count, key)
        return state.replace(validation=validation)

    def recall(
        self, state: ExemplarBuffer, context: Context, key: PRNGKey, count: int
    ) -> jax.Array:
        return state.to_items().sample(key, count)

    def estimate_bytes(self, workload: Workload) -> MemoryFootprint:
        capacity, key = self._get_capacity(workload.context), "memory.capacity"
        example_bytes = workload.item_bytes + WORD_BYTES

        def estimate_state(visit_count: int) -> int:
            item_count = min(capacity, sum(workload.item_counts[:visit_count]))
            return max(item_count * example_bytes, workload.get_stored_bytes(visit_count))

        size, previous_size = (estimate_state(workload.visit_count - age) for age in (0, 1))
        label_bytes = previous_size / example_bytes * workload.label_bytes
        return MemoryFootprint(
            state=Footprint({key: size}),
            previous_state=Footprint({key: previous_size}),
            retention=Footprint(buffers={key: label_bytes}),
            # The new sample, and the buffer before it is shuffled.
            remember=Footprint(buffers={key: SUBSET_COPIES * size}),
        )

    def _get_capacity(self, context: Context) -> int:
        example_bytes = self.spec.zeros(1).nbytes
        # `generator` is a budget for the items alone, which stored runs depend on.
        if self.spec.labelled and self.config.memory.capacity != "generator":
            example_bytes += jnp.zeros(1, int).nbytes
        return get_capacity(self.config, self.spec, context, example_bytes)
