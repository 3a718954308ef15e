import dataclasses

import fake_envs
import jax
import numbered_items
import numpy as np
import pytest
from numbered_items import GENERATOR_BYTES, ITEM_BYTES, SPEC

import repr_jax
from repr_jax.config.task_entries import get_shared_config
from repr_jax.data.items import Items
from repr_jax.memories.exemplars import ExemplarMemory
from repr_jax.memories.protocols import Context
from repr_jax.utils.trees import count_bytes

CAPACITY = GENERATOR_BYTES // ITEM_BYTES


def remember_tasks(capacity, item_count, key):
    """Returns each task's number of stored items, after each of three tasks."""
    memory = ExemplarMemory(fake_envs.make_shared_config(**{"memory.capacity": capacity}), SPEC)
    tasks = [numbered_items.make_items(task, item_count) for task in range(3)]
    states = numbered_items.remember_tasks(memory, tasks, key)
    return [numbered_items.count_items_by_task(state.items, tasks) for state in states]


@pytest.mark.parametrize("capacity", [CAPACITY, "generator"])
def test_buffer_is_full_and_balanced(capacity, key):
    for task, counts in enumerate(remember_tasks(capacity, 1000, key)):
        assert counts.sum() == CAPACITY
        np.testing.assert_allclose(counts, [CAPACITY / (task + 1)] * (task + 1), rtol=0.25)


def test_nothing_is_dropped_below_capacity(key):
    assert remember_tasks(600, 150, key)[-1].tolist() == [150] * 3


def test_labels_and_validation_split_are_preserved(key):
    config = get_shared_config(repr_jax.get_config("images:reh-limit", memory={"capacity": 40}))
    memory = ExemplarMemory(config, dataclasses.replace(SPEC, labelled=True))

    def make_items(first_label):
        labels = first_label + np.arange(50, dtype=np.int32)
        images = labels[:, None, None, None] * np.ones(SPEC.shape)
        return Items.from_array(images.astype("uint8"), labels)

    @jax.jit
    def remember_all(tasks, key):
        state = memory.init(Context(0, None), key)
        for task, items in enumerate(tasks):
            state = memory.remember(state, Context(task, None), items, None, key)
        return state

    tasks = [make_items(first).replace(validation=make_items(100 + first)) for first in (0, 50)]
    state = jax.device_get(remember_all(tasks, key))
    for buffer, counts in ((state, [15, 15, 0, 0]), (state.validation, [0, 0, 5, 5])):
        np.testing.assert_array_equal(buffer.items[:, 0, 0, 0], buffer.labels)
        assert np.bincount(buffer.labels // 50, minlength=4).tolist() == counts


@pytest.mark.parametrize(("is_labelled", "item_count"), [(False, 16), (True, 15)])
def test_size_in_bytes_includes_labels(is_labelled, item_count, key):
    config = get_shared_config(repr_jax.get_config("images:reh-limit", memory={"capacity": "1kB"}))
    memory = ExemplarMemory(config, dataclasses.replace(SPEC, labelled=is_labelled))
    items, context = Items.from_array(SPEC.zeros(50)), Context(0, None)
    if is_labelled:
        items = items.replace(labels=np.zeros(50, "int32")).split_validation(0.5)
    state = jax.eval_shape(
        lambda: memory.remember(memory.init(context, key), context, items, None, key)
    )
    assert count_bytes(state) == item_count * (ITEM_BYTES + 4 * is_labelled) == 960


def test_size_below_one_item_is_rejected(key):
    memory = ExemplarMemory(fake_envs.make_shared_config(**{"memory.capacity": "59B"}), SPEC)
    with pytest.raises(repr_jax.UserError, match="allows 59 bytes, and one example takes 60"):
        memory.init(Context(0, None), key)
