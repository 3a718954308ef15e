"""`repr-jax report`: a page that compares runs, with PDF figures, LaTeX, Markdown and CSV."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from repr_jax.config.resolution import get_condition_name
from repr_jax.metrics.intervals import MIN_INTERVAL_SEEDS, SPREADS, Spread
from repr_jax.metrics.transfer import PRIMARY_METRIC_NAMES, TRANSFER_METRIC_NAMES
from repr_jax.reporting.comparison_figures import (
    plot_incremental_accuracy,
    plot_memory_scores,
    plot_metrics,
    plot_task_curves,
)
from repr_jax.reporting.exports import format_results_csv
from repr_jax.reporting.figures import render_figure, render_png
from repr_jax.reporting.formatting import Table, select_accuracy_metrics
from repr_jax.reporting.group_tables import (
    make_config_table,
    make_cost_table,
    make_difference_table,
    make_excluded_run_table,
    make_final_score_table,
    make_grid_table,
    make_metric_table,
)
from repr_jax.reporting.grouping import Problem, RunCollection, collect_runs
from repr_jax.reporting.html import Page
from repr_jax.reporting.labels import read_label_key
from repr_jax.reporting.markup import escape_markdown, format_latex_table, format_markdown_table
from repr_jax.reporting.methods import MethodOptions
from repr_jax.reporting.rows import Row, make_rows
from repr_jax.reporting.sections import (
    add_sample_figure,
    add_score_section,
    add_study_sections,
    get_sample_figure_path,
)
from repr_jax.reporting.tables import make_score_table
from repr_jax.utils.errors import UserError, make_unknown_name_error
from repr_jax.utils.files import make_directory, sanitize_filename, write_atomically, write_json
from repr_jax.workdir.declarations import has_generator
from repr_jax.workdir.reading import read_optional_json

type _Sections = dict[str, dict[str, Table]]
"""Tables by filename stem, by heading."""

_MANIFEST_FILENAME = ".written"  # Lists the files of the last report, which the next one replaces.
_DEFAULT_BASELINE = "std"
_GAME_UNITS = "Metrics are computed from normalised scores: 0 is a random policy, 1 the teacher."
_CLASSIFICATION_UNITS = "Accuracies and metrics are percentages on the test data."
_DEVIATION_DESCRIPTION = "± is the sample standard deviation over the n seeds."
_RANGE_DESCRIPTION = (
    f"With 2 to {MIN_INTERVAL_SEEDS - 1} seeds, parentheses are the range of the seeds' values."
)
_INTERVAL_DESCRIPTION = (
    f"With {MIN_INTERVAL_SEEDS} or more seeds, brackets are 95% t intervals of the mean."
)
_BAND_DESCRIPTIONS = {
    "std": "Bands and bars are one standard deviation on each side.",
    "interval": "Bands and bars are the same bounds.",
}
_BOLD_DESCRIPTION = (
    "Bold is the best mean in a block of comparable rows. It implies no significance."
)
_SPREAD_HEADINGS = {"std": "Metrics with standard deviations", "interval": "Metrics with intervals"}


def write_comparison_report(
    directories: Sequence[Path],
    output_directory: Path | None,
    baseline: str | None,
    select_best: bool,
    include_samples: bool,
    *,
    spread: str = "std",
    order: Sequence[str] | str | None = None,
    names: Mapping[str, str] | None = None,
    upper_bounds: Sequence[str] | str | None = None,
) -> tuple[Path, list[Table]]:
    """Writes a report on the runs at or under `directories`, replacing any previous report.

    Args:
        directories: Workdirs, or directories that contain them.
        output_directory: The default is `report` in the only one of `directories`, or in the
            current directory if there are several.
        baseline: The condition, group label or display name that paired differences are relative
            to. The default is `std` if a problem has it, or else the problem's first row.
        select_best: Whether to show only each condition's best grid point by validation score, at
            each `memory.capacity`.
        include_samples: Whether to include the stored figures of generated items.
        spread: "std" for mean ± standard deviation, or "interval" for confidence intervals. The
            metrics are also tabulated with the other one.
        order: The conditions of the first rows, as a list or a comma-separated string.
        names: Display names by condition, such as `{"std": "Naive"}`.
        upper_bounds: The conditions that are never bold, in the same forms as `order`. The default
            is joint training and full rehearsal.

    Returns:
        The path of report.html, and the tables to print: each problem's accuracies and primary
        metrics, then any excluded runs.

    Raises:
        UserError: If a directory has no run, an argument is invalid or names an unknown condition,
            or an output file exists that no report wrote.
    """
    if spread not in SPREADS:
        raise make_unknown_name_error("spread", str(spread), SPREADS)
    options = MethodOptions.parse(order, names, upper_bounds)
    collection = collect_runs(directories, select_best)
    options.check_conditions(_list_conditions(collection))
    problem_rows = [make_rows(problem, options) for problem in collection.problems]
    all_rows = [row for rows in problem_rows for row in rows]
    if baseline and all_rows and not _find_rows(all_rows, baseline):
        raise make_unknown_name_error("baseline", baseline, {row.group.label for row in all_rows})

    page, markdown_blocks, summary_tables = Page("Report"), [], []
    files = {"results.csv": format_results_csv(collection)}
    if collection.excluded_runs:
        _add_excluded_runs(page, collection)
    for index, (problem, rows) in enumerate(zip(collection.problems, problem_rows, strict=True)):
        suffix = f"-{index + 1}" if len(collection.problems) > 1 else ""
        metric_tables = _make_metric_tables(problem, rows, spread)
        summary_tables += [metric_tables["accuracy"], metric_tables["metrics"]]
        metric_sections = _remove_empty_tables({"Metrics": metric_tables})
        detail_sections = _remove_empty_tables(_make_details(problem, rows, baseline, spread))
        _add_introduction(page, problem, rows, spread)
        _add_notes(page, problem, collection)
        files |= _add_tables(page, metric_sections, suffix)
        files |= _add_figures(page, problem, rows, spread, suffix)
        files |= _add_tables(page, detail_sections, suffix)
        markdown_blocks += _format_markdown(problem, metric_sections | detail_sections)
        if include_samples:
            _add_generated_samples(page, rows)
    for run in collection.studies:
        page.add_heading(collection.get_run_name(run.workdir))
        add_study_sections(page, run.workdir, run.results, include_samples)
    if collection.excluded_runs:
        summary_tables.append(make_excluded_run_table(collection))
    if markdown_blocks:
        files["tables.md"] = ("\n\n".join(markdown_blocks) + "\n").encode()
    files["report.html"] = page.render()

    if output_directory is None:
        output_directory = (directories[0] if len(directories) == 1 else Path()) / "report"
    _replace_report_files(output_directory, files)
    return output_directory / "report.html", list(filter(None, summary_tables))


def _list_conditions(collection: RunCollection) -> set[str]:
    """Returns the names of the conditions of every sequence, finished or not."""
    runs = [group.runs[0] for problem in collection.problems for group in problem.groups]
    runs += [excluded.run for excluded in collection.excluded_runs if excluded.run]
    return {get_condition_name(run.config["condition"]) for run in runs}


def _find_rows(rows: Sequence[Row], name: str) -> list[Row]:
    return [
        row
        for row in rows
        if name in (row.group.label, row.group.config["condition"], row.name, row.method)
    ]


def _find_baselines(rows: Sequence[Row], baseline: str | None) -> Sequence[Row]:
    if baseline:
        return _find_rows(rows, baseline)
    return _find_rows(rows, _DEFAULT_BASELINE) or rows[:1]


def _add_excluded_runs(page: Page, collection: RunCollection) -> None:
    page.add_heading("Excluded runs")
    page.add_table(make_excluded_run_table(collection))
    for excluded in collection.excluded_runs:
        if excluded.run and "scores" in excluded.run.results:
            name = collection.get_run_name(excluded.workdir)
            page.add_heading(f"Partial results of {name}", level=3)
            add_score_section(page, excluded.workdir, excluded.run.results)


def _add_introduction(page: Page, problem: Problem, rows: Sequence[Row], spread: Spread) -> None:
    page.add_heading(problem.title)
    sentences = [_CLASSIFICATION_UNITS if problem.is_classification else _GAME_UNITS]
    seed_counts = [len(row.group.runs) for row in rows]
    if any(1 < count < MIN_INTERVAL_SEEDS for count in seed_counts):
        sentences.append(_RANGE_DESCRIPTION)
    if max(seed_counts) >= MIN_INTERVAL_SEEDS:
        sentences.append(_INTERVAL_DESCRIPTION)
    if max(seed_counts) > 1:
        sentences.insert(1, _DEVIATION_DESCRIPTION)
        sentences.append(_BAND_DESCRIPTIONS[spread])
    if len(rows) > 1:
        sentences.append(_BOLD_DESCRIPTION)
        if upper_bounds := dict.fromkeys(row.method for row in rows if row.is_upper_bound):
            sentences.append(f"Upper bounds are not ranked: {'; '.join(upper_bounds)}.")
    page.add_paragraphs(" ".join(sentences))


def _add_notes(page: Page, problem: Problem, collection: RunCollection) -> None:
    runs = [run for group in problem.selected_groups for run in group.runs]
    for note in dict.fromkeys(note for run in runs for note in run.results["notes"]):
        workdirs = [run.workdir for run in runs if note in run.results["notes"]]
        run_names = ", ".join(map(collection.get_run_name, workdirs))
        page.add_paragraphs(note if len(workdirs) == len(runs) else f"In {run_names}: {note}")
    commits = sorted({run.commit[:12] for run in runs if run.commit})
    if len(commits) > 1:
        page.add_paragraphs(f"These runs started on different commits: {', '.join(commits)}.")


def _add_figures(
    page: Page, problem: Problem, rows: Sequence[Row], spread: Spread, suffix: str
) -> dict[str, bytes]:
    """Appends the problem's figures, and returns their PDFs and any label keys by filename."""
    figures = {
        ("incremental", "Incremental accuracy"): plot_incremental_accuracy(problem, rows, spread),
        ("memory", "Score against memory size"): plot_memory_scores(problem, rows, spread),
        ("curves", "Score on each task"): plot_task_curves(rows, spread),
        ("metrics", "Metrics of each seed"): plot_metrics(problem, rows, spread),
    }
    files: dict[str, bytes] = {}
    for (stem, heading), figure in figures.items():
        if figure is None:
            continue
        png = render_png(figure)
        page.add_heading(heading, level=3)
        page.add_image(png, heading)
        if key_table := read_label_key(png):
            files[f"{stem}-key{suffix}.tex"] = format_latex_table(key_table)
        files[f"{stem}{suffix}.pdf"] = render_figure(figure, "pdf")
    return files


def _list_accuracy_metrics(rows: Sequence[Row]) -> list[str]:
    return select_accuracy_metrics([results for row in rows for results in row.group.results])


def _make_metric_tables(problem: Problem, rows: Sequence[Row], spread: Spread) -> dict[str, Table]:
    metric_names = {
        "accuracy": _list_accuracy_metrics(rows),
        "metrics": PRIMARY_METRIC_NAMES,
        "transfer": TRANSFER_METRIC_NAMES,
    }
    return {
        stem: make_metric_table(problem, rows, names, spread)
        for stem, names in metric_names.items()
    }


def _make_details(
    problem: Problem, rows: Sequence[Row], baseline: str | None, spread: Spread
) -> _Sections:
    """Builds the tables that follow the figures."""
    sections: _Sections = {}
    if any(len(row.group.runs) > 1 for row in rows):
        (other_spread,) = set(SPREADS) - {spread}
        sections[_SPREAD_HEADINGS[other_spread]] = {
            f"{stem}-{other_spread}": table
            for stem, table in _make_metric_tables(problem, rows, other_spread).items()
        }
    baselines = _find_baselines(rows, baseline)
    return sections | {
        "Paired differences": {
            "accuracy-differences": make_difference_table(
                problem, rows, baselines, _list_accuracy_metrics(rows)
            ),
            "differences": make_difference_table(problem, rows, baselines, PRIMARY_METRIC_NAMES),
        },
        "Grid search on validation scores": {"grid": make_grid_table(problem, spread)},
        "Final scores": {"scores": make_final_score_table(problem, rows, spread)},
        "Memory and time": {"costs": make_cost_table(rows)},
        "Config differences": {"settings": make_config_table(rows)},
        "Score matrices": {
            sanitize_filename(f"matrix-{number}-{row.group.label}"): make_score_table(
                row.group.results, title=row.name
            )
            for number, row in enumerate(rows, start=1)
        },
    }


def _remove_empty_tables(sections: _Sections) -> _Sections:
    """Removes the tables that have no row below the header, and the sections with no table."""
    non_empty_tables = {
        heading: {stem: table for stem, table in tables.items() if len(table) > 1}
        for heading, tables in sections.items()
    }
    return {heading: tables for heading, tables in non_empty_tables.items() if tables}


def _add_tables(page: Page, sections: _Sections, suffix: str) -> dict[str, bytes]:
    """Appends the tables, and returns their LaTeX files by filename."""
    files = {}
    for heading, tables in sections.items():
        page.add_heading(heading, level=3)
        for stem, table in tables.items():
            page.add_table(table)
            files[f"{stem}{suffix}.tex"] = format_latex_table(table)
    return files


def _format_markdown(problem: Problem, sections: _Sections) -> list[str]:
    """Returns the problem's headings and tables in tables.md."""
    blocks = [f"## {escape_markdown(problem.title)}"]
    for heading, tables in sections.items():
        blocks += [f"### {heading}", *map(format_markdown_table, tables.values())]
    return blocks


def _add_generated_samples(page: Page, rows: Sequence[Row]) -> None:
    """Appends the last visit's samples from the first seed of each row that has a generator."""
    for row in rows:
        run = row.group.runs[0]
        last_visit = len(run.results["visits"]) - 1
        has_figure = get_sample_figure_path(run.workdir, last_visit).exists()
        if has_figure and has_generator(run.results, row.group.config):
            page.add_heading(f"Generated by {row.name}, seed {run.seed}", level=3)
            add_sample_figure(page, run.workdir, last_visit, "Generated items")


def _replace_report_files(directory: Path, files: dict[str, bytes]) -> None:
    """Writes `files`, overwriting and deleting only those that the previous report wrote."""
    make_directory(directory, "output directory")
    manifest_path = directory / _MANIFEST_FILENAME
    previous_filenames = read_optional_json(manifest_path, "files").get("files", [])
    for filename in files:
        if (directory / filename).exists() and filename not in previous_filenames:
            raise UserError(
                f"{directory / filename} exists and was not written by a report. Choose another"
                " --output."
            )
    write_json(manifest_path, {"files": list(files)})
    for path in directory.iterdir():
        if path.name in previous_filenames and path.name not in files:
            path.unlink()
    for filename, content in files.items():
        write_atomically(directory / filename, content)
