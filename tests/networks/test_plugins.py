"""A user's Flax module as a `Model`: its modes, its collections, its output layer, its checks."""

import chex
import fake_images
import fake_networks
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from fake_networks import make_model
from ml_collections import FrozenConfigDict

from repr_jax import UserError
from repr_jax.agents.distillation import ltm_train_step
from repr_jax.agents.train_state import TrainState
from repr_jax.config.task_entries import get_shared_config
from repr_jax.data.labelled import LabelledBatch, LabelledItems
from repr_jax.data.specs import Spec
from repr_jax.memories.rehearsal import AgentRehearsalLoss
from repr_jax.networks.channel_padding import skip_padded_channels
from repr_jax.networks.classifier import ClassifierNetwork
from repr_jax.networks.classifier_model import Classifier
from repr_jax.networks.fisher import compute_fisher_diagonal
from repr_jax.networks.heads import Heads

SPEC = Spec((2, 2, 2), outputs=3)
ITEMS = np.random.default_rng(0).integers(0, 256, (5, *SPEC.shape), "uint8")
SCALARS = np.float32([1, 5]).reshape(2, 1, 1, 1)  # Mean 3, variance 4.


@pytest.fixture(scope="module")
def normalising_model():
    model = make_model(Spec.for_vectors(1, outputs=1), "NormalisedInputs")
    return model.replace(input_offset=0.0, input_scale=1.0)


def make_classifier(name, **overrides):
    overrides["ltm.network.kind"] = f"fake_networks:{name}"
    config = get_shared_config(fake_images.make_config("a.npz", **overrides))
    heads = Heads((range(2), range(2, 4)), (False,) * 2, config.data.scenario == "task", (9, 5))
    spec = Spec((10, 10, 1), heads.outputs, labelled=True)
    return Classifier.create(ClassifierNetwork.from_config(spec, config, heads), jax.random.key(0))


def test_training_mode_uses_batch_statistics(normalising_model, key):
    model = normalising_model
    outputs, collections = model.apply_in_training(model.params, SCALARS, key)
    np.testing.assert_allclose(outputs, [[-1], [1]], rtol=1e-6)
    assert collections == {"batch_stats": {"BatchNorm_0": {"mean": 1.5, "var": 2.5}}}
    np.testing.assert_allclose(model(SCALARS), [[1], [5]], rtol=1e-6)
    updated_outputs = model.apply(model.params | collections, SCALARS)
    np.testing.assert_allclose(updated_outputs, np.array([[-0.5], [3.5]]) / 2.5**0.5, rtol=1e-6)


def test_retention_function_and_weight_decay_leave_running_statistics(normalising_model, key):
    model, optimizer = normalising_model, optax.adamw(0.1, weight_decay=1.0)
    state, _ = ltm_train_step(
        TrainState.create(model.params, optimizer),
        LabelledBatch(SCALARS, jnp.zeros((2, 1))),
        key,
        apply_fn=model.apply,
        train_fn=model.apply_in_training,
        optimizer=optimizer,
        retention_loss=lambda params, key: model.apply(params, 100 * SCALARS).sum(),
    )
    assert state.params["batch_stats"] == {"BatchNorm_0": {"mean": 1.5, "var": 2.5}}


def test_rehearsal_shares_training_pass_with_batch_normalisation(normalising_model, key):
    model, optimizer = normalising_model, optax.sgd(0.1)
    pool = LabelledItems.from_arrays(jnp.asarray(SCALARS[1:]), jnp.float32([[4]]))
    ltm_config = FrozenConfigDict({"batch_size": 1, "target": "q"})
    state, metrics = ltm_train_step(
        TrainState.create(model.params, optimizer),
        LabelledBatch(SCALARS[:1], jnp.float32([[1]])),
        key,
        apply_fn=model.apply,
        train_fn=model.apply_in_training,
        optimizer=optimizer,
        retention_loss=AgentRehearsalLoss(model, pool, ltm_config),
    )
    # The shared batch is normalised to -1 and 1.
    assert metrics["new_task_loss"] == pytest.approx((-1 - 1) ** 2)
    assert metrics["retention_loss"] == pytest.approx((1 - 4) ** 2)
    assert state.params["batch_stats"] == {"BatchNorm_0": {"mean": 1.5, "var": 2.5}}


def test_running_statistics_have_no_gradient_or_fisher(normalising_model):
    model, zeros = normalising_model, {"BatchNorm_0": {"mean": 0, "var": 0}}
    gradients = jax.grad(lambda params: model.apply(params, SCALARS).sum())(model.params)
    fisher = compute_fisher_diagonal(model, SCALARS, softmax=False)
    assert gradients["batch_stats"] == fisher["batch_stats"] == zeros
    assert fisher["BatchNorm_0"]["scale"] == pytest.approx((1 + 25) / 2)


def test_dropout_is_seeded_and_only_in_training():
    model = make_model(SPEC, "DropoutOfOnes")
    first, repeated, second = (
        model.apply_in_training(model.params, ITEMS, jax.random.key(seed))[0] for seed in (0, 0, 1)
    )
    assert set(np.unique(first)) == {0, 2}
    assert np.array_equal(first, repeated) and not np.array_equal(first, second)
    assert (model(ITEMS) == 1).all()


@pytest.mark.parametrize(
    ("name", "arguments"), [("NormalisedMlp", [False]), ("make_sequential", [])]
)
def test_variables_are_those_of_the_module(name, arguments):
    model = make_model(SPEC, name)
    expected = getattr(fake_networks, name)(3).apply(model.variables, ITEMS / 255, *arguments)
    with_hooks = model.params | {"hooks": [jnp.ones(2)]}
    np.testing.assert_allclose(model.apply(with_hooks, ITEMS), expected, atol=1e-6)
    assert skip_padded_channels(model, 1) is model


def test_options_and_precision_reach_the_module():
    model = make_model(SPEC, "NormalisedMlp", "bfloat16", width=5)
    outputs, (hidden,) = jax.eval_shape(model.apply_with_activations, ITEMS)
    assert (outputs.dtype, hidden.dtype, hidden.shape) == ("float32", "bfloat16", (5, 5))
    assert model.network.output_path == ("head",)
    with pytest.raises(UserError, match=r"hidden layer 2 .*NormalisedMlp', which sows 1"):
        jax.eval_shape(lambda: model.activations(ITEMS, 2))


def test_products_have_full_precision():
    model = make_model(SPEC, "make_sequential")
    assert str(jax.make_jaxpr(model)(ITEMS)).count("(Precision.HIGHEST, Precision.HIGHEST)") == 2


def test_redefined_network_is_traced_again(monkeypatch):
    assert "Dense_2" in make_model(SPEC, "Dueling").params
    monkeypatch.setattr(fake_networks, "Dueling", fake_networks.DropoutOfOnes)
    assert list(make_model(SPEC, "Dueling").params) == ["ones"]


@pytest.mark.parametrize(("actor_critic", "expected"), [(False, [1, 1, 1]), (True, [0, 0, 0, 1])])
def test_reinitialize_value_head(actor_critic, expected):
    model = make_model(SPEC, "NormalisedMlp", actor_critic=actor_critic)
    model = model.replace(params=jax.tree.map(lambda array: array + 1, model.params))
    params = model.reinitialize_value_head(jax.random.key(1)).params
    for name, array in params["head"].items():
        assert (np.atleast_2d(array != model.params["head"][name]) == expected).all()
    chex.assert_trees_all_equal(params | {"head": 0}, model.params | {"head": 0})


def test_margin_and_spare_outputs():
    classifier = make_classifier("NormalisedMlp").with_task_index(1)
    assert classifier.params["head"]["bias"].shape == (9,)
    views, shifted = jnp.ones((1, 10, 10, 1)), classifier.apply_logit_margin(2.0)
    before, after = (classifier.compute_logits(c.params, views) for c in (classifier, shifted))
    np.testing.assert_allclose(after - before, [[0, 0, -2, -2]], atol=1e-6)


def test_classifier_masks_other_heads_in_both_modes(key):
    classifier = make_classifier("NormalisedMlp", **{"data.scenario": "task"}).with_task_index(1)
    items, _ = fake_images.make_images(2, 2, seed=0)
    training_outputs, _ = jax.jit(classifier.apply_in_training)(classifier.params, items, key)
    for log_probs in (classifier.predict(items), training_outputs):
        np.testing.assert_allclose(np.exp(log_probs)[:, 2:].sum(axis=1), 1, rtol=1e-5)
        assert not np.exp(log_probs)[:, :2].any()


def test_margin_needs_output_layer():
    with pytest.raises(UserError, match=r"ltm\.margin .*Dueling' must return .* nn\.Dense"):
        make_classifier("Dueling", **{"ltm.margin": 1})


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("Missing", {}, "Cannot import"),
        ("INSTANCE", {}, "must return shape"),
        ("make_function", {}, "must construct a flax.linen.Module"),
        ("NormalisedMlp", {"widht": 3}, "cannot be constructed .* 'widht'"),
        ("Dueling", {"precision": "bfloat16"}, "take a dtype argument"),
        ("ExtraArgument", {}, r"module\(x, train=\.\.\.\).*'task'"),
        ("Faulty", {"fault": "shape"}, r"shape \(3, 3\) .* not \(3, 7\)"),
        ("Faulty", {"fault": "tuple"}, r"one floating-point array, not \(float32\[3, 3\], "),
        ("Faulty", {"fault": "integers"}, r"one floating-point array, not int32"),
        ("Faulty", {"fault": "no_parameters"}, "has no parameters"),
        ("Faulty", {"fault": "batch_statistics"}, "inference mode.*batch_stats"),
        ("Faulty", {"fault": "dropout"}, "inference mode.*dropout"),
        ("Faulty", {"fault": "training_layer"}, "training mode.*Dense_0"),
        ("Faulty", {"fault": "counter"}, "counters.calls is int32"),
        ("Faulty", {"fault": "growing"}, "'losses' .* must keep its shapes"),
        ("Faulty", {"fault": "reserved_name"}, "reserved name 'hooks'"),
    ],
)
def test_faulty_network(name, arguments, message):
    with pytest.raises(UserError, match=message) as error:
        make_model(SPEC, name, **arguments)
    assert f"'fake_networks:{name}'" in str(error.value)
