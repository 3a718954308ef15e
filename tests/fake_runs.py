"""Workdirs with synthetic results, for the tests of reports."""

import repr_jax
from repr_jax.reporting.comparison_report import write_comparison_report
from repr_jax.reporting.grouping import collect_runs
from repr_jax.reporting.methods import MethodOptions
from repr_jax.reporting.rows import make_rows
from repr_jax.utils.files import write_json
from repr_jax.workdir.claiming import write_config
from repr_jax.workdir.results import compute_classification_results
from repr_jax.workdir.status import write_status

SPECIAL_CHARACTERS = r"=<b>$\x_%&#{~^"


def write_run(
    workdir,
    retention,
    validation_retention=None,
    condition="std",
    is_finished=True,
    tasks=("a", "b"),
    classes=("xy", "xy"),
    memory_bytes=0,
    label=None,
    **overrides,
):
    """Writes a run that scores 0.9 on each of two tasks, and finally `retention` on the first.

    `label` replaces the condition's name in the results, as a user's own condition would.
    """
    config = repr_jax.get_config(f"table:{condition}", tasks=["/a.csv", "/b.csv"], **overrides)
    untrained = {"test": [0.5, 0.5], "validation": [0.5, 0.5]}
    outcomes = [{"test": [0.9, 0.5], "validation": [0.9, 0.5], "untrained": untrained}]
    if is_finished:
        validation_scores = [validation_retention or retention, 0.9]
        outcomes.append({"test": [retention, 0.9], "validation": validation_scores})
    visits = list(tasks)
    if config.ltm.joint:
        visits, outcomes = ["all tasks"], [outcomes[0] | outcomes[1]]
    results = {
        "condition": label or config.condition,
        "format": 1,
        "kind": "sequence",
        "domain": "tables",
        "memory_bytes": [memory_bytes] * len(outcomes),
        "seconds": {"stm": 0, "ltm": 1, "generator": 0.5, "total": 2},
    }
    results |= compute_classification_results(
        visits, dict(zip(tasks, classes, strict=True)), [0.5, 0.5], outcomes
    )
    write_config(workdir, config)
    if config.ltm.joint:
        write_joint_sources(workdir)
    write_status(workdir)
    write_json(workdir / ("results.json" if is_finished else "progress.json"), results)
    return workdir


def write_joint_sources(workdir):
    """Writes the data.json of two entries of `tasks` that share one visit."""
    sources = [{"name": "", "classes": [], "visits": count, "sha256": {}} for count in (1, 0)]
    write_json(workdir / "data.json", {"sources": sources})


def read_problem(directory, select_best=True):
    (problem,) = collect_runs([directory], select_best).problems
    return problem


def read_rows(directory, select_best=True, **options):
    """Returns the only problem under `directory`, and its rows."""
    problem = read_problem(directory, select_best)
    return problem, make_rows(problem, MethodOptions(**options))


def write_report(directories, output_directory=None, baseline=None, **options):
    return write_comparison_report(
        directories, output_directory, baseline, select_best=True, include_samples=True, **options
    )
