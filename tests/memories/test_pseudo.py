import dataclasses

import fake_envs
import fake_images
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import repr_jax
from repr_jax.config.task_entries import get_shared_config
from repr_jax.data.items import Items
from repr_jax.memories.protocols import Context, GeneratorState
from repr_jax.memories.pseudo import PseudoRehearsalMemory

SPEC = fake_envs.CueEnv.spec
POOL_SIZE, BATCH_SIZE = 250, 6000
INITIAL_PIXEL, PREVIOUS_PIXEL, REAL_PIXEL, VALIDATION_PIXEL = np.uint8([7, 50, 200, 222])


@dataclasses.dataclass  # Unhashable, as a user's generator may be.
class ConstantGenerator:
    """Its weights are the value of every pixel that it samples. Its metrics are its batch."""

    config: object
    spec: object

    def init(self, context, key):
        return GeneratorState(INITIAL_PIXEL)

    def step(self, state, batch, context, key):
        return state, {"pixels": batch.items[:, 0, 0, 0], "is_new": batch.is_new}

    def sample(self, weights, context, key, count):
        return jnp.full((count, *self.spec.shape), weights)


class RandomGenerator(ConstantGenerator):
    def sample(self, weights, context, key, count):
        return jax.random.bits(key, (count, *self.spec.shape), "uint8")


class WrongSignatureGenerator(ConstantGenerator):
    def step(self, state, batch):
        return state, {}


class FloatGenerator(ConstantGenerator):
    def sample(self, weights, context, key, count):
        return super().sample(weights, context, key, count) / 255


class TupleSampleGenerator(ConstantGenerator):
    def sample(self, weights, context, key, count):
        return super().sample(weights, context, key, count), jnp.zeros(count, int)


class BareInitGenerator(ConstantGenerator):
    def init(self, context, key):
        return {"weights": INITIAL_PIXEL}


class BareStepGenerator(ConstantGenerator):
    def step(self, state, batch, context, key):
        return state


class GrowingGenerator(ConstantGenerator):
    def step(self, state, batch, context, key):
        return GeneratorState(batch.items), {}


def make_memory(generator_class):
    kind = f"{__name__}:{generator_class.__name__}"
    overrides = {"generator.kind": kind, "memory.pool_size": POOL_SIZE}
    return PseudoRehearsalMemory(fake_envs.make_shared_config(**overrides), SPEC)


def make_context(task=0):
    return Context(jnp.int32(task), fake_envs.make_model(SPEC))


@jax.jit
def apply_step(step, state, key):
    return step(state, key)


def remember_task(task, key, **overrides):
    """Returns a `ConstantGenerator`'s new weights, and the metrics of one of its steps."""
    generator = {"kind": f"{__name__}:ConstantGenerator", "batch_size": BATCH_SIZE, **overrides}
    # Only an image config has the key `generator.sees_validation`.
    config = fake_images.make_config("unused.npz", generator=generator)
    memory = PseudoRehearsalMemory(get_shared_config(config), SPEC)
    items, validation = (
        Items.from_array(np.full((5, *SPEC.shape), pixel))
        for pixel in (REAL_PIXEL, VALIDATION_PIXEL)
    )
    metrics = {}

    def fit(state, step):
        metrics.update(jax.device_get(apply_step(step, state, key)[1]))
        return state

    items = items.replace(validation=validation)
    return memory.remember(PREVIOUS_PIXEL, make_context(task), items, fit, key), metrics


@pytest.mark.parametrize("task", [0, 1, 2])
def test_batch_mixes_real_items_with_previous_generator(task, key):
    weights, batch = remember_task(task, key, warm_start=False)
    expected = np.where(batch["is_new"], REAL_PIXEL, PREVIOUS_PIXEL)
    np.testing.assert_array_equal(batch["pixels"], expected)
    assert batch["is_new"].mean() == pytest.approx(1 / (task + 1), abs=0.02)
    assert weights == INITIAL_PIXEL


def test_warm_start_reuses_previous_weights(key):
    weights, _ = remember_task(1, key, warm_start=True)
    assert weights == PREVIOUS_PIXEL


def test_sees_validation_adds_validation_items(key):
    _, batch = remember_task(0, key, sees_validation=True)
    assert set(batch["pixels"]) == {REAL_PIXEL, VALIDATION_PIXEL}
    assert np.mean(batch["pixels"] == VALIDATION_PIXEL) == pytest.approx(0.5, abs=0.02)


def test_pool_is_full_and_labelled_by_previous_ltm(key):
    context = make_context()
    pool = make_memory(ConstantGenerator).retention(PREVIOUS_PIXEL, context, key).pool
    expected = np.full((POOL_SIZE, *SPEC.shape), PREVIOUS_PIXEL)
    np.testing.assert_array_equal(pool.items.frames, expected, strict=True)
    np.testing.assert_allclose(pool.targets, context.ltm(expected), atol=1e-6)


def test_pool_batches_are_distinct(key):
    pool = make_memory(RandomGenerator).recall(None, make_context(), key, POOL_SIZE)
    assert len(np.unique(pool, axis=0)) == POOL_SIZE


def test_pool_is_filled_in_place(key):
    arguments = make_memory(ConstantGenerator), PREVIOUS_PIXEL, make_context(), key, 10**6 + 1
    sizes = PseudoRehearsalMemory.recall.lower(*arguments).compile().memory_analysis()
    assert sizes.temp_size_in_bytes < sizes.output_size_in_bytes / 100


@pytest.mark.parametrize(
    ("generator_class", "message"),
    [
        (FloatGenerator, r"sample method .* must return uint8\[64,.* not float32\[64,"),
        (TupleSampleGenerator, r"sample method .* not \(uint8\[64,.*, int32\[64\]\)"),
        (BareInitGenerator, "init method .* must return a GeneratorState"),
        (BareStepGenerator, "step method .* must return a tuple"),
        (GrowingGenerator, "step method .* must return a state like that of init"),
        (WrongSignatureGenerator, r"step method .* must take \(state, batch, context, key\)"),
    ],
)
def test_faulty_generator_is_rejected(generator_class, message, key):
    with pytest.raises(repr_jax.UserError, match=message):
        make_memory(generator_class).init(make_context(), key)
