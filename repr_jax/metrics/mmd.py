"""Maximum mean discrepancy (MMD) between two samples."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import distance

# The kernel variances of thesis section 5.4.1.
THESIS_VARIANCES = (
    *(10.0**power for power in range(-6, 1)),
    *range(5, 40, 5),
    *(10.0**power for power in range(2, 7)),
)


class MmdTestResult(NamedTuple):
    """The result of a permutation test. The field names are keys of results.json."""

    value: float  # The squared MMD.
    bound: float  # The critical value at the 5% level. The test rejects if `value > bound`.
    p: float


def compute_gaussian_kernel(x: np.ndarray, y: np.ndarray, variances: Sequence[float]) -> np.ndarray:
    """Computes the sum over `variances` of `exp(-|x - y|^2 / (2 * variance))`.

    Args:
        x: [M, ...] items, which are flattened.
        y: [N, ...] items, which are flattened.
        variances: The variance of each Gaussian kernel.

    Returns:
        [M, N] kernel matrix.
    """
    # In float32, rounding error in an item's self-distance would zero the narrowest kernel.
    x = np.asarray(x, np.float64).reshape(len(x), -1)
    y = np.asarray(y, np.float64).reshape(len(y), -1)
    squared_distances = np.sum(x**2, axis=1)[:, None] + np.sum(y**2, axis=1) - 2 * x @ y.T
    return np.exp(np.divide.outer(-np.maximum(squared_distances, 0) / 2, variances)).sum(axis=-1)


def compute_squared_mmd(x: np.ndarray, y: np.ndarray, variances: Sequence[float]) -> float:
    """Computes the unbiased estimate of the squared MMD (thesis equation 5.9).

    Args:
        x: [M, ...] first sample.
        y: [N, ...] second sample.
        variances: The variance of each Gaussian kernel.

    Returns:
        The estimate, which can be negative.
    """
    pooled = np.concatenate([x, y])
    is_x = np.arange(len(pooled)) < len(x)
    kernel = compute_gaussian_kernel(pooled, pooled, variances)
    return _compute_partition_statistics(kernel, is_x[None]).item()


def compute_mmd(x: np.ndarray, y: np.ndarray, variances: Sequence[float]) -> float:
    """Computes the square root of `compute_squared_mmd`, clipped at zero as in the thesis."""
    return float(np.sqrt(max(compute_squared_mmd(x, y, variances), 0)))


def run_mmd_test(
    x: np.ndarray, y: np.ndarray, permutation_count: int, rng: np.random.Generator
) -> MmdTestResult:
    """Runs a two-sample permutation test at the 5% level.

    The kernel is one Gaussian whose standard deviation is the median distance between rows.

    Args:
        x: [M, D] first sample.
        y: [N, D] second sample.
        permutation_count: The number of random partitions of the pooled rows.
        rng: The source of the permutations.

    Returns:
        The squared MMD, its critical value and the p-value.
    """
    pooled = np.concatenate([x, y])
    squared_distances = distance.pdist(pooled, "sqeuclidean")
    variance = np.median(squared_distances[squared_distances > 0]) if squared_distances.any() else 1
    kernel = compute_gaussian_kernel(pooled, pooled, [variance])
    is_x = np.arange(len(pooled)) < len(x)
    permutations = rng.permuted(np.tile(is_x, (permutation_count, 1)), axis=1)
    statistics = _compute_partition_statistics(kernel, np.vstack([is_x, permutations]))
    observed, null_statistics = statistics[0], statistics[1:]
    # The observed partition counts as a permutation, and is rejected if it is in the top 5%.
    critical_value = np.sort(null_statistics)[-((permutation_count + 1) // 20)]
    p_value = (1 + np.sum(null_statistics >= observed)) / (1 + permutation_count)
    return MmdTestResult(float(observed), float(critical_value), float(p_value))


def _compute_partition_statistics(kernel: np.ndarray, is_x: np.ndarray) -> np.ndarray:
    """Returns the [K] squared MMDs of K partitions `is_x` [K, N], given the `kernel` [N, N]."""
    kernel = kernel - np.diag(kernel.diagonal())
    x_mask, y_mask = is_x.astype(float), (~is_x).astype(float)
    m, n = x_mask.sum(axis=1), y_mask.sum(axis=1)
    x_sums = x_mask @ kernel
    within_x = np.sum(x_sums * x_mask, axis=1)
    within_y = np.sum((kernel.sum(axis=0) - x_sums) * y_mask, axis=1)
    between = np.sum(x_sums * y_mask, axis=1)
    return within_x / (m * (m - 1)) + within_y / (n * (n - 1)) - 2 * between / (m * n)
