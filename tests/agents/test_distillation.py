from functools import partial

import jax
import linear_models as linear
import numpy as np

from repr_jax.agents.distillation import ltm_train_step, rehearsal_loss
from repr_jax.agents.train_state import TrainState
from repr_jax.data.labelled import LabelledBatch, LabelledItems

ALPHA, POOL_SIZE, REHEARSAL_BATCH_SIZE = 0.55, 10, 5

train_step = partial(
    ltm_train_step, apply_fn=linear.apply_linear, optimizer=linear.OPTIMIZER, alpha=ALPHA
)


def train_with_rehearsal(state, batch, pool, key):
    retention_loss = partial(
        rehearsal_loss, apply_fn=linear.apply_linear, pool=pool, batch_size=REHEARSAL_BATCH_SIZE
    )
    return train_step(state, batch, key, retention_loss=retention_loss)


def make_batch(rng, count):
    inputs = linear.sample_normal(rng, count, linear.INPUT_SIZE)
    return LabelledBatch(inputs, linear.sample_normal(rng, count, linear.OUTPUT_SIZE))


def make_arguments(seed):
    rng = np.random.default_rng(seed)
    state = TrainState.create(linear.make_params(rng), linear.OPTIMIZER)
    pool = LabelledItems.from_arrays(*make_batch(rng, POOL_SIZE))
    return state, make_batch(rng, linear.BATCH_SIZE), pool, jax.random.key(seed)


def compute_loss_and_gradients(params, inputs, targets):
    errors = linear.apply_linear(params, inputs) - targets
    return np.sum(errors**2) / len(inputs), linear.backpropagate(inputs, 2 * errors / len(inputs))


def test_train_step_without_retention_ignores_alpha():
    state, batch, _, key = make_arguments(0)
    new_state, metrics = jax.jit(train_step)(state, batch, key)

    loss, gradients = compute_loss_and_gradients(state.params, *batch)
    linear.assert_trees_close(new_state.params, linear.apply_sgd(state.params, (1, gradients)))
    linear.assert_trees_close(metrics, {"loss": loss})
    assert new_state.step == 1


def test_train_step_with_rehearsal_matches_numpy():
    state, batch, pool, key = make_arguments(0)
    new_state, metrics = jax.jit(train_with_rehearsal)(state, batch, pool, key)

    indices = np.asarray(jax.random.randint(key, (REHEARSAL_BATCH_SIZE,), 0, POOL_SIZE))
    task_loss, task_gradients = compute_loss_and_gradients(state.params, *batch)
    pool = jax.device_get(pool)
    pool_loss, pool_gradients = compute_loss_and_gradients(
        state.params, pool.items.frames[indices], pool.targets[indices]
    )
    expected = linear.apply_sgd(state.params, (ALPHA, task_gradients), (1 - ALPHA, pool_gradients))
    expected_metrics = {
        "loss": ALPHA * task_loss + (1 - ALPHA) * pool_loss,
        "new_task_loss": task_loss,
        "retention_loss": pool_loss,
    }
    linear.assert_trees_close((new_state.params, metrics), (expected, expected_metrics))


def test_train_step_under_vmap():
    linear.assert_vmap_matches_loop(train_with_rehearsal, make_arguments)
