import numpy as np
import pytest

from repr_jax.metrics.mmd import (
    THESIS_VARIANCES,
    compute_gaussian_kernel,
    compute_mmd,
    compute_squared_mmd,
    run_mmd_test,
)


def test_mmd_matches_closed_form():
    x, y = np.array([[0.0], [1.0]]), np.array([[3.0], [3.0], [5.0]])
    within_y = (1 + 2 * np.exp(-4)) / 3
    between = (2 * np.exp(-9) + np.exp(-25) + 2 * np.exp(-4) + np.exp(-16)) / 6
    assert compute_squared_mmd(x, y, [0.5]) == pytest.approx(np.exp(-1) + within_y - 2 * between)
    assert compute_mmd(x, y, [0.5]) == pytest.approx(np.sqrt(compute_squared_mmd(x, y, [0.5])))


def test_negative_estimate_is_clipped():
    x = np.array([[0.0], [1.0]])
    assert compute_squared_mmd(x, x, [0.5]) == pytest.approx(np.exp(-1) - 1)
    assert compute_mmd(x, x, [0.5]) == 0


def test_thesis_variances():
    expected = "1e-6 1e-5 1e-4 1e-3 1e-2 1e-1 1 5 10 15 20 25 30 35 100 1e3 1e4 1e5 1e6"
    assert list(THESIS_VARIANCES) == pytest.approx(list(map(float, expected.split())))


def test_kernel_self_similarity():
    frame = np.random.default_rng(0).random((1, 84, 84, 4), np.float32)
    kernel = compute_gaussian_kernel(frame, frame, THESIS_VARIANCES)
    assert kernel.item() == pytest.approx(19, abs=1e-3)


def test_permutation_test_level_and_power():
    rng = np.random.default_rng(0)

    def run_trials(shift):
        sample_pairs = rng.normal(size=(300, 2, 25, 2))
        return [run_mmd_test(x, y[:20] + shift, 99, rng) for x, y in sample_pairs]

    null_results, shifted_results = run_trials(0), run_trials(1.5)
    assert 0.92 < np.mean([result.value <= result.bound for result in null_results]) < 0.98
    assert np.mean([result.value <= result.bound for result in shifted_results]) < 0.02
    for result in null_results + shifted_results:
        assert (result.value <= result.bound) == (result.p > 0.05)
