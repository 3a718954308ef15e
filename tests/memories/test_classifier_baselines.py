"""The baselines' losses on hand-worked values, and each one's effect on a run."""

import fake_images
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from run_observers import assert_runs_equal, train_until

import repr_jax
from repr_jax.agents.hooks import ForwardPass, Update
from repr_jax.config.task_entries import get_shared_config
from repr_jax.data.labelled import LabelledBatch
from repr_jax.memories.agem import project_gradients
from repr_jax.memories.plugins import build_memory
from repr_jax.memories.protocols import Context
from repr_jax.utils.trees import count_bytes

KEY = jax.random.key(0)


def make_memory(condition, task=1, classes=(2, 2, 2), **overrides):
    """Returns the memory, its initial state, and the context of a task."""
    config = fake_images.make_config("unused.npz", condition, **overrides)
    ltm = fake_images.make_classifier(config, classes, (False,) * len(classes))
    memory = build_memory(get_shared_config(config), ltm.network.spec)
    context = Context(jnp.int32(task), ltm.with_task_index(task))
    return memory, memory.init(context, KEY), context


def make_forward(**fields):
    return ForwardPass(**dict.fromkeys(ForwardPass.__dataclass_fields__) | fields)


def compute_replay_total(condition, replay_outputs, replay_targets, **overrides):
    """Returns the loss for two new examples of classes 2 and 3, whose logits are all zero."""
    memory, state, context = make_memory(condition, **overrides)
    hooks = memory.make_hooks(state.replace(seen_count=jnp.int32(1)), context, KEY)
    forward = make_forward(
        targets=jnp.array([[2], [3]]),
        outputs=jnp.zeros((2, 6)),
        replay=LabelledBatch(None, replay_targets),
        replay_outputs=replay_outputs,
    )
    return hooks.compute_loss(jnp.log(6.0), forward, KEY)[0]


@pytest.mark.parametrize(
    ("condition", "expected"),
    # ER-ACE's softmax of the new batch leaves out the two old classes.
    [("er", (np.log(6) + np.log(2)) / 2), ("er-ace", np.log(4) + np.log(2))],
)
def test_replay_loss(condition, expected):
    logits = jnp.log(jnp.array([[5.0, 1, 1, 1, 1, 1]]))
    total = compute_replay_total(condition, logits, {"labels": jnp.array([[0]])})
    assert total == pytest.approx(expected)


def test_derpp_uses_separate_batches_for_logits_and_labels():
    logits = jnp.array([[3.0] * 6, np.log([5, 1, 1, 1, 1, 1])])
    stored = {"logits": jnp.array([[1.0] * 6, [99.0] * 6]), "labels": jnp.array([[5], [0]])}
    total = compute_replay_total("derpp", logits, stored, **{"memory.batch_size": 1})
    assert total == pytest.approx(np.log(6) + 0.1 * (3 - 1) ** 2 + 0.5 * np.log(2))


def test_derpp_pads_logits_for_added_classes_within_byte_budget():
    budget = {"memory.capacity": "1200B"}
    _, state, _ = make_memory("derpp", classes=(2, 2), **budget)
    logits = jnp.tile(jnp.array([4.0, -1, 2, 3]), (state.capacity, 1))
    memory, _, context = make_memory("derpp", task=2, **budget)
    state = state.replace(examples=state.examples | {"logits": logits})
    buffer = memory.make_hooks(state, context, KEY).buffer
    assert buffer.examples["logits"][0].tolist() == [4, -1, 2, 3, -1, -1]
    assert count_bytes(buffer) <= 1200


@pytest.mark.parametrize(("condition", "expected"), [("er", 10), ("derpp", 8)])
def test_byte_budget_includes_labels_and_logits(condition, expected):
    _, state, _ = make_memory(condition, **{"memory.capacity": "1144B"})
    # An image has 100 bytes, a label 4, the logits 24 and the counter 4.
    assert state.capacity == expected


def test_budget_below_one_example_is_refused():
    with pytest.raises(repr_jax.UserError, match="allows 50 bytes, and one example takes 104"):
        make_memory("er", **{"memory.capacity": "50B"})


@pytest.mark.parametrize(("gradients", "expected"), [([1, -3], [2, -2]), ([3, -1], [3, -1])])
def test_agem_projects_only_conflicting_gradients(gradients, expected):
    projected = project_gradients(list(jnp.float32(gradients)), list(jnp.ones(2)))
    np.testing.assert_allclose(projected, expected, rtol=1e-6)


def test_lwf_distils_old_classes_only():
    memory, state, context = make_memory("lwf", **{"ltm.weighting": "sum"})
    inputs = jnp.zeros((1, 10, 10, 1))  # The untrained network's logits are then zero.
    outputs = jnp.array([[2 * np.log(3), 0, 50, -50, 7, 7]])
    hooks = memory.make_hooks(state, context, KEY)
    total, _ = hooks.compute_loss(1.0, make_forward(inputs=inputs, outputs=outputs), KEY)
    assert total == pytest.approx(1 + (np.log(0.5 / 0.75) + np.log(0.5 / 0.25)) / 2)


def test_si_penalty_follows_path_integral():
    memory, _, context = make_memory("si", **{"memory.si.strength": 2})

    def at_params(value, **fields):
        return context.replace(ltm=context.ltm.replace(params=jnp.float32(value)), **fields)

    state = memory.init(at_params(1), KEY)
    hooks = memory.make_hooks(state, at_params(1), KEY)
    for gradient, update in ((-3, 0.5), (-1, 1.5)):
        hooks = hooks.observe_update(Update(0, None, gradient, update), KEY)
    state = memory.remember(state, at_params(3, hooks=hooks), None, None, KEY)
    penalty = memory.retention(state, at_params(3), KEY)(jnp.float32(6), KEY)
    assert penalty == pytest.approx(2 * (1.5 + 1.5) / (2**2 + 0.1) * 3**2)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return fake_images.write_npz(tmp_path_factory.mktemp("data") / "rows.npz", classes=4)


@pytest.mark.slow
@pytest.mark.parametrize("condition", ["er", "er-ace", "derpp", "agem", "bir"])
def test_replay_retains_first_task_and_resumes_bit_exact(condition, path, tmp_path):
    overrides = {"checkpoint.every_seconds": 0, "ltm.chunk_steps": 100}
    overrides["memory.bir"] = {"dense": (32,), "latents": 4}
    config = fake_images.make_config(path, condition, **overrides)
    results = repr_jax.train(config, tmp_path / "whole")
    assert results["retention"] > 0.7 and results["acquisition"] > 0.9
    assert results["memory_bytes"][0] == results["memory_bytes"][1]
    if condition in ("derpp", "bir"):  # Hooks with a buffer, and hooks with parameters.
        train_until((1, "ltm", 200), config, tmp_path / "resumed")
        repr_jax.train(config, tmp_path / "resumed")
        assert_runs_equal(tmp_path / "resumed", tmp_path / "whole")
