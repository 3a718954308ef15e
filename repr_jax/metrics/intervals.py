"""Means over seeds, with standard deviations, and confidence intervals given enough seeds."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from repr_jax.utils.types import JsonDict

type Spread = Literal["std", "interval"]
"""How the variation over seeds is reported: see `compute_seed_bounds`."""

SPREADS: tuple[Spread, ...] = ("std", "interval")
MIN_INTERVAL_SEEDS = 5
"""With fewer seeds, the coverage of any interval depends on the distribution that it assumes."""

_TRIM_FRACTIONS = {"mean": 0.0, "iqm": 0.25}
_MIN_RELATIVE_ERROR = 1e-12  # A smaller standard error is the rounding error of equal values.


def compute_confidence_interval(values: ArrayLike, trim_fraction: float = 0.0) -> np.ndarray:
    """Computes Student's 95% t interval of the mean over the first axis.

    A percentile bootstrap is too narrow for the usual numbers of seeds. For a trimmed mean, the
    standard error is Yuen's, from the winsorised values.

    Args:
        values: [N, ...] observations.
        trim_fraction: The fraction dropped from each tail. 0.25 gives the interquartile mean.

    Returns:
        [2, ...] lower and upper bounds. Both are NaN if N is below `MIN_INTERVAL_SEEDS`, and where
        an observation is not finite or the observations do not vary.
    """
    sorted_values = np.sort(np.asarray(values, float), axis=0)
    count = len(sorted_values)
    if count < MIN_INTERVAL_SEEDS:
        return np.full((2, *sorted_values.shape[1:]), np.nan)
    sorted_values = np.where(np.isfinite(sorted_values).all(axis=0), sorted_values, np.nan)
    trimmed_count = int(trim_fraction * count)
    retained = sorted_values[trimmed_count : count - trimmed_count]
    winsorised = np.clip(sorted_values, retained[0], retained[-1])
    mean, degrees_of_freedom = retained.mean(axis=0), len(retained) - 1
    error = np.sqrt(count * winsorised.var(axis=0) / (len(retained) * degrees_of_freedom))
    error = np.where(error > _MIN_RELATIVE_ERROR * np.abs(mean), error, np.nan)
    half_width = stats.t.ppf(0.975, degrees_of_freedom) * error
    return np.array([mean - half_width, mean + half_width])


def compute_standard_deviation(values: ArrayLike) -> np.ndarray:
    """Returns the sample standard deviation (ddof=1) of [N, ...] `values`, or NaN if N is 1."""
    array = np.asarray(values, float)
    return array.std(axis=0, ddof=1) if len(array) > 1 else np.full(array.shape[1:], np.nan)


def compute_seed_bounds(values: np.ndarray, spread: Spread) -> np.ndarray:
    """Computes the ends of an error bar.

    Args:
        values: [N, ...] observations, one per seed.
        spread: "std" gives the mean ± `compute_standard_deviation`. "interval" gives the confidence
            interval, or the range of `values` if N is below `MIN_INTERVAL_SEEDS`.

    Returns:
        [2, ...] lower and upper bounds.
    """
    if spread == "std":
        mean, deviation = values.mean(axis=0), compute_standard_deviation(values)
        return np.array([mean - deviation, mean + deviation])
    if len(values) < MIN_INTERVAL_SEEDS:
        return np.array([values.min(axis=0), values.max(axis=0)])
    return compute_confidence_interval(values)


def summarise_values(values: Sequence[float]) -> JsonDict:
    """Computes the mean and the interquartile mean of one metric over seeds.

    Args:
        values: [N] one value per seed.

    Returns:
        `mean`, `iqm`, `mean_interval`, `iqm_interval` and `std`. An interval is `[low, high]`, or
        None where `compute_confidence_interval` has none. `std` is None for a single seed.
    """
    deviation = float(compute_standard_deviation(values))
    summary: JsonDict = {"std": None if np.isnan(deviation) else deviation}
    for name, trim_fraction in _TRIM_FRACTIONS.items():
        summary[name] = float(stats.trim_mean(values, trim_fraction))
        interval = compute_confidence_interval(values, trim_fraction)
        summary[f"{name}_interval"] = None if np.isnan(interval).any() else interval.tolist()
    return summary
