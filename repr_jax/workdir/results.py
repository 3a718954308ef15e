"""The scores and metrics in results.json, whose keys docs/workdir.md defines."""

import math
from statistics import fmean

import numpy as np
from ml_collections import FrozenConfigDict
from numpy.typing import ArrayLike

from repr_jax.config.schema import flatten_config
from repr_jax.metrics.human_scores import RANDOM_AND_HUMAN_SCORES
from repr_jax.metrics.transfer import (
    METRIC_NAMES,
    compute_incremental_accuracies,
    compute_transfer_metrics,
    get_score_range,
    is_significantly_above,
    normalise_scores,
)
from repr_jax.utils.types import FlatConfig, JsonDict, JsonValue
from repr_jax.workdir.migrations import FORMAT_VERSION
from repr_jax.workdir.record import RunRecord


def make_results_header(kind: str, config: FrozenConfigDict, record: RunRecord) -> JsonDict:
    """Builds the keys that every results.json has.

    Args:
        kind: "sequence", or a study's "density" or "consolidation".
        config: The run's config.
        record: The run's record, which has the seconds spent in each phase.

    Returns:
        `format`, `kind`, `domain`, `condition`, `seed` and `seconds`.
    """
    seconds = attribute_memory_seconds(record.seconds, flatten_config(config))
    return {
        "format": FORMAT_VERSION,
        "kind": kind,
        "domain": config.domain,
        "condition": config.condition,
        "seed": config.seed,
        "seconds": {phase: round(duration, 1) for phase, duration in seconds.items()},
    }


def attribute_memory_seconds(seconds: dict[str, float], config: FlatConfig) -> dict[str, float]:
    """Corrects the `generator` timer, which measures the update of any kind of memory.

    Args:
        seconds: The time by timer, which may already be corrected.
        config: The run's config.

    Returns:
        `seconds` itself if the run trains a generator. Otherwise `generator` is 0, and its time is
        under `memory` if the run has one.
    """
    memory_kind = config.get("memory.kind", "pseudo")  # Every study trains generators.
    has_generator = memory_kind == "pseudo" or config.get("ltm.states") == "generated"
    if has_generator and config.get("generator.kind") != "noise":
        return seconds
    corrected = seconds | {"generator": 0.0}
    if memory_kind != "none":
        corrected.setdefault("memory", seconds.get("generator", 0.0))
    return corrected


def list_trained_tasks(results: JsonDict) -> list[str]:
    """Returns the names in `results["tasks"]` that have a completed visit."""
    completed_visits = results["visits"][: len(results["scores"])]
    if completed_visits == results["visits"]:  # The visit of joint training has its own name.
        return list(results["tasks"])
    return list(dict.fromkeys(completed_visits))


def compute_game_results(
    visits: list[str], env_ids: dict[str, str], outcomes: list[JsonDict]
) -> JsonDict:
    """Computes the results of a reinforcement-learning run from its completed visits.

    Args:
        visits: The task name of each visit, including those that are not complete.
        env_ids: The environment id of each task name, in order of first visit.
        outcomes: One record per completed visit. `ltm` and `validation` have the episode returns
            on every task; `teacher`, `random` and `untrained` have those on the visit's task; and
            `teacher_steps` is the teacher's budget, if known. `teacher_file` may name its file.

    Returns:
        The raw scores, and, once every visit is complete, the normalised scores and metrics.
    """
    # The first visit's teacher sets a task's scale. A later teacher is initialised from the LTM,
    # so normalising by its score would hide what the LTM had forgotten.
    first_outcomes = {name: outcomes[visits.index(name)] for name in visits[: len(outcomes)]}
    results: JsonDict = {
        "tasks": list(env_ids),
        "visits": visits,
        "scores": [[float(np.mean(returns)) for returns in outcome["ltm"]] for outcome in outcomes],
        "episode_returns": [outcome["ltm"] for outcome in outcomes],
    }
    for policy in ("teacher", "random", "untrained"):
        results[f"{policy}_scores"] = [
            float(np.mean(outcome[policy])) for outcome in first_outcomes.values()
        ]
    results["visit_teacher_scores"] = [float(np.mean(outcome["teacher"])) for outcome in outcomes]
    results["visit_teacher_steps"] = [outcome["teacher_steps"] for outcome in outcomes]
    results["teacher_files"] = {
        name: outcome.get("teacher_file") for name, outcome in first_outcomes.items()
    }
    results["notes"] = [
        f"The teacher of {name} is not significantly better than a random policy, so its"
        " normalised scores, and the metrics that depend on them, are undefined."
        for name, outcome in first_outcomes.items()
        if not is_significantly_above(outcome["teacher"], outcome["random"])
    ]
    if len(outcomes) == len(visits):
        score_ranges = [
            get_score_range(outcome["teacher"], outcome["random"])
            for outcome in first_outcomes.values()
        ]
        results |= _compute_game_metrics(results, score_ranges, env_ids)
        results["final_validation_scores"] = list(map(fmean, outcomes[-1]["validation"]))
    return results


def compute_classification_results(
    visits: list[str],
    task_classes: dict[str, list[str]],
    chance_accuracies: list[float],
    outcomes: list[JsonDict],
) -> JsonDict:
    """Computes the results of a classification run from its completed visits.

    Args:
        visits: The name of each visit, including those that are not complete.
        task_classes: The class names of each task, by task name.
        chance_accuracies: Each task's accuracy under random guessing.
        outcomes: One record per completed visit, with every task's `test` and `validation`
            accuracy. The first record also has both for the `untrained` network. `task_il` has
            the Task-IL test accuracies, if the visit was scored in the class scenario by a release
            that measures them.

    Returns:
        The accuracies, and, once every visit is complete, the metrics. Accuracies are their own
        normalised scores.
    """
    results: JsonDict = {
        "tasks": list(task_classes),
        "visits": visits,
        "classes": list(task_classes.values()),
        "scores": [outcome["test"] for outcome in outcomes],
        "validation_scores": [outcome["validation"] for outcome in outcomes],
        "teacher_scores": [None] * len(task_classes),
        "random_scores": chance_accuracies,
        "untrained_scores": outcomes[0]["untrained"]["test"],
        "notes": [
            f"The test data of {name} is missing, so its later scores, and the metrics that depend"
            " on them, are undefined."
            for name, score in zip(task_classes, outcomes[-1]["test"], strict=True)
            if score is None
        ],
    }
    task_il_scores = [outcome.get("task_il", [None] * len(task_classes)) for outcome in outcomes]
    if any(score is not None for scores in task_il_scores for score in scores):
        results["task_il_scores"] = task_il_scores
    if len(outcomes) == len(visits):
        results["normalised_scores"] = results["scores"]
        results |= _compute_classification_metrics(outcomes, "test")
        results["validation"] = _compute_classification_metrics(outcomes, "validation")
        results["final_validation_scores"] = outcomes[-1]["validation"]
    return add_accuracy_metrics(results)


def add_accuracy_metrics(results: JsonDict) -> JsonDict:
    """Derives the accuracy metrics from the score matrices, which earlier releases also stored.

    Args:
        results: The content of results.json or progress.json, of any kind of run.

    Returns:
        For a finished classification run, a copy with `incremental_accuracies` and the metrics in
        `ACCURACY_METRIC_NAMES`. Otherwise `results` itself.
    """
    if not {"classes", "final_mean"} <= results.keys():
        return results
    class_counts = list(map(len, results["classes"]))
    accuracies = compute_incremental_accuracies(np.array(results["scores"], float), class_counts)
    is_sequential = len(accuracies) == len(class_counts)
    task_il_scores = np.array(results.get("task_il_scores", [[None]]), float)
    metrics = {
        "incremental_accuracies": accuracies,
        "average_incremental_accuracy": accuracies.mean() if is_sequential else math.nan,
        "last_accuracy": accuracies[-1],
        "task_il_accuracy": task_il_scores[-1].mean(),
    }
    return {
        **results,
        "average_accuracy": results["final_mean"],
        **{name: _to_json(value) for name, value in metrics.items()},
    }


def _compute_game_metrics(
    results: JsonDict, score_ranges: list[tuple[float, float]], env_ids: dict[str, str]
) -> JsonDict:
    scores = normalise_scores(results["scores"], score_ranges)
    untrained_scores = normalise_scores(results["untrained_scores"], score_ranges)
    visit_tasks = [results["tasks"].index(name) for name in results["visits"]]
    human_ranges = [
        RANDOM_AND_HUMAN_SCORES.get(env_id, (math.nan, math.nan)) for env_id in env_ids.values()
    ]
    human_normalised_scores = normalise_scores(results["scores"], human_ranges)
    metrics = {
        "normalised_scores": scores,
        **compute_transfer_metrics(scores, untrained_scores, visit_tasks),
        "human_normalised_scores": human_normalised_scores,
        "human_normalised_final_mean": human_normalised_scores[-1].mean(),
    }
    return {name: _to_json(value) for name, value in metrics.items()}


def _compute_classification_metrics(outcomes: list[JsonDict], split: str) -> JsonDict:
    scores = np.array([outcome[split] for outcome in outcomes], float)
    visit_count, task_count = scores.shape
    if visit_count == task_count:
        untrained_scores = np.array(outcomes[0]["untrained"][split], float)
        metrics = compute_transfer_metrics(scores, untrained_scores, list(range(visit_count)))
    else:  # Joint training has no task order, so only `final_mean` is defined.
        metrics = dict.fromkeys(METRIC_NAMES, math.nan) | {"final_mean": scores.mean()}
    return {name: _to_json(value) for name, value in metrics.items()}


def _to_json(values: ArrayLike) -> JsonValue:
    """Converts a scalar or an array to Python values, with None for each non-finite element."""
    return np.ma.masked_invalid(values).tolist()
