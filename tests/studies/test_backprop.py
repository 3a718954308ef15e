import math

import jax
import jax.numpy as jnp
import pytest

import repr_jax
from repr_jax.config.task_entries import get_shared_config
from repr_jax.studies.backprop import BackpropPhase, MultiTaskBatch, Perceptron


def test_mask_selects_task_output():
    # For any input, the output is 3/4 for the first task and 1/2 for the second.
    network = Perceptron(jnp.zeros((1, 3)), jnp.zeros((2, 1)), jnp.array([[math.log(3)], [0.0]]))
    batch = MultiTaskBatch(
        inputs=jnp.zeros((2, 3)),
        targets=jnp.array([[1.0, 0, 0], [1, 1, 0]]),
        mask=jnp.array([[1.0, 1, 0], [0, 0, 1]]),
    )
    assert network.compute_loss(batch) == pytest.approx((1 / 16 + 9 / 16) / 2 + 1 / 4)
    assert network.count_errors(batch) == 1


def test_result_has_fewest_validation_errors(key):
    # Training raises the logit from -1 to above zero, where it is a validation error.
    networks = Perceptron(jnp.zeros((1, 1, 3)), jnp.zeros((1, 1, 1)), jnp.full((1, 1, 1), -1.0))
    inputs, ones = jnp.zeros((1, 2, 1)), jnp.ones((1, 1, 1))
    training = MultiTaskBatch(inputs, targets=ones, mask=ones)
    validation = MultiTaskBatch(inputs, targets=jnp.zeros_like(ones), mask=ones)
    config = repr_jax.get_config("rbm_consolidation", ltm={"steps": 500, "validate_every": 1})
    phase = BackpropPhase(get_shared_config(config).ltm, networks, training, validation)
    state, _ = phase.run_chunk(phase.init(key), range(500), key)
    compute_logits = jax.jit(jax.vmap(Perceptron.__call__))
    best_logit = compute_logits(phase.get_result(state), inputs)
    final_logit = compute_logits(state.train_state.params, inputs)
    assert -0.3 < best_logit <= 0 < final_logit
