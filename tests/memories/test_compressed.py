import fake_envs
import numbered_items
import numpy as np
import pytest
from numbered_items import GENERATOR_BYTES, ITEM_BYTES, SPEC

from repr_jax.memories.compressed import MAX_COMPRESSION_RATIO, CompressedMemory
from repr_jax.memories.protocols import Context
from repr_jax.utils.errors import UserError
from repr_jax.utils.trees import count_bytes

ITEM_COUNT = 5000


@pytest.fixture(scope="module")
def memory():
    return CompressedMemory(fake_envs.make_shared_config(), SPEC)


def test_compression_is_lossless_and_fits_generator_bytes(memory, key):
    tasks = [numbered_items.make_items(task, ITEM_COUNT) for task in range(3)]
    for task, state in enumerate(numbered_items.remember_tasks(memory, tasks, key)):
        assert 0.9 * GENERATOR_BYTES < count_bytes(state) <= GENERATOR_BYTES
        counts = numbered_items.count_items_by_task(memory.decompress_items(state).frames, tasks)
        np.testing.assert_allclose(counts, counts.sum() / (task + 1), rtol=0.15)
        assert counts.sum() > 5 * GENERATOR_BYTES / ITEM_BYTES


def test_tasks_have_equal_weight_regardless_of_compression_ratio(memory, key):
    noise = np.random.default_rng(0).integers(256, size=(ITEM_COUNT, *SPEC.shape), dtype="uint8")
    _, state = numbered_items.remember_tasks(memory, [np.zeros_like(noise), noise], key)
    items = memory.decompress_items(state)
    assert np.any(np.asarray(items.frames), axis=(1, 2, 3)).mean() < 0.05
    assert np.any(np.asarray(items.take(np.arange(items.count))), axis=(1, 2, 3)).mean() == 0.5


def test_decompressed_size_is_bounded(memory, key):
    max_count = MAX_COMPRESSION_RATIO * GENERATOR_BYTES // ITEM_BYTES
    (state,) = numbered_items.remember_tasks(memory, [SPEC.zeros(2 * max_count)], key)
    assert 0.9 * max_count < memory.decompress_items(state).count <= max_count


def test_empty_buffer_has_no_retention_loss(memory, key):
    context = Context(0, None)
    assert memory.retention(memory.init(context, key), context, key) is None


@pytest.mark.parametrize(("capacity", "byte_budget"), [("4kB", 4000), (5, GENERATOR_BYTES)])
def test_only_size_in_bytes_replaces_generator_size(capacity, byte_budget, key):
    memory = CompressedMemory(fake_envs.make_shared_config(**{"memory.capacity": capacity}), SPEC)
    tasks = [numbered_items.make_items(task, ITEM_COUNT) for task in range(2)]
    for state in numbered_items.remember_tasks(memory, tasks, key):
        assert 0.9 * byte_budget < count_bytes(state) <= byte_budget


def test_size_below_one_item_is_rejected(key):
    memory = CompressedMemory(fake_envs.make_shared_config(**{"memory.capacity": "20B"}), SPEC)
    with pytest.raises(UserError, match="budget of 20 bytes"):
        memory.init(Context(0, None), key)
