import fake_envs
import fake_images
import jax
import numpy as np
import pytest

from repr_jax.config.task_entries import get_shared_config
from repr_jax.data.items import Items
from repr_jax.memories.protocols import Context
from repr_jax.memories.rehearsal import make_rehearsal_loss

SPEC = fake_envs.CueEnv.spec
ITEMS = np.random.default_rng(0).integers(256, size=(250, *SPEC.shape), dtype="uint8")


@jax.jit
def compute_loss(retention_loss, params, key):
    return retention_loss(params, key)


def test_value_rehearsal_is_squared_error_from_previous_outputs(key):
    ltm, config = fake_envs.make_model(SPEC), fake_envs.make_shared_config()
    rehearsal_loss = make_rehearsal_loss(Items.from_array(ITEMS), Context(0, ltm), config)
    assert compute_loss(rehearsal_loss, ltm.params, key) == pytest.approx(0, abs=1e-10)
    shifted = fake_envs.with_layer(ltm, bias=ltm.params["output"]["bias"] + 3)
    assert compute_loss(rehearsal_loss, shifted.params, key) == pytest.approx(4 * 3**2)


def test_policy_rehearsal_is_cross_entropy_on_previous_greedy_action(key):
    ltm, config = fake_envs.make_model(SPEC), fake_envs.make_shared_config("repr-policy")
    previous = fake_envs.with_layer(ltm, kernel=np.zeros((8, 4)), bias=[0, 0.1, 0, 0])
    current = fake_envs.with_layer(previous, bias=np.log([1, 5, 1, 1]))
    rehearsal_loss = make_rehearsal_loss(Items.from_array(ITEMS), Context(0, previous), config)
    assert compute_loss(rehearsal_loss, current.params, key) == pytest.approx(np.log(8 / 5))


@pytest.mark.parametrize("scenario", ["class", "task"])
def test_temperature_applies_only_to_pseudo_items(scenario, key):
    overrides = {"ltm.temperature": 2, "data.scenario": scenario, "data.brightness": 50}
    config = fake_images.make_config("unused.npz", **overrides)
    model, shared_config = fake_images.make_classifier(config), get_shared_config(config)
    images, labels = fake_images.make_images(2, 100, 0)
    pseudo_loss, real_loss = (
        make_rehearsal_loss(items, Context(0, model), shared_config)
        for items in (Items.from_array(images), Items.from_array(images, labels))
    )
    scaled_params = jax.tree.map(lambda array: 3 * np.asarray(array), model.params)
    assert compute_loss(pseudo_loss, model.params, key) == pytest.approx(0, abs=1e-6)
    assert compute_loss(pseudo_loss, scaled_params, key) > 1e-3
    assert compute_loss(real_loss, model.params, key) > 0.5
