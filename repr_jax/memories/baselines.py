"""The lower and upper bounds of sections 3.2.4 and 4.2.4."""

import dataclasses

import jax
import numpy as np
from ml_collections import FrozenConfigDict

from repr_jax.data.items import Items
from repr_jax.data.specs import Spec
from repr_jax.memories.footprints import WORD_BYTES, MemoryFootprint, Workload
from repr_jax.memories.protocols import Context, Fit, Retention
from repr_jax.memories.rehearsal import make_rehearsal_loss
from repr_jax.utils.footprint import Footprint
from repr_jax.utils.types import PRNGKey


@dataclasses.dataclass(frozen=True)
class NoMemory:
    """`memory.kind=none`: plain fine-tuning."""

    config: FrozenConfigDict
    spec: Spec

    def init(self, context: Context, key: PRNGKey) -> None:
        return None

    def retention(self, state: None, context: Context, key: PRNGKey) -> None:
        return None

    def remember(self, state: None, context: Context, items: Items, fit: Fit, key: PRNGKey) -> None:
        return None

    def recall(self, state: None, context: Context, key: PRNGKey, count: int) -> None:
        return None


@dataclasses.dataclass(frozen=True)
class RehearsalMemory:
    """`memory.kind=real`: stores every item of every task, so it grows.

    Its state is NumPy arrays, and is on the device only while the LTM trains. Appending a task on
    the device would need the old state and the new one there at once.
    """

    config: FrozenConfigDict
    spec: Spec

    def init(self, context: Context, key: PRNGKey) -> Items:
        return jax.device_get(Items.empty(self.spec))

    def retention(self, state: Items, context: Context, key: PRNGKey) -> Retention:
        return make_rehearsal_loss(jax.device_put(state), context, self.config)

    def remember(
        self, state: Items, context: Context, items: Items, fit: Fit, key: PRNGKey
    ) -> Items:
        return state.extend(items, np.concatenate)

    def recall(self, state: Items, context: Context, key: PRNGKey, count: int) -> jax.Array:
        return state.sample(key, count)

    def estimate_bytes(self, workload: Workload) -> MemoryFootprint:
        item_bytes, key = workload.stored_item_bytes, workload.items_key
        if workload.has_whole_items:
            item_bytes = workload.item_bytes + WORD_BYTES

        def estimate_state(visit_count: int) -> float:
            # A completed task's data, and so its item count, may be gone.
            added_count = sum(workload.item_counts[len(workload.stored_sizes) : visit_count])
            return workload.get_stored_bytes(visit_count) + added_count * item_bytes

        previous_size = estimate_state(workload.visit_count - 1)
        label_bytes = previous_size / item_bytes * workload.label_bytes
        return MemoryFootprint(
            state=Footprint(host_state={key: estimate_state(workload.visit_count)}),
            previous_state=Footprint(host_state={key: previous_size}),
            retention=Footprint(buffers={key: previous_size + label_bytes}),
        )
