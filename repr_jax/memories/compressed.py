"""Rehearsal of losslessly compressed real items, within a budget in bytes."""

import bz2
import dataclasses
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from ml_collections import FrozenConfigDict

from repr_jax.data.items import Items
from repr_jax.data.specs import Spec
from repr_jax.memories.capacity import get_byte_budget
from repr_jax.memories.footprints import MemoryFootprint, Workload
from repr_jax.memories.plugins import count_generator_bytes
from repr_jax.memories.protocols import Context, Fit, Retention
from repr_jax.memories.rehearsal import make_rehearsal_loss
from repr_jax.utils.errors import UserError
from repr_jax.utils.footprint import Footprint
from repr_jax.utils.progress import log_message
from repr_jax.utils.types import PRNGKey

MAX_COMPRESSION_RATIO = 500
"""A block is charged at least its decompressed size over this, which bounds the pool's size."""

_BZIP2_WINDOW_BYTES = 900_000  # A longer block would compress no better.
_MIN_BLOCK_COUNT = 32  # Blocks are dropped whole, so the byte budget must hold many.
_INDEX_BYTES = 8  # A block's size and task index.


class CompressedBuffer(struct.PyTreeNode):
    """Blocks of items, each a bzip2 stream.

    Attributes:
        data: uint8. The concatenated blocks.
        sizes: [blocks]. Their lengths in bytes.
        tasks: [blocks]. Their task indices.
    """

    data: jax.Array
    sizes: jax.Array
    tasks: jax.Array

    @classmethod
    def from_blocks(cls, blocks: list[tuple[int, bytes]]) -> "CompressedBuffer":
        """Returns the buffer of (task index, block) pairs."""
        data = np.frombuffer(b"".join(block for _, block in blocks), np.uint8)
        sizes, tasks = [len(block) for _, block in blocks], [task for task, _ in blocks]
        return cls(jnp.array(data), jnp.array(sizes, jnp.int32), jnp.array(tasks, jnp.int32))

    def iterate_blocks(self, task: int) -> Iterator[bytes]:
        """Yields the blocks of one task."""
        data, sizes, tasks = jax.device_get((self.data, self.sizes, self.tasks))
        ends = np.cumsum(sizes)
        for index in np.flatnonzero(tasks == task):
            yield data[ends[index] - sizes[index] : ends[index]].tobytes()


@dataclasses.dataclass(frozen=True)
class CompressedMemory:
    """`memory.kind=compressed`: each task fills an equal part of the budget with random items.

    The budget is `memory.capacity` if that is a size in bytes, and otherwise the generator's size.
    """

    config: FrozenConfigDict
    spec: Spec

    def init(self, context: Context, key: PRNGKey) -> CompressedBuffer:
        byte_budget = self._get_byte_budget(context)  # An invalid generator fails here.
        min_bytes = _get_cost(bz2.compress(bytes(self.spec.zeros(1).nbytes))) + _INDEX_BYTES
        if byte_budget < min_bytes:
            raise UserError(
                f"memory.kind=compressed has a budget of {byte_budget:,} bytes, and even a blank"
                f" item takes {min_bytes:,}. Set memory.capacity to a larger size, such as 1MB."
            )
        return CompressedBuffer.from_blocks([])

    def retention(
        self, state: CompressedBuffer, context: Context, key: PRNGKey
    ) -> Retention | None:
        if not len(state.sizes):
            return None
        return make_rehearsal_loss(self.decompress_items(state), context, self.config)

    def remember(
        self, state: CompressedBuffer, context: Context, items: Items, fit: Fit, key: PRNGKey
    ) -> CompressedBuffer:
        byte_budget = self._get_byte_budget(context)
        blocks_by_task = [state.iterate_blocks(task) for task in range(context.task)]
        blocks_by_task.append(self._compress_items(items, byte_budget, key))
        retained_blocks = []
        for task, blocks in enumerate(blocks_by_task):
            remaining_bytes = byte_budget // len(blocks_by_task)
            for block in blocks:
                remaining_bytes -= _get_cost(block) + _INDEX_BYTES
                if remaining_bytes < 0:
                    break
                retained_blocks.append((task, block))
        if len({task for task, _ in retained_blocks}) < len(blocks_by_task):
            log_message(
                f"A budget of {byte_budget:,} bytes holds no item of some tasks. Raise"
                " memory.capacity."
            )
        return CompressedBuffer.from_blocks(retained_blocks)

    def recall(
        self, state: CompressedBuffer, context: Context, key: PRNGKey, count: int
    ) -> jax.Array | None:
        return self.decompress_items(state).sample(key, count) if len(state.sizes) else None

    def estimate_bytes(self, workload: Workload) -> MemoryFootprint:
        byte_budget, key = self._get_byte_budget(workload.context), workload.items_key

        def estimate_decompressed_items(visit_count: int) -> Footprint:
            max_count = MAX_COMPRESSION_RATIO * byte_budget / workload.item_bytes
            item_count = min(sum(workload.item_counts[:visit_count]), max_count)
            return Footprint(
                buffers={key: item_count * (workload.item_bytes + workload.label_bytes)},
                host_buffers={key: item_count * workload.item_bytes},
            )

        state = Footprint({"memory.capacity": byte_budget})
        return MemoryFootprint(
            state=state,
            previous_state=state,
            retention=estimate_decompressed_items(workload.visit_count - 1),
            recall=estimate_decompressed_items(workload.visit_count),
        )

    def decompress_items(self, state: CompressedBuffer) -> Items:
        """Returns all items. A task that has fewer is repeated, so that tasks weigh the same."""
        height, width, channels = self.spec.shape
        data, counts = bytearray(), []  # One growing buffer, since the items may take gigabytes.
        for task in np.unique(state.tasks):
            counts.append(0)
            for block in state.iterate_blocks(task):
                values = np.frombuffer(bz2.decompress(block), self.spec.dtype)
                planes = values.reshape(-1, channels, height, width)
                data += np.moveaxis(planes, 1, -1).tobytes()
                counts[-1] += len(planes)
        frames = np.frombuffer(data, self.spec.dtype).reshape(-1, *self.spec.shape)
        rows = np.cumsum([0, *counts[:-1]]) + np.arange(max(counts))[:, None] % counts
        return Items(jax.device_put(frames), jnp.array(rows.reshape(-1, 1)))

    def _get_byte_budget(self, context: Context) -> int:
        arguments = (self.config, self.spec, context)
        return get_byte_budget(*arguments) or count_generator_bytes(*arguments)

    def _compress_items(self, items: Items, byte_budget: int, key: PRNGKey) -> Iterator[bytes]:
        order = np.asarray(jax.random.permutation(key, items.count))

        def compress_block(start: int, size: int) -> bytes:
            block = np.asarray(items.take(jnp.array(order[start : start + size])))
            # Planar channels compress better than interleaved ones.
            return bz2.compress(np.moveaxis(block, -1, 1).tobytes())

        size = max(_BZIP2_WINDOW_BYTES // self.spec.zeros(1).nbytes, 1)
        while size > 1 and _get_cost(compress_block(0, size)) > byte_budget / _MIN_BLOCK_COUNT:
            size //= 2
        return (compress_block(start, size) for start in range(0, items.count, size))


def _get_cost(block: bytes) -> int:
    """Returns the bytes of the budget that a block takes."""
    return max(len(block), len(bz2.decompress(block)) // MAX_COMPRESSION_RATIO)
