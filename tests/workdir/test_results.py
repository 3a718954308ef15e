import pytest

from repr_jax.workdir.results import compute_classification_results, compute_game_results


def make_outcome(scores, teacher_score):
    returns = [[score] for score in scores]
    return {
        "ltm": returns,
        "validation": returns,
        "teacher": [teacher_score] * 2,
        "random": [0, 0],
        "untrained": [0, 0],
        "teacher_steps": 1,
    }


def test_first_teacher_sets_score_range():
    outcomes = [make_outcome([10, 0], 10), make_outcome([9, 4], 4), make_outcome([1, 4], 1)]
    results = compute_game_results(list("aba"), {"a": "atari/boxing", "b": "x/y"}, outcomes)
    assert results["normalised_scores"] == [[1, 0], [0.9, 1], [0.1, 1]]
    assert results["human_normalised_scores"][2] == [pytest.approx(0.9 / 12), None]
    assert results["human_normalised_final_mean"] is None


CLASSES = {"a": list("123456"), "b": list("78"), "c": list("90")}
SCORES = [[0.9, None, 0.0], [0.7, 0.9, 0.0], [0.5, 0.6, 1.0]]


def make_classification_outcomes(scores):
    untrained = {"test": [0.1] * 3, "validation": [0.1] * 3}
    return [{"test": row, "validation": row, "untrained": untrained} for row in scores]


def test_incremental_accuracy_weights_seen_tasks_by_class_count():
    outcomes = make_classification_outcomes(SCORES)
    results = compute_classification_results(list("abc"), CLASSES, [0.1] * 3, outcomes)
    assert results["incremental_accuracies"] == pytest.approx([0.9, 0.75, 0.62])
    assert results["average_incremental_accuracy"] == pytest.approx(2.27 / 3)
    assert results["last_accuracy"] == pytest.approx(0.62)
    assert results["average_accuracy"] == results["final_mean"] == pytest.approx(0.7)
    assert results["task_il_accuracy"] is None and "task_il_scores" not in results


def test_joint_training_has_no_average_incremental_accuracy():
    outcomes = make_classification_outcomes(SCORES[-1:])
    results = compute_classification_results(["all tasks"], CLASSES, [0.1] * 3, outcomes)
    assert results["incremental_accuracies"] == pytest.approx([0.62])
    assert results["average_incremental_accuracy"] is None


def test_task_il_accuracy_needs_only_last_visit():
    outcomes = make_classification_outcomes(SCORES)
    outcomes[-1]["task_il"] = [0.8, 0.9, 1.0]
    results = compute_classification_results(list("abc"), CLASSES, [0.1] * 3, outcomes)
    assert results["task_il_scores"] == [[None] * 3, [None] * 3, [0.8, 0.9, 1.0]]
    assert results["task_il_accuracy"] == pytest.approx(0.9)
