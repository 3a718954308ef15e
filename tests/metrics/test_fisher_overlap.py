import pytest

from repr_jax.metrics.fisher_overlap import compute_fisher_overlap


@pytest.mark.parametrize(
    ("fisher_a", "fisher_b", "expected"),
    [([1, 2], [50, 100], 1), ([1, 0], [0, 3], 0), ([9, 16], [32, 18], 2 * 0.6 * 0.8)],
)
def test_fisher_overlap(fisher_a, fisher_b, expected):
    assert compute_fisher_overlap(fisher_a, fisher_b) == pytest.approx(expected)
