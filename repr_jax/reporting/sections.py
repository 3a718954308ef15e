"""The sections that both a run's report and a comparison report contain."""

from pathlib import Path

from repr_jax.reporting.figures import render_png
from repr_jax.reporting.html import Page
from repr_jax.reporting.score_figures import ScoreSeries, plot_score_curves
from repr_jax.reporting.tables import make_result_sections, make_score_table
from repr_jax.utils.types import JsonDict
from repr_jax.workdir.reading import read_metrics_log


def get_sample_figure_path(workdir: Path, index: int) -> Path:
    """Returns the path of the stored figure of a visit, or of a study's section."""
    return workdir / "pictures" / f"task_{index}.png"


def add_sample_figure(page: Page, workdir: Path, index: int, alt_text: str) -> None:
    """Appends the figure at `get_sample_figure_path`, if the run stored one."""
    path = get_sample_figure_path(workdir, index)
    if path.exists():
        page.add_image(path.read_bytes(), alt_text)


def add_score_section(page: Page, workdir: Path, results: JsonDict) -> None:
    """Appends a run's score matrix, and its curves up to the last record of its log."""
    page.add_table(make_score_table([results]))
    series = ScoreSeries("LTM", [results], [read_metrics_log(workdir)])
    page.add_image(render_png(plot_score_curves([series])), "Score on each task")


def add_study_sections(
    page: Page, workdir: Path, results: JsonDict, include_samples: bool = True
) -> None:
    """Appends a study's tables, each section with its stored figure if `include_samples`."""
    for index, (title, tables) in enumerate(make_result_sections(results).items()):
        page.add_heading(title)
        if include_samples:
            add_sample_figure(page, workdir, index, title)
        for table in tables:
            page.add_table(table)
