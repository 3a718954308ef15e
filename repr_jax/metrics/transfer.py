"""Continual-learning metrics. `scores[i][j]` is the score on task j after visit i.

An undefined value is NaN, and so is any mean that includes it: a mean over fewer tasks would be a
different metric.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

PRIMARY_METRIC_NAMES = ("retention", "acquisition", "final_mean")
TRANSFER_METRIC_NAMES = ("backward_transfer", "forgetting", "forward_transfer")
METRIC_NAMES = (*PRIMARY_METRIC_NAMES, *TRANSFER_METRIC_NAMES)
ACCURACY_METRIC_NAMES = (  # For classification only.
    "average_accuracy",
    "average_incremental_accuracy",
    "last_accuracy",
    "task_il_accuracy",
)
LOWER_IS_BETTER_METRIC_NAMES = ("forgetting",)
_MIN_STANDARD_ERRORS = 2


def is_significantly_above(returns: Sequence[float], baseline_returns: Sequence[float]) -> bool:
    """Returns whether the mean return exceeds the baseline's by more than two standard errors."""
    samples = (returns, baseline_returns)
    variance = sum(np.var(sample, ddof=1) / len(sample) for sample in samples if len(sample) > 1)
    difference = np.mean(returns) - np.mean(baseline_returns)
    return bool(difference > _MIN_STANDARD_ERRORS * np.sqrt(variance))


def get_score_range(
    teacher_returns: Sequence[float], random_returns: Sequence[float]
) -> tuple[float, float]:
    """Returns the raw scores that normalise to 0 and to 1.

    Args:
        teacher_returns: Episode returns of the teacher.
        random_returns: Episode returns of the uniform random policy.

    Returns:
        The random policy's mean and the teacher's mean. Both are NaN unless the teacher is
        significantly better.
    """
    if not is_significantly_above(teacher_returns, random_returns):
        return math.nan, math.nan
    return float(np.mean(random_returns)), float(np.mean(teacher_returns))


def normalise_scores(scores: ArrayLike, score_ranges: Sequence[tuple[float, float]]) -> np.ndarray:
    """Maps each task's score range linearly to [0, 1], without clipping.

    Args:
        scores: [..., T] raw scores on T tasks.
        score_ranges: For each task, the raw scores that map to 0 and to 1.

    Returns:
        [..., T] normalised scores.
    """
    low, high = np.transpose(score_ranges)
    return (np.asarray(scores) - low) / (high - low)


def compute_transfer_metrics(
    scores: np.ndarray, untrained_scores: np.ndarray, visit_tasks: list[int]
) -> dict[str, float]:
    """Computes the metrics in `METRIC_NAMES`, which docs/workdir.md defines.

    Args:
        scores: [V, T] normalised score on each of T tasks after each of V visits.
        untrained_scores: [T] normalised scores of the untrained network.
        visit_tasks: [V] index of the task trained on in each visit.

    Returns:
        Each metric by name. A metric that has no task to average over is NaN.
    """
    first_visits = {task: visit_tasks.index(task) for task in visit_tasks}
    last_visits = {task: visit for visit, task in enumerate(visit_tasks)}
    previous_tasks = [task for task in last_visits if task != visit_tasks[-1]]
    final_scores = scores[-1]
    return {
        "retention": _compute_mean(final_scores[previous_tasks]),
        "acquisition": _compute_mean(
            scores[visit, task] for task, visit in last_visits.items() if visit > 0
        ),
        "final_mean": _compute_mean(final_scores),
        "backward_transfer": _compute_mean(
            final_scores[task] - scores[last_visits[task], task] for task in previous_tasks
        ),
        "forgetting": _compute_mean(
            scores[:-1, task].max() - final_scores[task] for task in previous_tasks
        ),
        "forward_transfer": _compute_mean(
            scores[visit - 1, task] - untrained_scores[task]
            for task, visit in first_visits.items()
            if visit > 0
        ),
    }


def compute_incremental_accuracies(scores: np.ndarray, class_counts: Sequence[int]) -> np.ndarray:
    """Computes the accuracy on all classes seen so far, after each visit (Rebuffi et al., 2017).

    Each task is weighted by its class count. That is the accuracy on the union of the tasks' test
    sets if every class has equally many test items, and the mean over tasks if every task has
    equally many classes.

    Args:
        scores: [V, T] accuracy on each of T tasks after each of V visits. V is T, or 1 for joint
            training, whose visit trains on every task.
        class_counts: [T] number of classes in each task.

    Returns:
        [V] accuracies.
    """
    visit_count, task_count = scores.shape
    seen_counts = range(task_count - visit_count + 1, task_count + 1)
    return np.array(
        [
            np.average(visit_scores[:seen_count], weights=class_counts[:seen_count])
            for visit_scores, seen_count in zip(scores, seen_counts, strict=True)
        ]
    )


def _compute_mean(values: Iterable[float]) -> float:
    """Returns the mean, or NaN without a warning if `values` is empty."""
    value_list = list(values)
    return float(np.mean(value_list)) if value_list else math.nan
