import itertools

import fake_envs
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import repr_jax
from repr_jax.data.items import Items
from repr_jax.data.specs import Spec
from repr_jax.generators.codebook import patchify
from repr_jax.memories.protocols import Context
from repr_jax.memories.pseudo import PseudoRehearsalMemory
from repr_jax.training.phases import StepPhase, run_phase

SPEC = Spec((5, 6, 1), outputs=2)
MAX_ITEM_COUNT = 600  # Tasks are padded to it, so that they share a compilation.


def fit_tasks(tasks, key, slots=1):
    """Returns the memory's state after each task, and samples of the last state."""
    tiles = {"size": 2, "codes": 8, "features": 8, "width": 32}
    config = fake_envs.make_shared_config(
        "repr-plus", generator={"steps": 400, "slots": slots, "tiles": tiles}
    )
    memory = PseudoRehearsalMemory(config, SPEC)

    def fit(initial_state, step):
        return run_phase(StepPhase(initial_state, step, 400, 400), key)

    states = [memory.init(Context(jnp.int32(0), None, MAX_ITEM_COUNT), key)]
    for task, images in enumerate(tasks):
        context = Context(jnp.int32(task), None, MAX_ITEM_COUNT)
        items = Items.from_array(jnp.array(images))
        states.append(memory.remember(states[-1], context, items, fit, key))
    return jax.device_get((states[1:], memory.recall(states[-1], context, key, 1200)))


def make_dot_images(background):
    """Returns constant images in which one pixel, at any position, is brighter by 20."""
    return np.tile(background + 20 * np.eye(30, dtype="uint8"), (20, 1)).reshape(-1, *SPEC.shape)


@pytest.mark.slow
def test_small_object_is_sampled_once_and_rare_patch_is_dropped(key):
    images = make_dot_images(100)
    images[:3, 0, :2] = 255
    (weights,), samples = fit_tasks([images], key)
    is_dot = samples.reshape(len(samples), -1) > 110
    assert np.mean(is_dot.sum(axis=1) == 1) > 0.9
    assert is_dot.any(axis=0).all()
    assert weights.codebook.max() < 200


@pytest.mark.slow
def test_slots_train_round_robin_and_retain_earlier_tasks(key):
    backgrounds = (0, 100, 200)
    states, samples = fit_tasks([make_dot_images(value) for value in backgrounds], key, slots=2)
    for idle_slot, (before, after) in enumerate(itertools.pairwise(states)):
        for old, new in zip(jax.tree.leaves(before), jax.tree.leaves(after), strict=True):
            np.testing.assert_array_equal(new[idle_slot], old[idle_slot])
    medians = np.median(samples, axis=(1, 2, 3))
    fractions = [np.mean(abs(medians - value) < 10) for value in backgrounds]
    np.testing.assert_allclose(fractions, 1 / 3, atol=0.07)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("item_counts", "is_diverse"), [([3], False), ([40], True), ([MAX_ITEM_COUNT, 40], True)]
)
def test_no_code_equals_patch_of_small_task(item_counts, is_diverse, key):
    rng = np.random.default_rng(0)
    tasks = [rng.integers(256, size=(count, *SPEC.shape), dtype="uint8") for count in item_counts]
    states, samples = fit_tasks(tasks, key)
    unpadded_positions = slice(6)
    patches = np.asarray(patchify(tasks[-1], 2), int)[unpadded_positions, :, None]
    assert np.abs(patches - states[-1].codebook[unpadded_positions, None]).max(axis=-1).min() > 2
    assert (len(np.unique(samples, axis=0)) > 100) == is_diverse


def test_vectors_are_rejected():
    with pytest.raises(repr_jax.UserError, match="is for images"):
        PseudoRehearsalMemory(fake_envs.make_shared_config("repr-plus"), Spec.for_vectors(4, 2))
