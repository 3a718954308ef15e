"""report.html of a single run."""

from pathlib import Path

from repr_jax.reporting.figures import render_png
from repr_jax.reporting.formatting import is_classification
from repr_jax.reporting.html import Page
from repr_jax.reporting.runs import get_phase_seconds
from repr_jax.reporting.score_figures import plot_mmd, plot_teacher_curves
from repr_jax.reporting.sections import (
    add_sample_figure,
    add_score_section,
    add_study_sections,
    get_sample_figure_path,
)
from repr_jax.reporting.tables import (
    format_summary_lines,
    make_fisher_overlap_table,
    make_memorisation_tables,
    make_mmd_table,
    make_score_table,
    make_time_table,
)
from repr_jax.utils.files import write_atomically
from repr_jax.utils.formatting import format_bytes
from repr_jax.utils.types import JsonDict
from repr_jax.workdir.reading import read_config, read_metrics_log, read_optional_json


def save_sample_figure(workdir: Path, index: int, png: bytes) -> None:
    """Stores a figure for later reports, since a task's real items are discarded when it ends.

    Args:
        workdir: The run's directory.
        index: The index of the visit, or of the study's section.
        png: The figure.
    """
    write_atomically(get_sample_figure_path(workdir, index), png)


def write_run_report(workdir: Path, results: JsonDict) -> None:
    """Writes `workdir`/report.html, a self-contained page.

    Args:
        workdir: The run's directory, whose metrics log, analysis and stored figures are included.
        results: The content of results.json, or of progress.json if the run is not finished.
    """
    page = Page(f"{results['condition']}, seed {results['seed']}")
    page.add_paragraphs(*format_summary_lines(results))
    if results["kind"] != "sequence":
        add_study_sections(page, workdir, results)
    elif is_classification(results):
        _add_accuracy_sections(page, workdir, results)
        if "task_il_scores" in results:
            page.add_heading("Task-IL test accuracy")
            page.add_table(make_score_table([results], "task_il_scores"))
        _add_memory_section(page, workdir, results)
    else:
        _add_game_sections(page, workdir, results)
        _add_memory_section(page, workdir, results)
    page.add_heading("Run time")
    page.add_table(make_time_table(get_phase_seconds(results, read_config(workdir))))
    write_atomically(workdir / "report.html", page.render())


def _add_accuracy_sections(page: Page, workdir: Path, results: JsonDict) -> None:
    page.add_heading("Test accuracy")
    add_score_section(page, workdir, results)
    if any(score is not None for score in results["validation_scores"][0]):
        page.add_heading("Validation accuracy")
        page.add_table(make_score_table([results], "validation_scores"))


def _add_game_sections(page: Page, workdir: Path, results: JsonDict) -> None:
    page.add_heading("Scores")
    add_score_section(page, workdir, results)
    if figure := plot_teacher_curves(results, read_metrics_log(workdir)):
        page.add_heading("STM learning curves")
        page.add_image(render_png(figure), "STM score by agent step")
    if analysis := read_optional_json(workdir / "analysis.json", "mmd"):
        page.add_heading("Fisher overlap between tasks")
        page.add_table(make_fisher_overlap_table(analysis))
        page.add_heading("MMD to real states")
        page.add_table(make_mmd_table(analysis))
        page.add_image(render_png(plot_mmd(analysis)), "MMD to real states after each task")
        page.add_paragraphs(*analysis["notes"])


def _add_memory_section(page: Page, workdir: Path, results: JsonDict) -> None:
    page.add_heading("Memory")
    for table in make_memorisation_tables(results):
        page.add_table(table)
    for index, byte_count in enumerate(results["memory_bytes"]):
        visit = results["visits"][index]
        page.add_heading(f"After {visit}", level=3)
        page.add_paragraphs(f"Memory size for all tasks so far: {format_bytes(byte_count)}.")
        add_sample_figure(page, workdir, index, f"Samples after {visit}")
