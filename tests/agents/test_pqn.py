from functools import partial

import jax
import linear_models as linear
import numpy as np
import pytest

from repr_jax.agents.pqn import pqn_train_step
from repr_jax.agents.train_state import TrainState
from repr_jax.data.transitions import Trajectories

STEP_COUNT, ENV_COUNT, BATCH_SIZE = 4, 2, 4
DISCOUNT, TRACE_DECAY = 0.9, 0.6

train_step = partial(
    pqn_train_step,
    apply_fn=linear.apply_linear,
    optimizer=linear.OPTIMIZER,
    discount=DISCOUNT,
    trace_decay=TRACE_DECAY,
    batch_size=BATCH_SIZE,
)


def make_arguments(seed):
    rng, shape = np.random.default_rng(seed), (STEP_COUNT, ENV_COUNT)
    terminated, truncated = np.zeros((2, *shape), bool)
    terminated[1, 0] = truncated[2, 1] = True
    trajectories = Trajectories(
        observations=linear.sample_normal(rng, *shape, linear.INPUT_SIZE),
        actions=rng.integers(linear.OUTPUT_SIZE, size=shape),
        rewards=linear.sample_normal(rng, *shape),
        terminated=terminated,
        truncated=truncated,
        q_values=linear.sample_normal(rng, *shape, linear.OUTPUT_SIZE),
        last_observations=linear.sample_normal(rng, ENV_COUNT, linear.INPUT_SIZE),
    )
    state = TrainState.create(linear.make_params(rng), linear.OPTIMIZER)
    return state, trajectories, jax.random.key(seed)


def compute_expected_targets(params, trajectories):
    next_value = linear.apply_linear(params, trajectories.last_observations).max(axis=1)
    next_target, targets = next_value, np.zeros((STEP_COUNT, ENV_COUNT))
    for step in reversed(range(STEP_COUNT)):
        value = trajectories.q_values[step].max(axis=1)
        bootstrap = next_value + TRACE_DECAY * (next_target - next_value)
        target = trajectories.rewards[step] + DISCOUNT * ~trajectories.terminated[step] * bootstrap
        targets[step] = np.where(trajectories.truncated[step], value, target)
        next_value, next_target = value, targets[step]
    return targets


@linear.parametrize_objective
def test_train_step_matches_numpy(objective, task_weight, l2_weight):
    state, trajectories, key = make_arguments(0)
    new_state, metrics = jax.jit(partial(train_step, **objective))(state, trajectories, key)

    targets = compute_expected_targets(state.params, trajectories)
    order = np.asarray(jax.random.permutation(key, targets.size))
    params, losses = state.params, []
    for indices in order.reshape(-1, BATCH_SIZE):
        batch = np.unravel_index(indices, targets.shape)
        observations = trajectories.observations[batch]
        action_mask = np.eye(linear.OUTPUT_SIZE)[trajectories.actions[batch]]
        action_mask[trajectories.truncated[batch]] = 0
        errors = action_mask * (linear.apply_linear(params, observations) - targets[batch][:, None])
        td_loss = np.sum(errors**2) / BATCH_SIZE
        losses.append(task_weight * td_loss + l2_weight * linear.l2_loss(params, key))
        gradients = linear.backpropagate(observations, 2 * errors / BATCH_SIZE)
        params = linear.apply_sgd(params, (task_weight, gradients), (l2_weight, params))

    linear.assert_trees_close(new_state.params, params)
    assert metrics["loss"] == pytest.approx(np.mean(losses), rel=1e-5)
    assert new_state.step == 2


def test_epochs_reuse_targets():
    """With one batch per epoch, the order is irrelevant."""
    state, trajectories, key = make_arguments(0)
    step_count = STEP_COUNT * ENV_COUNT
    step_fn = jax.jit(partial(train_step, batch_size=step_count, epochs=3))
    new_state, _ = step_fn(state, trajectories, key)

    targets = compute_expected_targets(state.params, trajectories).reshape(-1, 1)
    observations = trajectories.observations.reshape(step_count, -1)
    action_mask = np.eye(linear.OUTPUT_SIZE)[trajectories.actions.ravel()]
    action_mask[trajectories.truncated.ravel()] = 0
    params = state.params
    for _ in range(3):
        errors = action_mask * (linear.apply_linear(params, observations) - targets)
        gradients = linear.backpropagate(observations, 2 * errors / step_count)
        params = linear.apply_sgd(params, (1, gradients))
    linear.assert_trees_close(new_state.params, params)
    assert new_state.step == 3


def test_each_epoch_has_its_own_order():
    state, trajectories, key = make_arguments(0)
    inputs = []

    def record_inputs(params, observations):
        jax.debug.callback(inputs.append, observations[:, 0], ordered=True)
        return linear.apply_linear(params, observations)

    jax.jit(partial(train_step, apply_fn=record_inputs, epochs=3))(state, trajectories, key)
    jax.effects_barrier()
    orders = np.concatenate(inputs[1:]).reshape(3, -1)  # The first call is the bootstrap's.
    for order in orders:
        np.testing.assert_array_equal(
            np.sort(order), np.sort(trajectories.observations[..., 0], None)
        )
    assert len(np.unique(orders, axis=0)) == 3


def test_train_step_under_vmap():
    linear.assert_vmap_matches_loop(train_step, make_arguments)


def test_batch_size_must_divide_step_count():
    with pytest.raises(ValueError, match="batch_size must divide the 8 steps, got 3"):
        train_step(*make_arguments(0), batch_size=3)
