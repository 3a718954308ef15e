"""Fisher overlap: the extent to which two tasks depend on the same parameters."""

import numpy as np
from numpy.typing import ArrayLike


def compute_fisher_overlap(fisher_a: ArrayLike, fisher_b: ArrayLike) -> float:
    """Computes the overlap of two diagonal Fisher matrices, `1 - d^2` in thesis equation 4.7.

    Args:
        fisher_a: [P] Fisher diagonal of one task.
        fisher_b: [P] Fisher diagonal of the other task.

    Returns:
        A value from 0 (disjoint supports) to 1 (proportional diagonals).
    """
    a, b = np.asarray(fisher_a, np.float64), np.asarray(fisher_b, np.float64)
    squared_distance = np.sum((np.sqrt(a / a.sum()) - np.sqrt(b / b.sum())) ** 2) / 2
    return float(1 - squared_distance)
