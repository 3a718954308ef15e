import chex
import fake_envs
import fake_networks
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from repr_jax.data.specs import Spec
from repr_jax.networks.dense_layers import find_dense_layers
from repr_jax.networks.fisher import compute_fisher_diagonal

SCALAR_SPEC = Spec((1, 1, 1), outputs=2)


@pytest.fixture(scope="module")
def linear_model():
    return fake_envs.make_model(SCALAR_SPEC, dense=())


def make_items(*scaled_values):
    return 255 * np.array(scaled_values, "float32").reshape(-1, 1, 1, 1)


@pytest.mark.parametrize("pair_count", [1, 8, 21])
def test_opposite_gradients_do_not_cancel(linear_model, pair_count):
    items = make_items(*[3, -3] * pair_count)
    fisher = compute_fisher_diagonal(linear_model, items, softmax=False)["output"]
    np.testing.assert_allclose(fisher["kernel"], [[9, 9]], rtol=1e-5)
    np.testing.assert_allclose(fisher["bias"], [1, 1], rtol=1e-5)


def test_gradients_are_squared_per_output():
    model = fake_envs.make_model(SCALAR_SPEC, dense=(1,))
    model = fake_envs.with_layer(model, "Dense_0", kernel=[[1]])
    model = fake_envs.with_layer(model, "output", kernel=[[2, -3]])
    fisher = compute_fisher_diagonal(model, make_items(1, 2), softmax=False)
    assert fisher["Dense_0"]["kernel"].item() == pytest.approx((4 + 9) * (1 + 4) / 2)


def test_softmax_fisher(linear_model):
    model = fake_envs.with_layer(linear_model, kernel=[[0, 0]], bias=np.log([0.2, 0.8]))
    fisher = compute_fisher_diagonal(model, make_items(2), softmax=True)["output"]
    np.testing.assert_allclose(fisher["kernel"], [[4 * 0.2 * 0.8] * 2], rtol=1e-5)


def test_fisher_matches_full_jacobian():
    model = fake_envs.make_model(
        fake_envs.CueEnv.spec, actor_critic=True, conv=((3, 2, 1),), layer_norm=True
    )
    items = np.random.default_rng(0).integers(0, 256, (19, 4, 4, 1), "uint8")
    jacobians = jax.jit(jax.jacrev(model.apply))(model.params, items)
    jax.tree.map(
        lambda actual, expected: np.testing.assert_allclose(actual, expected, rtol=1e-3),
        compute_fisher_diagonal(model, items, softmax=False),
        jax.tree.map(lambda jacobian: (np.asarray(jacobian) ** 2).sum(1).mean(0), jacobians),
    )


@pytest.mark.parametrize("max_jacobian_size", [2**29, 0])
def test_fisher_of_any_dense_layer_matches_full_jacobian(max_jacobian_size, monkeypatch):
    monkeypatch.setattr("repr_jax.networks.fisher._MAX_JACOBIAN_SIZE", max_jacobian_size)
    model = fake_networks.make_model(Spec((2, 2, 1), outputs=3), "IrregularDenseLayers")
    items = jnp.uint8(np.random.default_rng(0).integers(0, 256, (19, 2, 2, 1)))
    assert find_dense_layers(model.apply, model.params, items).paths == (("plain",), ("output",))
    jacobians = jax.jit(jax.jacrev(model.apply))(model.params, items)
    # The `jit` cache would ignore the change of `_MAX_JACOBIAN_SIZE`.
    compute_fisher = jax.jit(lambda model: compute_fisher_diagonal.__wrapped__(model, items, False))
    chex.assert_trees_all_close(
        compute_fisher(model),
        jax.tree.map(lambda jacobian: (np.asarray(jacobian) ** 2).sum(1).mean(0), jacobians),
        rtol=1e-3,
        atol=1e-9,
    )
