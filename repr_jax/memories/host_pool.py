"""A rehearsal pool in host memory, for one that is too large for the accelerator."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from repr_jax.data.items import Items
from repr_jax.data.specs import Spec
from repr_jax.utils.sharding import get_device_memory_limit

_MAX_POOL_FRACTION = 0.6  # Of an accelerator's memory. The replay and the networks need the rest.


def needs_host_pool(spec: Spec, pool_size: int, device_limit: float | None = None) -> bool:
    """Returns whether the pool exceeds the device. A classifier's stays there, as its data does.

    Args:
        spec: The pool's items.
        pool_size: Their number.
        device_limit: The device's memory in bytes. By default, that of this process's device.
    """
    device_limit = device_limit or get_device_memory_limit()
    pool_bytes = pool_size * spec.zeros(1).nbytes
    return not spec.labelled and pool_bytes > _MAX_POOL_FRACTION * device_limit


class HostBuffer:
    """A mutable NumPy array of items. Compiled steps key on its identity, so tasks reuse one."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self.allocate(0)

    def allocate(self, capacity: int) -> None:
        """Replaces `items` by an uninitialized array of `capacity` items."""
        self.items = np.empty((capacity, *self._spec.shape), self._spec.dtype)

    def to_items(self) -> "HostItems":
        """Returns a view that compiled code can read."""
        return HostItems(self._spec.zeros(0), jnp.arange(len(self.items))[:, None], buffer=self)


class HostItems(Items):
    """Items that a callback fetches from a `HostBuffer`. They can be sampled, but not extended."""

    buffer: HostBuffer = struct.field(pytree_node=False, default=None)

    def take(self, indices: jax.Array) -> jax.Array:
        result = jax.ShapeDtypeStruct((len(indices), *self.frames.shape[1:]), self.frames.dtype)
        return jax.pure_callback(lambda rows: self.buffer.items[np.asarray(rows)], result, indices)
