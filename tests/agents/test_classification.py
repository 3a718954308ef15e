from functools import partial

import jax
import linear_models as linear
import numpy as np
import pytest
from scipy import special

from repr_jax.agents.classification import classifier_train_step
from repr_jax.agents.train_state import TrainState
from repr_jax.data.labelled import LabelledBatch

train_step = partial(
    classifier_train_step, apply_fn=linear.apply_linear, optimizer=linear.OPTIMIZER
)


def make_arguments(seed):
    rng = np.random.default_rng(seed)
    state = TrainState.create(linear.make_params(rng), linear.OPTIMIZER)
    inputs = linear.sample_normal(rng, linear.BATCH_SIZE, linear.INPUT_SIZE)
    labels = rng.integers(linear.OUTPUT_SIZE, size=linear.BATCH_SIZE)
    return state, LabelledBatch(inputs, labels), jax.random.key(seed)


@pytest.mark.parametrize(
    ("objective", "task_weight", "l2_weight"),
    [
        ({}, 1, 0),
        ({"retention_loss": linear.l2_loss, "alpha": 0.3}, 0.3, 0.7),
        ({"retention_loss": linear.l2_loss, "alpha": 1, "retention_weight": 1}, 1, 1),
    ],
)
def test_train_step_matches_numpy(objective, task_weight, l2_weight):
    state, batch, key = make_arguments(0)
    new_state, metrics = jax.jit(partial(train_step, **objective))(state, batch, key)

    probabilities = special.softmax(linear.apply_linear(state.params, batch.inputs), axis=1)
    label_mask = np.eye(linear.OUTPUT_SIZE)[batch.targets]
    gradients = linear.backpropagate(batch.inputs, (probabilities - label_mask) / linear.BATCH_SIZE)
    expected = linear.apply_sgd(state.params, (task_weight, gradients), (l2_weight, state.params))
    cross_entropy = -np.sum(label_mask * np.log(probabilities)) / linear.BATCH_SIZE

    linear.assert_trees_close(new_state.params, expected)
    expected_loss = task_weight * cross_entropy + l2_weight * linear.l2_loss(state.params, key)
    assert metrics["loss"] == pytest.approx(expected_loss, rel=1e-5)
    assert new_state.step == 1


def test_train_step_under_vmap():
    linear.assert_vmap_matches_loop(train_step, make_arguments)
