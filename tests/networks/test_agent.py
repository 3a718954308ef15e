import fake_envs
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import repr_jax
from repr_jax.config.task_entries import get_shared_config
from repr_jax.envs.atari import AtariFactory
from repr_jax.networks.agent import AgentNetwork
from repr_jax.networks.fisher import compute_fisher_diagonal
from repr_jax.networks.model import Model
from repr_jax.training.step_workspaces import estimate_training_workspace

SPEC = fake_envs.CueEnv.spec


@jax.jit
def apply_model(model, items):
    return model(items)


@pytest.fixture(scope="module")
def published_model():
    config = get_shared_config(repr_jax.get_config("atari")).ltm.network
    return Model.create(AgentNetwork(AtariFactory.spec, config), jax.random.key(0))


def test_published_network_matches_table_4_1(published_model):
    states = jnp.zeros((1, 84, 84, 4), "uint8")
    assert jax.eval_shape(published_model, states).shape == (1, 18)
    assert jax.eval_shape(lambda: published_model.activations(states, 2)).shape == (1, 9, 9, 64)
    assert sum(leaf.size for leaf in jax.tree.leaves(published_model.params)) == 1_693_362


def test_published_init_is_truncated_normal(published_model):
    for layer in published_model.params.values():
        assert 0.019 < np.abs(layer["kernel"]).max() <= 0.02
        np.testing.assert_allclose(layer["bias"], 0.01)


def test_actor_and_critic_share_only_convolutions(published_model, key):
    network = published_model.network.clone(actor_critic=True)
    params = jax.eval_shape(lambda: Model.create(network, key)).params
    assert set(params) == {*published_model.params, "critic"}
    kernel_shapes = {name: layer["kernel"].shape for name, layer in params["critic"].items()}
    assert kernel_shapes == {"Dense_0": (7 * 7 * 64, 512), "output": (512, 1)}


def test_apply_returns_only_outputs(published_model, key):
    network, states = published_model.network, jnp.zeros((2, 84, 84, 4))
    variables = jax.eval_shape(network.init, key, states)
    assert set(variables) == {"params"}
    assert jax.eval_shape(network.apply, variables, states).shape == (2, 18)


@pytest.mark.parametrize(
    ("layers", "expected_shapes"),
    [({"conv": ((4, 2, 1),)}, [(2, 3, 3, 4), (2, 8)]), ({"dense": ()}, [])],
)
def test_activations_exclude_critic(layers, expected_shapes):
    def apply_with_activations():
        model = fake_envs.make_model(SPEC, actor_critic=True, **layers)
        return model.apply_with_activations(SPEC.zeros(2))

    outputs, activations = jax.eval_shape(apply_with_activations)
    assert outputs.shape == (2, 5)
    assert [layer.shape for layer in activations] == expected_shapes


@pytest.fixture(scope="module")
def residual_model():
    """Has one block, with random weights."""
    model = fake_envs.make_model(SPEC, conv=((3, 2, 1),), residual_blocks=1)
    rng = np.random.default_rng(0)
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape).astype("f4"), model.params)
    return model.replace(params=params)


def test_untrained_residual_blocks_are_identities():
    layers = {"conv": ((4, 2, 1), (3, 2, 1))}
    plain = fake_envs.make_model(SPEC, **layers)
    residual = fake_envs.make_model(SPEC, residual_blocks=2, **layers)
    assert len(residual.params.keys() - plain.params.keys()) == 4
    items = np.random.default_rng(0).integers(0, 256, (2, 4, 4, 1), "uint8")
    apply_with_activations = jax.jit(Model.apply_with_activations)
    jax.tree.map(
        lambda actual, expected: np.testing.assert_allclose(actual, expected, atol=1e-6),
        apply_with_activations(residual, items),
        apply_with_activations(plain, items),
    )


def test_residual_layer_matches_reference(residual_model):
    def convolve(x, layer, padding):
        layouts = ("NHWC", "HWIO", "NHWC")
        y = jax.lax.conv_general_dilated(x, layer["kernel"], (1, 1), padding, None, None, layouts)
        return np.asarray(y) + layer["bias"]

    items = np.random.default_rng(0).integers(0, 256, (2, 4, 4, 1)).astype("float32")
    block = residual_model.params["ResidualBlock_0"]
    skip = convolve(items / 255, residual_model.params["Conv_0"], "VALID")
    hidden = convolve(np.maximum(skip, 0), block["Conv_0"], "SAME")
    expected = np.maximum(skip + convolve(np.maximum(hidden, 0), block["Conv_1"], "SAME"), 0)
    actual = jax.jit(Model.activations, static_argnums=2)(residual_model, items, 1)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_memory_estimate_counts_residual_activations(residual_model):
    plain = fake_envs.make_model(SPEC, conv=((3, 2, 1),))
    sizes = [estimate_training_workspace(model, SPEC, 100) for model in (plain, residual_model)]
    assert sizes[1] - sizes[0] >= 2 * 100 * (3 * 3 * 3) * 4  # Two [B, 3, 3, 3] float32 arrays.


def test_residual_fisher_matches_full_jacobian(residual_model):
    items = np.random.default_rng(0).integers(0, 256, (3, 4, 4, 1), "uint8")
    jacobians = jax.jit(jax.jacrev(residual_model.apply))(residual_model.params, items)
    jax.tree.map(
        lambda actual, expected: np.testing.assert_allclose(actual, expected, rtol=1e-3),
        compute_fisher_diagonal(residual_model, items, softmax=False),
        jax.tree.map(lambda jacobian: (np.asarray(jacobian) ** 2).sum(1).mean(0), jacobians),
    )


@pytest.mark.parametrize(("actor_critic", "head_name"), [(False, "output"), (True, "critic")])
def test_reinitialize_value_head(actor_critic, head_name, key):
    model = fake_envs.make_model(SPEC, seed=1, actor_critic=actor_critic, conv=((4, 2, 1),))
    is_equal = jax.tree.map(np.array_equal, model.params, model.reinitialize_value_head(key).params)
    assert [name for name in is_equal if not jax.tree.all(is_equal[name])] == [head_name]


def test_input_centring_statistics():
    items = np.random.default_rng(0).integers(100, 200, (50, 4, 4, 1), "uint8")
    model = jax.jit(Model.with_input_centring)(fake_envs.make_model(SPEC), items)
    inputs = (items - np.asarray(model.input_offset)) * np.asarray(model.input_scale)
    np.testing.assert_allclose(inputs.mean(axis=0), 0, atol=1e-5)
    assert inputs.std() == pytest.approx(0.5)


def test_bfloat16_approximates_float32(key):
    float32_model = fake_envs.make_model(SPEC, conv=((4, 2, 1),), layer_norm=True)
    bfloat16_model = Model.create(float32_model.network.clone(precision="bfloat16"), key)
    items = np.random.default_rng(0).integers(0, 256, (8, 4, 4, 1), "uint8")
    actual, expected = apply_model(bfloat16_model, items), apply_model(float32_model, items)
    dtypes = {leaf.dtype for leaf in jax.tree.leaves((bfloat16_model.params, actual))}
    assert dtypes == {np.dtype("float32")}
    assert 0 < np.abs(actual - expected).max() < 0.002


def test_bfloat16_preserves_q_value_gaps():
    model = fake_envs.make_model(SPEC)
    output_layer = {**model.params["output"], "bias": 20 + np.arange(4, dtype="float32") / 100}
    model = model.replace(
        network=model.network.clone(precision="bfloat16"),
        params={**model.params, "output": output_layer},
    )
    np.testing.assert_allclose(np.diff(apply_model(model, np.zeros((1, 4, 4, 1)))), 0.01, atol=1e-4)


def test_centre_rows_removes_only_background():
    model = fake_envs.make_model(SPEC, centre_rows=True)
    blank = np.zeros((1, 4, 4, 1))
    stripes = blank + np.array([0, 50, 200, 90])[:, None, None]
    with_object = stripes.copy()
    with_object[0, 1, 2] += 99
    np.testing.assert_allclose(apply_model(model, stripes), apply_model(model, blank), atol=1e-6)
    assert np.abs(apply_model(model, with_object) - apply_model(model, blank)).max() > 1e-3
