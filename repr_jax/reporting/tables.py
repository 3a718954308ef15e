"""Tables of results and analyses, and their rendering for a terminal."""

import io
import sys
from collections.abc import Sequence

import numpy as np

from repr_jax.metrics.transfer import PRIMARY_METRIC_NAMES, TRANSFER_METRIC_NAMES
from repr_jax.reporting.formatting import (
    Table,
    format_key,
    format_metric_name,
    format_score,
    format_seconds,
    get_common_names,
    is_classification,
    select_accuracy_metrics,
)
from repr_jax.reporting.study_tables import make_consolidation_sections, make_density_sections
from repr_jax.utils.types import JsonDict

MMD_SOURCE_LABELS = {"real": "Real", "gan": "Pseudo", "norm": "Norm"}


def format_text_table(table: Table, left_column_count: int = 1) -> str:
    """Formats a table as plain text, one line per row.

    Cells are never wrapped, truncated or parsed as markup, whatever the terminal's width.

    Args:
        table: The rows. A header is formatted like any other row.
        left_column_count: The number of left-aligned leading columns. The rest are right-aligned.

    Returns:
        The lines, without trailing whitespace or a final newline.
    """
    # Imported here, since `repr-jax --help` and `list` print no table.
    import rich.console
    import rich.table
    import rich.text

    grid = rich.table.Table(box=None, show_header=False, pad_edge=False)
    for index in range(max(map(len, table), default=0)):
        grid.add_column(justify="left" if index < left_column_count else "right", no_wrap=True)
    for row in table:
        # Rich does not count tabs in a column's width, and would truncate the cell.
        grid.add_row(*(rich.text.Text(" ".join(cell.expandtabs().splitlines())) for cell in row))
    output = io.StringIO()
    console = rich.console.Console(
        file=output, width=sys.maxsize, force_terminal=False, force_jupyter=False
    )
    console.print(grid)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def make_result_sections(results: JsonDict) -> dict[str, list[Table]]:
    """Builds the main tables of a run of any kind, by section title."""
    if results["kind"] == "density":
        return make_density_sections(results)
    if results["kind"] == "consolidation":
        return make_consolidation_sections(results)
    return {"Scores": [make_score_table([results])]}


def make_score_table(
    run_results: Sequence[JsonDict], key: str = "scores", title: str | None = None
) -> Table:
    """Builds the score matrix of one run, or the mean matrix of several seeds.

    Args:
        run_results: The results of each seed, all with the same number of completed visits.
        key: "scores", or "validation_scores" for classification.
        title: The top-left cell. The default is the unit of the scores.

    Returns:
        A column per task and a row per completed visit. Games also have rows for the teachers and
        the random policy, which are blank for the tasks that have not been visited.
    """

    def compute_mean(score_key: str) -> np.ndarray:
        return np.array([results[score_key] for results in run_results], float).mean(axis=0)

    as_percent = is_classification(run_results[0])
    tasks = get_common_names(run_results, "tasks")
    visit_labels = [f"after {visit}" for visit in get_common_names(run_results, "visits")]
    rows = list(zip(visit_labels, compute_mean(key), strict=False))
    for policy in ("teacher", "random"):
        if not as_percent and f"{policy}_scores" in run_results[0]:
            rows.append((policy, compute_mean(f"{policy}_scores")))
    table = [[title or ("Accuracy (%)" if as_percent else "Score"), *tasks]]
    for label, scores in rows:
        cells = [format_score(score, as_percent) for score in scores]
        table.append([label, *cells, *[""] * (len(tasks) - len(cells))])
    return table


def make_evaluation_table(evaluation: JsonDict) -> Table:
    """Builds a one-row score matrix from the content of eval.json."""
    return make_score_table(
        [{**evaluation, "visits": ["training"], "scores": [evaluation["scores"]]}]
    )


def format_summary_lines(results: JsonDict) -> list[str]:
    """Returns a run's defined metrics, if it is a finished sequence, followed by its notes."""
    if results["kind"] != "sequence":
        return results["notes"]
    if "retention" not in results:
        return ["The run is not finished.", *results["notes"]]
    as_percent = is_classification(results)
    unit = "%" if as_percent else ""
    accuracy_names = select_accuracy_metrics([results])
    # `average_accuracy` has the same value as `final_mean`.
    primary_names = [
        name for name in PRIMARY_METRIC_NAMES if not (as_percent and name == "final_mean")
    ]
    lines = [
        ", ".join(
            f"{format_metric_name(name, as_percent)}"
            f" {format_score(results[name], as_percent)}{unit}"
            for name in metric_names
            if results[name] is not None
        )
        for metric_names in (accuracy_names, primary_names, TRANSFER_METRIC_NAMES)
    ]
    return [*filter(None, lines), *results["notes"]]


def make_time_table(seconds: dict[str, float]) -> Table:
    """Builds a table of the seconds that a run spent in each phase."""
    return [
        ["Phase", *map(format_key, seconds)],
        ["Seconds", *map(format_seconds, seconds.values())],
    ]


def make_fisher_overlap_table(analysis: JsonDict) -> Table:
    """Builds the task-by-task matrix of Fisher overlaps from the content of analysis.json."""
    table = [["Fisher overlap", *analysis["tasks"]]]
    for task, overlaps in zip(analysis["tasks"], analysis["fisher_overlap"], strict=True):
        table.append([task, *(f"{overlap:.3f}" for overlap in overlaps)])
    return table


def make_mmd_table(analysis: JsonDict) -> Table:
    """Builds a table of the MMD after each visit, as mean ± standard deviation over trials."""
    sources = [source for source in MMD_SOURCE_LABELS if source in analysis["mmd"][0]]
    table = [["MMD to real states", *(MMD_SOURCE_LABELS[source] for source in sources)]]
    for visit, mmd in zip(analysis["visits"], analysis["mmd"], strict=True):
        cells = ["{mean:.3f} ± {deviation:.3f}".format(**mmd[source]) for source in sources]
        table.append([f"after {visit}", *cells])
    return table


def make_memorisation_tables(results: JsonDict) -> list[Table]:
    """Builds one table of nearest-neighbour distances, or none if the run has no generator."""
    has_near_copies = any("near_copies" in metrics for metrics in filter(None, results["nearness"]))
    rows = [
        [
            visit,
            f"{metrics['pseudo_distance']:.3g}",
            f"{metrics['held_out_distance']:.3g}",
            f"{metrics['pseudo_copies']:.0%}",
            f"{metrics['held_out_copies']:.0%}",
            *([str(metrics.get("near_copies", "not measured"))] if has_near_copies else []),
        ]
        for visit, metrics in zip(results["visits"], results["nearness"], strict=False)
        if metrics
    ]
    header = [
        "Distance to nearest training item",
        "Pseudo",
        "Held out",
        "Pseudo copies",
        "Held-out copies",
        *(["Near copies"] if has_near_copies else []),
    ]
    return [[header, *rows]] if rows else []


def make_analysis_tables(analysis: JsonDict) -> list[Table]:
    """Builds every table of analysis.json. Only games have the Fisher overlap and the MMD."""
    tables = []
    if "mmd" in analysis:
        tables += [make_fisher_overlap_table(analysis), make_mmd_table(analysis)]
    return tables + make_memorisation_tables(analysis)
