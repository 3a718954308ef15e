import fake_envs
import jax
import numbered_items
import numpy as np
from numbered_items import SPEC

from repr_jax.memories.baselines import RehearsalMemory
from repr_jax.memories.protocols import Context
from repr_jax.workdir.serialization import flatten_arrays, restore_arrays


def is_on_host(tree):
    return all(isinstance(leaf, np.ndarray) for leaf in jax.tree.leaves(tree))


def test_growing_store_stays_in_host_memory(key):
    memory = RehearsalMemory(fake_envs.make_shared_config("reh"), SPEC)
    context = Context(1, fake_envs.make_model(SPEC))
    tasks = [numbered_items.make_items(task, 10) for task in range(2)]
    _, state = numbered_items.remember_tasks(memory, tasks, key)
    restored = restore_arrays(flatten_arrays(state), memory.init(context, key))

    assert is_on_host(state)
    assert is_on_host(restored)
    np.testing.assert_array_equal(restored.take(np.arange(20)), np.concatenate(tasks))
    # A NumPy array would be transferred for every chunk of updates.
    retention_loss = memory.retention(restored, context, key)
    assert all(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(retention_loss))
