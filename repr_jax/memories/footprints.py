"""The argument and the result of a memory's optional `estimate_bytes(workload)` method."""

import dataclasses
import math

from repr_jax.data.specs import Spec
from repr_jax.memories.protocols import Context
from repr_jax.utils.footprint import Footprint

WORD_BYTES = 4
SUBSET_COPIES = 3  # `Items.subset` gathers, masks and stacks frames.


@dataclasses.dataclass(frozen=True)
class Workload:
    """The sizes of a run, before it starts or resumes.

    Attributes:
        spec: Its items.
        context: That of `init`. The LTM's arrays are `jax.ShapeDtypeStruct`s.
        item_counts: For each visit, an upper bound on the items that `remember` is given.
        stored_sizes: The bytes of the memory's state after each completed visit.
        has_whole_items: Whether the items are generated, and so share no frames.
        device_limit: The accelerator's memory in bytes.
    """

    spec: Spec
    context: Context
    item_counts: tuple[int, ...]
    stored_sizes: tuple[int, ...] = ()
    has_whole_items: bool = False
    device_limit: float = math.inf

    @property
    def visit_count(self) -> int:
        return len(self.item_counts)

    @property
    def items_key(self) -> str:
        """The config key that determines `item_counts`."""
        return "data.max_items" if self.spec.labelled else "ltm.replay_size"

    @property
    def item_bytes(self) -> int:
        return self.spec.zeros(1).nbytes

    @property
    def stored_item_bytes(self) -> float:
        """A real item in `Items`: its newest frame, its frames' indices and its label."""
        index_bytes = WORD_BYTES * (self.spec.history + self.spec.labelled)
        return self.item_bytes / self.spec.history + index_bytes

    @property
    def label_bytes(self) -> int:
        """An item's targets. A network's outputs exist twice while batches are concatenated."""
        return WORD_BYTES * (2 * self.spec.outputs + 2)

    def get_stored_bytes(self, visit_count: int) -> int:
        """Returns the last known size of the state within the first `visit_count` visits, or 0."""
        return (0, *self.stored_sizes[:visit_count])[-1]


@dataclasses.dataclass(frozen=True)
class MemoryFootprint:
    """Upper bounds on a memory's arrays in the last visit, other than those of its hooks.

    Attributes:
        state: The state after the visit.
        previous_state: The state before it, which is held throughout.
        retention: The retention loss, at its largest while it is built.
        remember: The temporary arrays of `remember`.
        recall: The temporary arrays of `recall`.
    """

    state: Footprint
    previous_state: Footprint
    retention: Footprint = dataclasses.field(default_factory=Footprint)
    remember: Footprint = dataclasses.field(default_factory=Footprint)
    recall: Footprint = dataclasses.field(default_factory=Footprint)
