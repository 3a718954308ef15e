import chex
import fake_envs
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ml_collections import FrozenConfigDict

from repr_jax.data.specs import Spec
from repr_jax.networks.channel_padding import skip_padded_channels

SPEC = Spec((4, 4, 5), outputs=2)
CONV = ((3, 3, 1),)
CHANNEL_COUNT = 2
ITEMS = np.random.default_rng(0).integers(1, 256, (6, *SPEC.shape), np.uint8)
PADDED_ITEMS = ITEMS * (np.arange(SPEC.shape[-1]) < CHANNEL_COUNT)


@jax.jit
def compute_outputs_and_gradients(model, items):
    gradients = jax.grad(lambda params: jnp.sin(model.apply(params, items)).sum())(model.params)
    return model(items), gradients


@pytest.fixture(scope="module")
def model():
    return fake_envs.make_model(SPEC, conv=CONV)


@pytest.mark.parametrize("input_offset", [0, 100])
def test_padded_channels_are_treated_as_zero_and_never_read(model, input_offset):
    model = model.replace(input_offset=np.float32(input_offset))
    chex.assert_trees_all_close(
        compute_outputs_and_gradients(skip_padded_channels(model, CHANNEL_COUNT), ITEMS),
        compute_outputs_and_gradients(model, PADDED_ITEMS),
        rtol=1e-4,
        atol=1e-7,
    )


@pytest.mark.parametrize(
    ("overrides", "centred", "channel_count"),
    [
        ({}, False, None),
        ({}, False, SPEC.shape[-1]),
        ({}, True, CHANNEL_COUNT),
        ({"centre_rows": True}, False, CHANNEL_COUNT),
        ({"conv": ()}, False, CHANNEL_COUNT),
    ],
)
def test_model_is_unchanged_if_no_channel_can_be_skipped(model, overrides, centred, channel_count):
    config = FrozenConfigDict(model.network.config.to_dict() | overrides)
    model = model.replace(network=model.network.clone(config=config, centred=centred))
    assert skip_padded_channels(model, channel_count) is model
