import numpy as np
import pytest

from repr_jax.metrics.transfer import compute_transfer_metrics, get_score_range, normalise_scores


def compute_metrics(scores, untrained_scores, visit_tasks):
    return compute_transfer_metrics(np.array(scores), np.array(untrained_scores), visit_tasks)


def test_normalise_scores():
    score_ranges = [get_score_range(teacher_returns=[19, 21], random_returns=[-21, -19]), (0, 10)]
    np.testing.assert_allclose(
        normalise_scores([[-6, 1], [20, 12]], score_ranges), [[0.35, 0.1], [1, 1.2]]
    )


@pytest.mark.parametrize("teacher_returns", [[0, 2], [-5, -5], [0, 8]])
def test_insignificant_teacher_gives_nan(teacher_returns):
    score_range = get_score_range(teacher_returns, random_returns=[0, 2])
    assert np.isnan(normalise_scores([5], [score_range]))


def test_transfer_metrics():
    scores = [[0.8, 0.3, 0.1], [1.0, 0.9, 0.0], [0.2, 0.6, 0.7]]
    assert compute_metrics(scores, [0.5, 0.1, 0.1], [0, 1, 2]) == pytest.approx(
        {
            "retention": (0.2 + 0.6) / 2,
            "acquisition": (0.9 + 0.7) / 2,
            "final_mean": (0.2 + 0.6 + 0.7) / 3,
            "backward_transfer": (0.2 - 0.8 + 0.6 - 0.9) / 2,
            "forgetting": (1.0 - 0.2 + 0.9 - 0.6) / 2,
            "forward_transfer": (0.3 - 0.1 + 0.0 - 0.1) / 2,
        }
    )


def test_revisited_task():
    # Acquisition uses a task's last visit, and forward transfer its first.
    scores = [[0.3, 0.1], [0.2, 0.9], [1.0, 0.5]]
    assert compute_metrics(scores, [0, 0], [0, 1, 0]) == pytest.approx(
        {
            "retention": 0.5,
            "acquisition": (0.9 + 1.0) / 2,
            "final_mean": 0.75,
            "backward_transfer": -0.4,
            "forgetting": 0.4,
            "forward_transfer": 0.1,
        }
    )


@pytest.mark.parametrize("seed", range(20))
def test_invariance_to_scale_and_task_permutation(seed):
    rng = np.random.default_rng(seed)
    task_count = int(rng.integers(2, 6))
    visit_tasks = [*range(task_count), *rng.integers(task_count, size=seed % 3).tolist()]
    scores = rng.normal(size=(len(visit_tasks) + 1, task_count))
    expected = compute_metrics(scores[1:], scores[0], visit_tasks)
    assert expected["forgetting"] >= -expected["backward_transfer"] - 1e-12

    offsets = rng.normal(size=task_count)
    scales = rng.uniform(1, 99, task_count)
    permutation = rng.permutation(task_count)
    score_ranges = [
        get_score_range([offset + scale] * 2, [offset] * 2)
        for offset, scale in zip(offsets, scales, strict=True)
    ]
    permuted_scores = normalise_scores(offsets + scales * scores, score_ranges)[:, permutation]
    permuted_tasks = np.argsort(permutation)[visit_tasks].tolist()
    actual = compute_metrics(permuted_scores[1:], permuted_scores[0], permuted_tasks)
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(10))
def test_perfect_retention(seed):
    task_count = 2 + seed
    task_scores = np.random.default_rng(seed).uniform(size=task_count)
    scores = np.tri(task_count) * task_scores
    metrics = compute_metrics(scores, np.zeros(task_count), list(range(task_count)))
    assert metrics["forgetting"] == metrics["backward_transfer"] == metrics["forward_transfer"] == 0
    assert metrics["retention"] == pytest.approx(task_scores[:-1].mean())
    assert metrics["acquisition"] == pytest.approx(task_scores[1:].mean())


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([[np.nan, 0.0], [np.nan, 0.5]], {"acquisition": 0.5, "forward_transfer": 0}),
        ([[1.0]], {"final_mean": 1}),
    ],
)
def test_undefined_metrics_are_nan(scores, expected):
    metrics = compute_metrics(scores, [0] * len(scores), list(range(len(scores))))
    assert {name: value for name, value in metrics.items() if not np.isnan(value)} == expected
