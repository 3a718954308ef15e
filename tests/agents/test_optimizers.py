import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import repr_jax
from repr_jax.agents.optimizers import build_optimizer, check_optimizer
from repr_jax.agents.train_state import TrainState
from repr_jax.config.task_entries import get_shared_config


def test_published_optimizer_is_clipped_tensorflow_rmsprop():
    optimizer = build_optimizer(repr_jax.get_config("atari").stm.dqn.optimiser, update_count=100)
    params = np.zeros(2, np.float32)
    update, _ = jax.jit(optimizer.update)(np.array([30.0, 40.0]), optimizer.init(params), params)
    clipped = np.array([6, 8])
    expected = -0.00025 * clipped / np.sqrt(0.99 * 1 + 0.01 * clipped**2 + 1e-6)
    np.testing.assert_allclose(update, expected, rtol=1e-5)


def make_section(**values):
    """Returns `ltm.optimiser`, with a constant learning rate of 0.1 unless `values` changes it."""
    optimiser = {"learning_rate": 0.1, "anneal": False, **values}
    config = repr_jax.get_config("table", allow_unused=True, ltm={"optimiser": optimiser})
    return get_shared_config(config).ltm.optimiser


def list_updates(count, **values):
    """Returns the updates for a gradient of 1, at a parameter that stays at 2."""
    optimizer, params = build_optimizer(make_section(**values), count), jnp.float32(2)
    state, updates = optimizer.init(params), []
    for _ in range(count):
        update, state = optimizer.update(jnp.float32(1), state, params)
        updates.append(float(update))
    return updates


def make_inverse_schedule(learning_rate, update_count, power=1):
    return lambda count: learning_rate / (update_count + count) ** power


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"name": "sgd"}, [-0.1, -0.19]),
        ({"name": "sgd", "options": {"nesterov": "true"}}, [-0.19, -0.271]),
        # The L2 gradient, 0.5 * 2, enters the momentum and is not clipped.
        ({"name": "sgd", "weight_decay": 0.5}, [-0.2, -0.38]),
        ({"name": "sgd", "weight_decay": 0.5, "clip_norm": 0.5}, [-0.15]),
        # Adam normalises the L2 gradient, and AdamW's decay bypasses that.
        ({"name": "adam", "weight_decay": 0.5}, [-0.1]),
        ({"name": "adamw", "weight_decay": 0.5}, [-0.2]),
        ({"name": "adamw"}, [-0.1]),
        ({"name": "optax:lion"}, [-0.1]),
        ({"name": "optax:lion", "weight_decay": 0.25}, [-0.15]),
        ({"name": "optax:sgd", "options": {"momentum": 0.5}}, [-0.1, -0.15]),
        ({"name": functools.partial(optax.sgd, momentum=0.5), "anneal": True}, [-0.1, -0.075]),
        ({"name": optax.sgd(3.0), "clip_norm": 0.5}, [-1.5]),
    ],
)
def test_updates(values, expected):
    assert list_updates(len(expected), **values) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("schedule", "options", "expected"),
    [
        ("auto", {}, [1, 0.75, 0.5, 0.25]),
        ("constant", {}, [1, 1]),
        ("cosine", {}, [1, 0.75, 0.25]),
        ("cosine", {"warmup_share": 0.5, "final_share": 0.2}, [0, 0.5, 1, 0.6]),
        ("step", {}, [1, 1, 0.1, 0.01]),
        ("step", {"milestones": 0.25, "factor": 0.5}, [1, 0.5, 0.5, 0.5]),
        ("step", {"milestones": "(0.5, 0.51)"}, [1, 0.01]),
        ("optax:exponential_decay", {"decay_rate": 0.25}, [1, 0.5]),
        ("optax:warmup_cosine_decay_schedule", {"init_value": 0, "warmup_steps": 1}, [0, 1, 0.5]),
        (functools.partial(optax.cosine_decay_schedule, decay_steps=1), {}, [1, 0, 0]),
        (make_inverse_schedule, {"power": 2}, [1 / 4, 1 / 9]),
        (optax.linear_schedule(4.0, 0.0, 4), {}, [4, 3]),
    ],
)
def test_schedules(schedule, options, expected):
    values = {"name": "sgd", "beta1": 0, "learning_rate": 1, "anneal": True}
    updates = list_updates(len(expected), schedule=schedule, schedule_options=options, **values)
    assert np.negative(updates) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({}, optax.adam(0.1)),
        ({"name": "radam", "anneal": True}, optax.radam(lambda count: 0.1)),
        ({"name": "rmsprop", "beta1": 0}, optax.rmsprop(0.1)),
        ({"clip_norm": 1}, optax.chain(optax.clip_by_global_norm(1), optax.adam(0.1))),
    ],
)
def test_state_keeps_checkpoint_structure(values, expected):
    state = build_optimizer(make_section(**values), 10).init(jnp.ones(1))
    assert jax.tree.structure(state) == jax.tree.structure(expected.init(jnp.ones(1)))


def test_state_that_aliases_params_can_be_donated():
    optimizer = build_optimizer(make_section(name="optax.contrib:schedule_free_sgd"), 10)
    state = TrainState.create(jnp.ones(2), optimizer)
    step = jax.jit(lambda state: state.apply_gradients(jnp.ones(2), optimizer), donate_argnums=0)
    assert step(state).params == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"name": "lion"}, "Choose from: adam, adamw"),
        ({"name": "optax:loin"}, "Cannot import the optimizer 'optax:loin'"),
        ({"name": "optax:lbfgs"}, "'optax:lbfgs' fails in update.* no extra arguments"),
        ({"name": "optax:lion", "options": {"b3": 1}}, "unexpected keyword argument 'b3'"),
        ({"options": {"b1": "high"}}, "'adam' fails in update"),
        ({"name": lambda rate: optax.sgd(rate)}, "unexpected keyword argument 'learning_rate'"),
        ({"name": lambda learning_rate: None}, "GradientTransformation, not a NoneType"),
        ({"name": optax.stateless(lambda updates, params: updates.sum())}, "like the parameters"),
        ({"name": optax.sgd(0.1), "weight_decay": 0.1}, "must have weight_decay=0"),
        ({"schedule": "step", "schedule_options": {"milestones": 30}}, "between 0 and 1, not 30"),
        ({"schedule": "optax:exponential_decay"}, "Cannot build the schedule .* 'decay_rate'"),
        ({"schedule": lambda count: 1 if count < 5 else 0}, "must be a traceable function"),
        ({"schedule": lambda count: jnp.ones(2)}, r"a scalar, not the shape \(2,\)"),
    ],
)
def test_faulty_optimizer_raises(values, message):
    with pytest.raises(repr_jax.UserError, match=message):
        check_optimizer(make_section(**values), 10, jnp.ones(2))


@pytest.mark.parametrize(
    ("values", "key"),
    [
        ({"name": "sgd", "beta2": 0.5}, "beta2"),
        ({"name": "optax:lion", "beta1": 0.5}, "beta1"),
        ({"name": optax.sgd(0.1), "learning_rate": 0.5}, "learning_rate"),
        ({"schedule": optax.constant_schedule(0.1), "learning_rate": 0.5}, "learning_rate"),
        ({"schedule": "cosine", "anneal": True}, "anneal"),
    ],
)
def test_unread_key_is_rejected(values, key):
    with pytest.raises(repr_jax.UserError, match=f"{key} has no effect"):
        repr_jax.get_config("table", ltm={"optimiser": values})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "section"),
    [
        ("table:pseudo-rec", "generator"),
        ("table:std", "ltm"),
        ("gym:std", "ltm"),
        ("gym:std", "stm.dqn"),
    ],
)
def test_faulty_optimizer_precedes_training(name, section, tmp_path):
    overrides = {f"{section}.optimiser.name": "optax:lbfgs"}
    if name.startswith("gym"):
        overrides |= {"stm.learner": "dqn", "tasks": "gym/CartPole-v1"}
    with pytest.raises(repr_jax.UserError, match="no extra arguments"):
        repr_jax.train(repr_jax.get_config(name, smoke=True, **overrides), tmp_path / "run")
    assert not (tmp_path / "run").exists()
