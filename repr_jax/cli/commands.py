"""The commands. Each calls the library and prints the result, and imports JAX only if needed.

A command's parameters are the flags that it accepts: see `repr_jax.cli.main`.
"""

import collections
import inspect
import os
import signal
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import repr_jax
from repr_jax.cli.stored_config import resolve_stored_config
from repr_jax.config.catalogue import format_catalogue
from repr_jax.config.resolution import resolve_config
from repr_jax.config.usage import check_overrides_used
from repr_jax.reporting.formatting import Table
from repr_jax.reporting.tables import (
    format_summary_lines,
    format_text_table,
    make_analysis_tables,
    make_evaluation_table,
    make_result_sections,
)
from repr_jax.utils.errors import UserError
from repr_jax.utils.paths import expand_user_path
from repr_jax.utils.signals import handle_stop_signals
from repr_jax.workdir.status import Status, find_workdirs, get_status

type DottedFlags = dict[str, str]
"""The `--PREFIX.KEY=VALUE` flags of one prefix, as values by key."""

_STDERR_DESCRIPTOR = 2


def _run_train(
    config: str, workdir: str, teachers: str, smoke: bool, trust: list[str], overrides: DottedFlags
) -> None:
    if not workdir:
        raise UserError(
            "train needs --workdir, and --config for a new run. `repr-jax list` shows the configs."
        )
    if config:
        if trust:
            raise UserError("train takes --trust only without --config, for a stored config.")
        resolved_config = resolve_config(config, overrides, smoke)
    else:
        if smoke:
            raise UserError(
                "--smoke needs --config. A stored config resumes with its stored budgets, so omit"
                " --smoke to resume a smoke run."
            )
        resolved_config = resolve_stored_config(expand_user_path(workdir), overrides, trust)
    check_overrides_used(overrides, [resolved_config])
    with handle_stop_signals(signal.SIGINT, signal.SIGTERM, on_signal=_log_stop_request):
        results = repr_jax.train(resolved_config, workdir, teachers)
    _print_sections(make_result_sections(results), format_summary_lines(results), workdir)


def _log_stop_request(signal_number: int) -> None:
    # `print` is not reentrant, and the signal may have interrupted a call to it.
    message = b"\nStopping at the next checkpoint. Ctrl-C again stops immediately.\n"
    os.write(_STDERR_DESCRIPTOR, message)


def _run_eval(workdir: str, video: bool, trust: list[str], overrides: DottedFlags) -> None:
    if not workdir:
        raise UserError("eval needs the --workdir of a finished run.")
    evaluation = repr_jax.evaluate(workdir, video, trust, **overrides)
    print(format_text_table(make_evaluation_table(evaluation)))


def _run_analyse(workdir: str, trust: list[str], overrides: DottedFlags) -> None:
    if not workdir:
        raise UserError("analyse needs the --workdir of a finished run.")
    analysis = repr_jax.analyse(workdir, trust, **overrides)
    _print_sections({"Analyses": make_analysis_tables(analysis)}, analysis["notes"], workdir)


def _run_sweep(
    config: str,
    workdir: str,
    conditions: str,
    seeds: str,
    teachers: str,
    parallel: int,
    seeds_per_process: int | None,
    smoke: bool,
    dry_run: bool,
    slurm: bool,
    overrides: DottedFlags,
    grid: DottedFlags,
    slurm_flags: DottedFlags,
) -> None:
    if not config or not workdir:
        raise UserError("sweep needs --config and --workdir. `repr-jax list` shows the configs.")
    for key in overrides.keys() & inspect.signature(repr_jax.sweep).parameters.keys():
        raise UserError(f"{key} is not a config key. `repr-jax --help` shows the flags of sweep.")
    import jax

    jax.config.update("jax_platforms", "cpu")  # Only the jobs may allocate a GPU.
    statuses = repr_jax.sweep(
        config,
        workdir,
        conditions=conditions,
        seeds=seeds,
        grid=grid,
        teachers=teachers,
        parallel=parallel,
        seeds_per_process=seeds_per_process,
        slurm=slurm_flags if slurm or slurm_flags else None,
        smoke=smoke,
        dry_run=dry_run,
        **overrides,
    )
    if dry_run:
        return
    root = expand_user_path(workdir).absolute()
    _print_statuses([(_format_label(path, root), status) for path, status in statuses.items()])
    for state, detail in statuses.values():
        if state == "failed" or (detail and state == "finished"):
            sys.exit(1)


def _run_status(directories: list[str]) -> None:
    roots = _parse_directories("status", directories)
    workdirs = dict.fromkeys(workdir for root in roots for workdir in find_workdirs(root))
    root = roots[0] if len(roots) == 1 else Path()
    _print_statuses([(_format_label(workdir, root), get_status(workdir)) for workdir in workdirs])


def _run_report(
    directories: list[str],
    output: str,
    baseline: str,
    pick: bool,
    pictures: bool,
    spread: str,
    order: list[str],
    upper_bounds: list[str] | None,
    names: DottedFlags,
) -> None:
    roots = _parse_directories("report", directories)
    report = repr_jax.report(
        roots,
        output=output,
        baseline=baseline,
        pick=pick,
        pictures=pictures,
        spread=spread,
        order=order,
        names=names,
        upper_bounds=upper_bounds,
    )
    print(report)


def _run_list() -> None:
    print(format_catalogue())


def _parse_directories(command: str, directories: list[str]) -> list[Path]:
    if not directories:
        raise UserError(f"Give the directory of a run or a sweep: repr-jax {command} DIR.")
    return [expand_user_path(directory) for directory in directories]


def _format_label(workdir: Path, root: Path) -> str:
    return str(workdir) if workdir == root else os.path.relpath(workdir, root)


def _print_statuses(labelled_statuses: list[tuple[str, Status]]) -> None:
    rows = [
        [label, state, " ".join(detail.split())] for label, (state, detail) in labelled_statuses
    ]
    state_counts = collections.Counter(status.state for _, status in labelled_statuses)
    print(format_text_table(rows, left_column_count=3), end="\n\n")
    print(", ".join(f"{count} {state}" for state, count in state_counts.items()))


def _print_sections(sections: dict[str, list[Table]], notes: Iterable[str], workdir: str) -> None:
    for title, tables in sections.items():
        print(f"\n{title}", *map(format_text_table, tables), sep="\n\n")
    print("", *notes, f"Report: {Path(workdir, 'report.html')}", sep="\n")


COMMANDS: dict[str, Callable[..., None]] = {
    "train": _run_train,
    "eval": _run_eval,
    "analyse": _run_analyse,
    "sweep": _run_sweep,
    "status": _run_status,
    "report": _run_report,
    "list": _run_list,
}
