from functools import partial

import jax
import numpy as np
from scipy import stats

from repr_jax.generators.mixture import (
    MixtureParams,
    MixtureStatistics,
    MixtureTrainState,
    mixture_train_step,
)

ROWS = np.random.default_rng(0).normal(size=(20, 2))


def test_log_joint_matches_scipy():
    mean, covariance = np.array([1.0, -1.0]), np.array([[2.0, 0.6], [0.6, 0.5]])
    params = MixtureParams(np.array([0.25]), mean[None], np.linalg.cholesky(covariance)[None])
    expected = np.log(0.25 * stats.multivariate_normal.pdf(ROWS, mean, covariance))
    actual = jax.jit(MixtureParams.compute_log_joint)(params, ROWS)
    np.testing.assert_allclose(actual, [expected], rtol=1e-5)


def test_interpolated_statistics_equal_pooled_statistics():
    rows = ROWS + np.arange(20)[:, None]
    first, second = (
        jax.jit(MixtureStatistics.from_rows)(half, 1, np.ones((1, 10)))
        for half in np.split(rows, 2)
    )
    pooled = jax.jit(MixtureStatistics.interpolate)(first, second, 0.5)
    np.testing.assert_allclose(pooled.covariances, [np.cov(rows.T, bias=True)], rtol=1e-5)


def test_train_step_fits_one_component_to_small_population(key):
    # A population of 20 supports one component of at least 10 items.
    train_step = jax.jit(
        partial(mixture_train_step, population_sizes=np.full(20, 20.0), min_item_count=10)
    )
    state = jax.jit(MixtureTrainState.create, static_argnums=(0, 1))(3, 2)
    state, metrics = jax.device_get(train_step(state, ROWS, key))
    assert (state.step, metrics["components"]) == (1, 1)
    np.testing.assert_allclose(state.params.proportions, [1, 0, 0])
    np.testing.assert_allclose(state.params.means[0], ROWS.mean(axis=0), rtol=1e-5)
    covariance = np.cov(ROWS.T, bias=True)
    np.testing.assert_allclose(state.statistics.covariances[0], covariance, rtol=1e-5)

    factor, mean = state.params.cholesky_factors[0], state.params.means[0]
    state, metrics = jax.device_get(train_step(state, ROWS + 1, key))
    log_likelihoods = stats.multivariate_normal.logpdf(ROWS + 1, mean, factor @ factor.T)
    np.testing.assert_allclose(metrics["loss"], -log_likelihoods.mean(), rtol=1e-5)
    np.testing.assert_allclose(state.params.means[0], mean + 2**-0.6, rtol=1e-5)
