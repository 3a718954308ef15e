"""Data parallelism on one host: parameters and data sets are replicated, and batches are sharded.

The train steps are the same as on one device. The compiler inserts the all-reduces.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from repr_jax.utils.types import PyTree

_IS_MAPPED = jax.make_user_context(False)  # Part of `jit`'s cache key.


def shard_batch[Tree](batch: Tree) -> Tree:
    """Shards the first axis of every array in `batch` over the local devices, inside `jit`."""
    mesh = _get_mesh()
    if mesh.size == 1 or _IS_MAPPED.value:
        return batch
    return jax.lax.with_sharding_constraint(batch, NamedSharding(mesh, PartitionSpec("batch")))


def replicate_tree[Tree](tree: Tree) -> Tree:
    """Copies `tree` to every local device once, which saves a transfer on each call of a step."""
    mesh = _get_mesh()
    if mesh.size == 1:
        return tree
    return jax.device_put(tree, NamedSharding(mesh, PartitionSpec()))


def map_over_devices(function: Callable[[PyTree], PyTree], inputs: PyTree) -> PyTree:
    """Maps `function` over the first axis of `inputs`, sharded over the local devices.

    Each row is computed on one device, so `shard_batch` has no effect inside `function`.

    Args:
        function: Takes one row of `inputs`.
        inputs: A pytree of [N, ...] arrays, inside `jit`.

    Returns:
        The [N, ...] results.
    """
    mesh, row_count = _get_mesh(), len(jax.tree.leaves(inputs)[0])
    if mesh.size == 1:
        return jax.vmap(function)(inputs)
    indices = jnp.arange(row_count + -row_count % mesh.size) % row_count
    spec = PartitionSpec("batch")
    sharded_function = jax.shard_map(
        jax.vmap(function), mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False
    )
    with _IS_MAPPED(True):
        results = sharded_function(jax.tree.map(lambda array: array[indices], inputs))
    return jax.tree.map(lambda array: array[:row_count], results)


def get_device_memory_limit() -> float:
    """Returns the bytes that JAX may allocate on one accelerator, or infinity on a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", math.inf)


@functools.cache
def _get_mesh() -> Mesh:
    return Mesh(jax.local_devices(), ("batch",))
