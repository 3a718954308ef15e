"""A linear network and plain SGD in NumPy: the reference for the tests of the train steps."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from repr_jax.data.transitions import Transitions

BATCH_SIZE, INPUT_SIZE, OUTPUT_SIZE = 6, 3, 4
LEARNING_RATE = 0.1
OPTIMIZER = optax.sgd(LEARNING_RATE)


def sample_normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def make_params(rng, input_size=INPUT_SIZE, output_size=OUTPUT_SIZE):
    kernel, bias = sample_normal(rng, input_size, output_size), sample_normal(rng, output_size)
    return {"kernel": kernel, "bias": bias}


def make_transitions(rng, action_count):
    """Returns a batch in which index 1 is terminated and index 2 is masked."""
    return Transitions(
        observations=sample_normal(rng, BATCH_SIZE, INPUT_SIZE),
        actions=rng.integers(action_count, size=BATCH_SIZE),
        rewards=sample_normal(rng, BATCH_SIZE),
        terminated=np.arange(BATCH_SIZE) == 1,
        next_observations=sample_normal(rng, BATCH_SIZE, INPUT_SIZE),
        valid_mask=np.arange(BATCH_SIZE) != 2,
    )


def apply_linear(params, inputs):
    return inputs @ params["kernel"] + params["bias"]


def backpropagate(inputs, output_gradients):
    """Returns the gradients of `apply_linear`'s parameters, given those of its outputs."""
    return {"kernel": inputs.T @ output_gradients, "bias": output_gradients.sum(axis=0)}


def apply_sgd(params, *weighted_gradients):
    """Returns `params` after one SGD step on the sum of the (weight, gradients) pairs."""
    return {
        name: value
        - LEARNING_RATE * sum(weight * tree[name] for weight, tree in weighted_gradients)
        for name, value in params.items()
    }


def l2_loss(params, key):
    """A retention loss whose gradient is `params`."""
    return sum((value**2).sum() for value in params.values()) / 2


# A train step's keyword arguments, and the weights that they give to its loss and to `l2_loss`.
parametrize_objective = pytest.mark.parametrize(
    ("objective", "task_weight", "l2_weight"),
    [
        pytest.param({"alpha": 0.3}, 1, 0, id="no_retention"),
        pytest.param({"retention_loss": l2_loss, "alpha": 0.3}, 0.3, 0.7, id="retention"),
    ],
)


def assert_trees_close(actual, expected):
    jax.tree.map(
        lambda x, y: np.testing.assert_allclose(x, y, rtol=1e-4, atol=1e-5), actual, expected
    )


def assert_vmap_matches_loop(step_fn, make_arguments):
    """Compares `step_fn` on the stacked `make_arguments(seed)` of two seeds with separate calls."""
    arguments = [make_arguments(seed) for seed in range(2)]
    actual = jax.jit(jax.vmap(step_fn))(*jax.tree.map(_stack_leaves, *arguments))
    expected = [jax.jit(step_fn)(*seed_arguments) for seed_arguments in arguments]
    assert_trees_close(actual, jax.tree.map(_stack_leaves, *expected))


def _stack_leaves(*leaves):
    is_key = jnp.issubdtype(leaves[0].dtype, jax.dtypes.prng_key)
    return jnp.stack(leaves) if is_key else np.stack(leaves)
