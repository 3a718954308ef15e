"""results.csv, in which no user-supplied text is a spreadsheet formula."""

import csv
import io
from collections.abc import Iterator
from typing import NamedTuple

from repr_jax.metrics.transfer import ACCURACY_METRIC_NAMES, METRIC_NAMES
from repr_jax.reporting.grouping import RunCollection
from repr_jax.reporting.runs import StoredRun, get_phase_seconds

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


class _Measurement(NamedTuple):
    """The last columns of results.csv."""

    measure: str
    after: int | None  # The visit, counted from 1.
    task: str | None
    value: float | None


def format_results_csv(collection: RunCollection) -> bytes:
    """Formats results.csv: a row per defined value of every run, selected and finished or not."""
    labelled_runs = [
        (problem.title, group.label, "finished", run)
        for problem in collection.problems
        for group in problem.groups
        for run in group.runs
    ]
    for excluded in collection.excluded_runs:
        if excluded.run:
            condition = excluded.run.config["condition"]
            labelled_runs.append(("", condition, excluded.state, excluded.run))
    output = io.StringIO()
    writer = csv.writer(output)
    writer.writerow(("problem", "condition", "run", "state", "seed", *_Measurement._fields))
    for title, label, state, run in labelled_runs:
        run_name = collection.get_run_name(run.workdir)
        for measurement in _iterate_measurements(run):
            if measurement.value is not None:
                row = (title, label, run_name, state, run.seed, *measurement)
                writer.writerow(map(_escape_formula, row))
    return output.getvalue().encode()


def _escape_formula(value: object) -> object:
    """Prefixes an apostrophe to text that a spreadsheet would evaluate as a formula."""
    is_formula = isinstance(value, str) and value.startswith(_FORMULA_PREFIXES)
    return f"'{value}" if is_formula else value


def _iterate_measurements(run: StoredRun) -> Iterator[_Measurement]:
    results = run.results
    if "scores" not in results:
        return
    for measure in ("score", "normalised_score", "validation_score", "task_il_score"):
        for visit, scores in enumerate(results.get(f"{measure}s", ()), start=1):
            for task, score in zip(results["tasks"], scores, strict=False):
                yield _Measurement(measure, visit, task, score)
    for measure in ("final_validation_score", "teacher_score", "random_score", "untrained_score"):
        for task, score in zip(results["tasks"], results.get(f"{measure}s", ()), strict=False):
            yield _Measurement(measure, None, task, score)
    for name in (*METRIC_NAMES, *ACCURACY_METRIC_NAMES):
        yield _Measurement(name, None, None, results.get(name))
    for visit, accuracy in enumerate(results.get("incremental_accuracies", ()), start=1):
        yield _Measurement("incremental_accuracy", visit, None, accuracy)
    for visit, byte_count in enumerate(results["memory_bytes"], start=1):
        yield _Measurement("memory_bytes", visit, None, byte_count)
    for phase, seconds in get_phase_seconds(results, run.config).items():
        yield _Measurement(f"{phase}_seconds", None, None, seconds)
