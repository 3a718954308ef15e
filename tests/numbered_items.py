"""Items that encode their task and their index, for testing the memories that store real items."""

import jax
import jax.numpy as jnp
import numpy as np

from repr_jax.data.items import Items
from repr_jax.data.specs import Spec
from repr_jax.memories.protocols import Context

SPEC = Spec((5, 4, 3), outputs=2)
# The generator of `fake_envs.make_config` has float32 layers 8 -> 32 -> 60, and its batch
# normalization has four values per unit.
GENERATOR_BYTES = 4 * (9 * 32 + 4 * 32 + 33 * 60)
ITEM_BYTES = 60


def make_items(task, count):
    """Returns items with the task in channel 0, and the index's two bytes in channels 1 and 2."""
    items = np.zeros((count, *SPEC.shape), "uint8")
    items[:, 0, 1, 0] = task
    items[:, 2, 0, 1], items[:, 4, 3, 2] = divmod(np.arange(count), 256)
    return items


def remember_tasks(memory, tasks, key):
    """Returns the memory's state after each of `tasks`, which are arrays of items."""
    states = [memory.init(Context(0, None), key)]
    for task, array in enumerate(tasks):
        items, task_key = Items.from_array(jnp.array(array)), jax.random.fold_in(key, task)
        states.append(memory.remember(states[-1], Context(task, None), items, None, task_key))
    return states[1:]


def count_items_by_task(stored_items, tasks):
    """Asserts that `stored_items` are distinct items of `tasks`, and returns each task's count."""
    stored_items = np.asarray(stored_items)
    real_items = {item.tobytes() for array in tasks for item in array}
    assert len({item.tobytes() for item in stored_items} & real_items) == len(stored_items)
    return np.bincount(stored_items[:, 0, 1, 0])
