from functools import partial

import jax
import linear_models as linear
import numpy as np
import pytest
from scipy import special

from repr_jax.agents.actor_critic import actor_critic_train_step
from repr_jax.agents.train_state import TrainState

ACTION_COUNT = linear.OUTPUT_SIZE - 1
DISCOUNT, ENTROPY_WEIGHT, POLICY_WEIGHT = 0.9, 0.2, 0.4

train_step = partial(
    actor_critic_train_step,
    apply_fn=linear.apply_linear,
    optimizer=linear.OPTIMIZER,
    discount=DISCOUNT,
    entropy_weight=ENTROPY_WEIGHT,
    policy_weight=POLICY_WEIGHT,
)


def make_arguments(seed):
    rng = np.random.default_rng(seed)
    state = TrainState.create(linear.make_params(rng), linear.OPTIMIZER)
    return state, linear.make_transitions(rng, ACTION_COUNT), jax.random.key(seed)


@linear.parametrize_objective
def test_train_step_matches_numpy(objective, task_weight, l2_weight):
    state, batch, key = make_arguments(0)
    new_state, metrics = jax.jit(partial(train_step, **objective))(state, batch, key)

    outputs = linear.apply_linear(state.params, batch.observations)
    next_values = linear.apply_linear(state.params, batch.next_observations)[:, -1]
    targets = batch.rewards + DISCOUNT * ~batch.terminated * next_values
    advantages = (batch.valid_mask * (targets - outputs[:, -1]))[:, None]
    policy = special.softmax(outputs[:, :-1], axis=1)
    entropies = special.entr(policy).sum(axis=1, keepdims=True)
    action_mask = np.eye(ACTION_COUNT)[batch.actions]
    logit_gradients = POLICY_WEIGHT * advantages * (policy - action_mask)
    logit_gradients += ENTROPY_WEIGHT * policy * (np.log(policy) + entropies)
    output_gradients = np.hstack([logit_gradients, -2 * advantages]) / linear.BATCH_SIZE
    gradients = linear.backpropagate(batch.observations, output_gradients)
    expected = linear.apply_sgd(state.params, (task_weight, gradients), (l2_weight, state.params))
    policy_terms = -advantages * np.sum(action_mask * np.log(policy), axis=1, keepdims=True)
    task_loss = np.mean(advantages**2 + POLICY_WEIGHT * policy_terms - ENTROPY_WEIGHT * entropies)

    linear.assert_trees_close(new_state.params, expected)
    expected_loss = task_weight * task_loss + l2_weight * linear.l2_loss(state.params, key)
    assert metrics["loss"] == pytest.approx(expected_loss, rel=1e-5)
    assert new_state.step == 1


def test_train_step_under_vmap():
    linear.assert_vmap_matches_loop(train_step, make_arguments)
