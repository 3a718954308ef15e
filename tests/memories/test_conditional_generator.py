"""A generator whose `sample` returns labels."""

import doc_examples
import fake_envs
import fake_images
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import repr_jax
from repr_jax.config.task_entries import get_shared_config
from repr_jax.data.items import Items
from repr_jax.memories import host_pool
from repr_jax.memories.protocols import Context, GeneratorState
from repr_jax.memories.pseudo import PseudoRehearsalMemory


class LabelGenerator:
    """Its weights are the label of every sample, and a tenth of the value of every pixel."""

    def __init__(self, config, spec):
        self.spec = spec

    def init(self, context, key):
        return GeneratorState(jnp.int32(0))

    def step(self, state, batch, context, key):
        return state, {"labels": batch.labels, "is_new": batch.is_new}

    def sample(self, weights, context, key, count):
        labels = jnp.full(count, weights) if self.spec.labelled else None
        return self.spec.zeros(count) + jnp.uint8(10 * weights), labels


class OneHotGenerator(LabelGenerator):
    def sample(self, weights, context, key, count):
        return self.spec.zeros(count), jnp.zeros((count, self.spec.outputs), int)


class FloatLabelGenerator(LabelGenerator):
    def sample(self, weights, context, key, count):
        return self.spec.zeros(count), jnp.zeros(count)


def make_memory(generator_class=LabelGenerator, slots=1):
    """Returns a memory, and a context after two tasks whose LTM always predicts class 0."""
    generator = {"kind": f"{__name__}:{generator_class.__name__}", "slots": slots, "batch_size": 64}
    config = fake_images.make_config("unused.npz", generator=generator)
    ltm = fake_envs.with_layer(fake_images.make_classifier(config), bias=[99, 0, 0, 0, 0, 0])
    memory = PseudoRehearsalMemory(get_shared_config(config), ltm.network.spec)
    return memory, Context(jnp.int32(1), ltm)


def test_pool_has_labels_of_each_slot(key):
    memory, context = make_memory(slots=2)
    pool = memory.retention(jnp.array([1, 3]), context, key).pool
    assert np.bincount(pool.targets[:, 0]).tolist() == [0, 400, 0, 400]
    for examples in (pool, pool.validation):
        np.testing.assert_array_equal(examples.items.frames[:, 0, 0], 10 * examples.targets)


def test_recursive_batch_has_labels_of_previous_generator(key):
    (memory, context), batch = make_memory(), {}
    items = Items.from_array(np.zeros((5, 10, 10, 1), "uint8"), jnp.full(5, 2))

    def fit(state, step):
        batch.update(jax.jit(type(step).__call__)(step, state, key)[1])
        return state

    memory.remember(jnp.int32(1), context, items, fit, key)
    assert 0 < batch["is_new"].mean() < 1
    np.testing.assert_array_equal(batch["labels"], np.where(batch["is_new"], 2, 1))


def test_host_pool_of_games_accepts_none_as_labels(key, monkeypatch):
    monkeypatch.setattr(host_pool, "get_device_memory_limit", lambda: 1)
    config = fake_envs.make_shared_config(**{"generator.kind": f"{__name__}:LabelGenerator"})
    spec = fake_envs.CueEnv.spec
    memory = PseudoRehearsalMemory(config, spec)
    context = Context(jnp.int32(0), fake_envs.make_model(spec))
    items = memory.retention(memory.init(context, key) + 2, context, key).pool.items
    np.testing.assert_array_equal(items.buffer.items, np.full((1000, *spec.shape), 20))


@pytest.mark.parametrize(
    ("generator_class", "actual"),
    [(OneHotGenerator, r"int32\[64,6\]"), (FloatLabelGenerator, r"float32\[64\]")],
)
def test_wrong_shape_or_dtype_is_rejected(generator_class, actual, key):
    memory, context = make_memory(generator_class)
    with pytest.raises(repr_jax.UserError, match=rf"int32\[64\] labels, not .*{actual}"):
        memory.init(context, key)


def test_label_out_of_range_is_rejected(key):
    memory, context = make_memory()
    for label in (-1, 6):
        with pytest.raises(repr_jax.UserError, match=f"labels from 0 to 5, not from {label}"):
            memory.retention(jnp.int32(label), context, key)


@pytest.mark.slow
def test_docs_example_retains_earlier_classes(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    doc_examples.write_example_files("extending.md", tmp_path)
    overrides = {"generator.kind": "my_conditional:ClassNormals", "generator.steps": 20}
    config = fake_images.make_config(fake_images.write_npz(tmp_path / "images.npz"), **overrides)
    assert min(repr_jax.train(config, tmp_path / "run")["scores"][-1]) > 0.9
    samples = repr_jax.load(tmp_path / "run", trust="my_conditional").generator(200)
    assert set(samples.mean(axis=(2, 3)).argmax(axis=1)) == set(range(6))
