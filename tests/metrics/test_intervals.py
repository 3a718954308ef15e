import numpy as np
import pytest
from scipy import stats

from repr_jax.metrics.intervals import compute_confidence_interval, summarise_values

pytestmark = pytest.mark.filterwarnings("error")


def test_interquartile_mean():
    summary = summarise_values([100, 1, 3, -20])
    assert (summary["mean"], summary["iqm"]) == (21, 2)


def test_mean_interval_is_students():
    values = [3, 1, 4, 1, 5]
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert summarise_values(values)["mean_interval"] == pytest.approx(list(expected))


@pytest.mark.parametrize("seed_count", [5, 10, 20])
@pytest.mark.parametrize("trim_fraction", [0, 0.25])
def test_interval_coverage(seed_count, trim_fraction):
    values = np.random.default_rng(0).normal(size=(seed_count, 10_000))
    low, high = compute_confidence_interval(values, trim_fraction)
    assert np.mean((low < 0) & (high > 0)) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("values", [[3], [3, 4], [1, 2, 3, 4], [0.1] * 7, [0] * 5])
def test_no_interval_from_few_or_equal_values(values):
    summary = summarise_values(values)
    assert (summary["mean_interval"], summary["iqm_interval"]) == (None, None)


def test_non_finite_columns_have_no_interval():
    values = np.tile(np.arange(5.0)[:, None], 3)
    values[0, 1:] = np.nan, np.inf
    assert np.isnan(compute_confidence_interval(values)).tolist() == [[False, True, True]] * 2
