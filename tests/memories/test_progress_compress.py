import fake_envs
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.data.specs import Spec
from repr_jax.memories.progress_compress import ProgressCompressMemory
from repr_jax.memories.protocols import Context
from repr_jax.utils.errors import UserError

PIXEL_SPEC = Spec((1, 2, 1), outputs=2)
IMAGE_SPEC = Spec((6, 6, 3), outputs=2)


def make_active_column(stm, ltm):
    memory = ProgressCompressMemory(None, stm.network.spec)
    return memory.make_stm(None, Context(jnp.int32(1), ltm), stm, jax.random.key(0))


def test_adaptor_adds_gated_ltm_features(key):
    stm = fake_envs.make_model(PIXEL_SPEC, dense=(1,))
    stm = fake_envs.with_layer(stm, "Dense_0", kernel=[[1], [1]], bias=[0])
    stm = fake_envs.with_layer(stm, kernel=[[1, 2]], bias=[0, 0])
    ltm = fake_envs.make_model(PIXEL_SPEC, dense=(2,))
    ltm = fake_envs.with_layer(ltm, "Dense_0", kernel=[[2, 3], [0, 0]], bias=[0, 0])
    column = make_active_column(stm, ltm)
    adaptor = {
        "projection": {"kernel": jnp.array([[1.0, -1], [1, 0]]), "bias": jnp.array([1.0, 0])},
        "layer": {"kernel": jnp.array([[1.0, 2], [7, 7]]), "bias": jnp.zeros(2)},
        "gain": jnp.array([0.5, 0.25]),
    }
    params = column.params | {"adaptors": {"output": adaptor}}
    column, items = column.replace(params=params), jnp.array([255, 0]).reshape(1, 1, 2, 1)

    # h = [2, 3], relu(V h + c) = [6, 0] and U of that is [6, 12]. The STM alone gives [1, 2].
    expected = [[1 + 0.5 * 6, 2 + 0.25 * 12]]
    np.testing.assert_allclose(column(items), expected, rtol=1e-6)
    np.testing.assert_allclose(column.apply_in_training(params, items, key)[0], expected, rtol=1e-6)
    np.testing.assert_allclose(column.apply_with_activations(items)[0], expected, rtol=1e-6)


@pytest.fixture(scope="module")
def convolutional_column():
    stm = fake_envs.make_model(IMAGE_SPEC, conv=((2, 3, 1), (3, 3, 1)))
    ltm = fake_envs.make_model(IMAGE_SPEC, seed=1, conv=((4, 3, 1), (5, 3, 1)))
    return make_active_column(stm, ltm)


def test_adaptors_connect_all_layers_but_first(convolutional_column):
    shapes = {
        path: (adaptor["projection"]["kernel"].shape, adaptor["layer"]["kernel"].shape)
        for path, adaptor in convolutional_column.params["adaptors"].items()
    }
    assert shapes == {
        "Conv_1": ((4, 4), (3, 3, 4, 3)),
        "Dense_0": ((20, 20), (20, 8)),
        "output": ((8, 8), (8, 2)),
    }
    assert set(convolutional_column.params) == {"Conv_0", "Conv_1", "Dense_0", "output", "adaptors"}


def test_policy_on_padded_channels_keeps_adaptors(convolutional_column, key):
    items = jax.random.uniform(key, (2, *IMAGE_SPEC.shape), maxval=255).at[..., 1:].set(0)
    policy = EpsilonGreedy(convolutional_column, 0.0)
    compute_outputs = jax.jit(lambda policy: policy.model(items))
    np.testing.assert_allclose(
        compute_outputs(policy.skip_padded_channels(1)), compute_outputs(policy), rtol=1e-4
    )


def test_ltm_without_hidden_layer_is_rejected():
    model = fake_envs.make_model(PIXEL_SPEC, dense=())
    with pytest.raises(UserError, match="progress_compress needs a dense or convolutional layer"):
        make_active_column(model, model)
