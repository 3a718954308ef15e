import dataclasses

import fake_envs
import fake_images
import jax
import numpy as np
import pytest

import repr_jax
from repr_jax.config.task_entries import get_shared_config
from repr_jax.data.specs import Spec
from repr_jax.envs.atari import AtariFactory
from repr_jax.memories.adapters.gan import DcganGenerator, GrimGenerator, WganGenerator
from repr_jax.memories.protocols import Batch, Context
from repr_jax.networks.agent import AgentNetwork
from repr_jax.networks.model import Model
from repr_jax.utils.trees import count_bytes

SPEC = fake_envs.CueEnv.spec


def list_shapes(params, name="kernel"):
    return [layer[name].shape for layer in params.values() if name in layer]


def test_published_grim_matches_tables_4_2_4_3_and_5_4(key):
    config, spec = get_shared_config(repr_jax.get_config("atari:grim-repr")), AtariFactory.spec
    ltm = jax.eval_shape(lambda: Model.create(AgentNetwork(spec, config.ltm.network), key))
    state = jax.eval_shape(GrimGenerator(config, spec).init, Context(0, ltm), key)
    critics = state.scratch.critic.params
    assert list_shapes(state.weights["params"]) == [
        *[(5, 5, 256, 256), (5, 5, 256, 128), (5, 5, 128, 64), (5, 5, 64, 4)],
        (100, 7 * 7 * 256),
    ]
    assert list_shapes(critics["critic"]["params"]) == [
        *[(5, 5, 4, 64), (5, 5, 64, 128), (5, 5, 128, 256)],
        (7 * 7 * 256, 1),
    ]
    assert list_shapes(critics["activation_critic"]["params"]) == [
        *[(5, 5, 64, 64), (5, 5, 64, 128), (5, 5, 128, 256)],
        (9 * 9 * 256, 1),
    ]


def test_published_dcgan_matches_tables_3_2_and_3_3(key):
    gan = DcganGenerator(get_shared_config(repr_jax.get_config("images")), Spec((32, 32, 3), 30))
    state = jax.eval_shape(gan.init, None, key)
    assert count_bytes(state.weights) / 4 == pytest.approx(4.5e6, rel=0.01)
    assert state.weights["params"]["Dense_0"]["kernel"].shape == (100, 512 * 2 * 2)
    assert list_shapes(state.scratch.critic.params) == [
        *[(5, 5, 3, 64), (5, 5, 64, 128), (5, 5, 128, 256), (5, 5, 256, 512)],
        *[(2048, 100 * 5), (2048 + 100, 1)],
    ]
    assert list_shapes(state.scratch.critic.params, "scale") == [(128,), (256,), (512,)]


def test_sample_is_independent_of_batch(key):
    config = fake_envs.make_shared_config(**{"generator.network.output_shift": 0})
    gan = WganGenerator(config, dataclasses.replace(SPEC, binary=False))
    weights = jax.jit(lambda key: gan.init(None, key).weights)(key)
    sample = jax.jit(gan.sample, static_argnums=3)
    small_batch, large_batch = (np.asarray(sample(weights, None, key, count)) for count in (2, 50))
    np.testing.assert_allclose(small_batch, large_batch[:2], atol=1)
    assert len(np.unique(large_batch, axis=0)) > 40


def test_binary_items_are_bernoulli_samples(key):
    # With zero weights, every output is tanh(output_shift) = -0.5, which is a probability of 0.25.
    config = fake_envs.make_shared_config(**{"generator.network.output_shift": np.arctanh(-0.5)})
    gan = WganGenerator(config, SPEC)
    shapes = jax.eval_shape(gan.init, None, key).weights
    weights = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    items = np.asarray(jax.jit(gan.sample, static_argnums=3)(weights, None, key, 2000))
    assert set(np.unique(items)) == {0, 255}
    assert items.mean() / 255 == pytest.approx(0.25, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("gan_class", "uses_ltm"), [(GrimGenerator, True), (WganGenerator, False)])
def test_only_grim_update_depends_on_ltm(gan_class, uses_ltm, key):
    gan = gan_class(fake_envs.make_shared_config(), SPEC)
    items = np.random.default_rng(0).integers(256, size=(16, *SPEC.shape), dtype="uint8")

    @jax.jit
    def train_kernel(context, key):
        state, _ = gan.step(gan.init(context, key), Batch(items, np.ones(16, bool)), context, key)
        return state.weights["params"]["Dense_0"]["kernel"]

    kernels = [train_kernel(Context(0, fake_envs.make_model(SPEC, seed)), key) for seed in (0, 1)]
    assert np.array_equal(*kernels) != uses_ltm


@pytest.mark.slow
def test_generator_updates_sets_discriminator_period(key):
    overrides = {"generator.dcgan.generator_updates": 2}
    config = get_shared_config(fake_images.make_config("unused.npz", "pseudo-rec", **overrides))
    gan = DcganGenerator(config, Spec((10, 10, 1), 6, labelled=True))
    state, batch = jax.jit(gan.init)(None, key), Batch(fake_images.make_images(2, 2, 0)[0], None)
    step = jax.jit(gan.step)
    for _ in range(6):
        state, _ = step(state, batch, None, key)
    assert (state.scratch.generator.step, state.scratch.critic.step) == (6, 3)


@pytest.mark.parametrize("generator_class", [GrimGenerator, DcganGenerator])
def test_dcgan_init_sets_deviation_of_every_kernel(generator_class, key):
    layers = {"conv": ((64, 1, 1),), "dense": (256,)}
    generator = {
        "init": "dcgan",
        "network.deconv": ((64, 1, 1),),
        "critic": layers,
        "grim.layer": 1,
    }
    config = fake_envs.make_shared_config(
        generator=generator, **{"generator.grim.critic.dense": 256}
    )
    init = jax.jit(generator_class(config, SPEC).init)
    state = init(Context(0, fake_envs.make_model(SPEC)), key)
    leaves = jax.tree.leaves_with_path((state.weights, state.scratch.critic.params))
    deviations = [np.std(leaf) for path, leaf in leaves if path[-1].key == "kernel"]
    assert len(deviations) >= 6
    np.testing.assert_allclose(deviations, 0.02, rtol=0.3)
