"""A float32 product asks for full precision, which a GPU or a TPU would otherwise lower."""

import re

import fake_envs
import fake_images
import jax
import jax.numpy as jnp
import pytest

from repr_jax.config.schema import GENERATORS
from repr_jax.data.specs import Spec
from repr_jax.memories.plugins import build_generator
from repr_jax.memories.protocols import Batch, Context
from repr_jax.networks.cpu_kernels.selection import use_cpu_kernels
from repr_jax.networks.fisher import compute_fisher_diagonal

SPEC = Spec((8, 8, 1), 3)
CONV_LAYERS = ((4, 3, 1),)


def assert_full_precision(function):
    with use_cpu_kernels(False):
        program = jax.jit(function).lower().as_text()
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", program)
    assert products and [line for line in products if "HIGHEST" not in line] == []


@pytest.mark.parametrize("kind", sorted(GENERATORS.keys() - {"noise"}))
def test_generator_uses_full_precision(kind, key):
    layers = {"network.deconv": CONV_LAYERS, "critic.conv": CONV_LAYERS, "grim.layer": 1}
    config = fake_envs.make_shared_config(generator={"kind": kind, **layers})
    generator = build_generator(config, SPEC)

    def train_and_sample():
        context = Context(jnp.int32(0), fake_envs.make_model(SPEC))
        batch = Batch(SPEC.zeros(64), jnp.ones(64, bool))
        state, _ = generator.step(generator.init(context, key), batch, context, key)
        return state, generator.sample(state.weights, context, key, 2)

    assert_full_precision(train_and_sample)


def test_agent_and_fisher_use_full_precision():
    model = fake_envs.make_model(SPEC, conv=CONV_LAYERS)
    assert_full_precision(lambda: compute_fisher_diagonal(model, SPEC.zeros(4), False))


def test_classifier_uses_full_precision():
    config = fake_images.make_config("unused.npz", **{"ltm.network.blocks": ((4,),)})
    model = fake_images.make_classifier(config)
    items = model.network.spec.zeros(2)
    assert_full_precision(lambda: jax.grad(lambda p: model.apply(p, items).sum())(model.params))
