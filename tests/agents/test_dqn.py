from functools import partial

import jax
import linear_models as linear
import numpy as np
import pytest

from repr_jax.agents.dqn import DqnTrainState, dqn_train_step

DISCOUNT = 0.9

train_step = partial(
    dqn_train_step,
    apply_fn=linear.apply_linear,
    optimizer=linear.OPTIMIZER,
    discount=DISCOUNT,
    target_update_period=2,
)


def make_arguments(seed):
    rng = np.random.default_rng(seed)
    state = DqnTrainState.create(linear.make_params(rng), linear.OPTIMIZER)
    state = state.replace(target_params=linear.make_params(rng), step=np.int32(seed))
    return state, linear.make_transitions(rng, linear.OUTPUT_SIZE), jax.random.key(seed)


@linear.parametrize_objective
def test_train_step_matches_numpy(objective, task_weight, l2_weight):
    state, batch, key = make_arguments(0)
    new_state, metrics = jax.jit(partial(train_step, **objective))(state, batch, key)

    next_values = linear.apply_linear(state.target_params, batch.next_observations).max(axis=1)
    targets = batch.rewards + DISCOUNT * ~batch.terminated * next_values
    action_mask = np.eye(linear.OUTPUT_SIZE)[batch.actions] * batch.valid_mask[:, None]
    q_values = linear.apply_linear(state.params, batch.observations)
    errors = action_mask * (q_values - targets[:, None])
    gradients = linear.backpropagate(batch.observations, 2 * errors / linear.BATCH_SIZE)
    expected = linear.apply_sgd(state.params, (task_weight, gradients), (l2_weight, state.params))
    td_loss = np.sum(errors**2) / linear.BATCH_SIZE

    linear.assert_trees_close(new_state.params, expected)
    expected_loss = task_weight * td_loss + l2_weight * linear.l2_loss(state.params, key)
    assert metrics["loss"] == pytest.approx(expected_loss, rel=1e-5)
    assert new_state.step == 1


def test_target_network_is_copied_every_period():
    state, batch, key = make_arguments(0)
    for step in range(1, 5):
        previous_target_params = state.target_params
        state, _ = jax.jit(train_step)(state, batch, key)
        expected = previous_target_params if step % 2 else state.params
        jax.tree.map(np.testing.assert_array_equal, state.target_params, expected)


def test_target_network_starts_equal():
    params = linear.make_params(np.random.default_rng(0))
    state = DqnTrainState.create(params, linear.OPTIMIZER)
    jax.tree.map(np.testing.assert_array_equal, state.target_params, params)


def test_train_step_under_vmap():
    # The two states are at different steps, so only one copies its target network.
    linear.assert_vmap_matches_loop(train_step, make_arguments)
