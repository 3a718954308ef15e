from functools import partial

import jax
import linear_models as linear
import numpy as np
import pytest
from scipy import special

from repr_jax.agents.train_state import TrainState
from repr_jax.generators.rbm import RejectionSampler, rbm_train_step
from repr_jax.networks.rbm import Rbm

# With zero weights, every input is reconstructed as 0.5.
ZERO_RBM = Rbm(np.zeros((1, 1)), np.zeros(1), np.zeros(1))
# Its reconstruction moves an input towards 0.5, by an amount that grows with the distance.
CONTRACTING_RBM = Rbm(np.full((1, 1), 3.0), np.full(1, -1.5), np.full(1, -1.5))

fit_sampler = jax.jit(RejectionSampler.from_rows)


def sample_rows(training_row, key, count, method, max_rounds, oscillations=1):
    sampler = fit_sampler(CONTRACTING_RBM, np.array([[training_row]]))
    return jax.device_get(sampler.sample(key, count, method, max_rounds, oscillations))


def test_train_step_ascends_cd1_gradient(key):
    state = TrainState.create(ZERO_RBM, linear.OPTIMIZER)
    train_step = jax.jit(partial(rbm_train_step, optimizer=linear.OPTIMIZER))
    state, metrics = train_step(state, np.ones((5, 1)), key)

    # The row is 1, and the hidden means and the reconstruction are 0.5.
    weight, visible_bias = linear.LEARNING_RATE * np.array([1 * 0.5 - 0.5 * 0.5, 1 - 0.5])
    linear.assert_trees_close(state.params, Rbm(weight, visible_bias, 0))
    reconstruction = special.expit(weight * special.expit(weight) + visible_bias)
    assert metrics["loss"] == pytest.approx((1 - reconstruction) ** 2, rel=1e-5)


def test_tolerances_and_adm():
    sampler = fit_sampler(ZERO_RBM, np.array([[0.5], [0.9]]))  # The distances are 0 and 0.4.
    assert (sampler.mean_distance, sampler.mse) == pytest.approx((0.2, 0.08))
    inputs = np.array([[0.6], [0.75], [0.8]])
    evaluate = jax.jit(sampler.evaluate_proposals, static_argnums=(1, 2))
    assert evaluate(inputs, "euclidean", 1).accepted.tolist() == [True, False, False]
    assert evaluate(inputs, "mse", 1).accepted.tolist() == [True, True, False]
    assert evaluate(inputs, "mse", 1).rows.tolist() == [[0.5]] * 3
    assert jax.jit(sampler.compute_adm)(inputs[:1]) == pytest.approx(0.01 / 0.08)


def test_sample_returns_distinct_accepted_rows(key):
    samples = sample_rows(0.55, key, 500, "euclidean", max_rounds=1000)
    max_offset = special.expit(3 * special.expit(3 * 0.55 - 1.5) - 1.5) - 0.5
    assert 0.95 * max_offset < np.abs(samples.rows - 0.5).max() <= max_offset + 1e-6
    assert len(np.unique(samples.rows)) > 490
    assert samples.accepted_count >= 500
    assert samples.acceptance_rate == pytest.approx(0.1, abs=0.015)


def test_sample_falls_back_to_lowest_errors_after_max_rounds(key):
    samples = sample_rows(0.5, key, 500, "euclidean", max_rounds=300)
    assert (samples.proposal_count, samples.acceptance_rate) == (500 * 300, 0)
    assert np.abs(samples.rows - 0.5).max() < 0.02


def test_relaxation_converges_to_fixed_point(key):
    samples = sample_rows(0.5, key, 9, "relaxation", max_rounds=1, oscillations=50)
    np.testing.assert_allclose(samples.rows, 0.5, atol=1e-4)
