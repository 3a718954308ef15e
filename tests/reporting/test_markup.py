"""Tables in LaTeX, Markdown and HTML."""

import shutil
import subprocess

import pytest
from fake_runs import SPECIAL_CHARACTERS
from markdown_it import MarkdownIt

from repr_jax.reporting.formatting import BlockStartCell, BoldCell
from repr_jax.reporting.html import Page
from repr_jax.reporting.markup import format_latex_table, format_markdown_table

STYLED_TABLE = [["Method", "n"], ["0-1", BoldCell("-1.0 ± 0.5")], [BlockStartCell("a---b"), "2"]]


def test_latex_styles():
    assert format_latex_table(STYLED_TABLE).decode().splitlines()[4:7] == [
        r"0-1 & {\fontseries{b}\selectfont $-$1.0 $\pm$ 0.5} \\",
        r"\midrule",
        r"a-{}-{}-b & 2 \\",
    ]


def test_markdown_and_html_styles():
    lines = format_markdown_table(STYLED_TABLE).splitlines()
    assert lines[2:] == ["| 0-1 | **-1.0 ± 0.5** |", "|  |  |", "| a---b | 2 |"]
    page = Page("Title")
    page.add_table(STYLED_TABLE)
    assert "<strong>-1.0 ± 0.5</strong></td></tr></tbody><tbody>" in page.render().decode()


def test_markdown_cells_parse_as_text():
    cells = [SPECIAL_CHARACTERS, r"a|b\|c", "**a** _b_ `c` ~~d~~", "![a](b) &amp; <a@b.c>"]
    markdown = format_markdown_table([cells, ["a\nb", "", "", ""]])
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown)
    children = [child for token in tokens for child in token.children or ()]
    assert [(child.type, child.content) for child in children] == [
        ("text", cell) for cell in [*cells, "a b"]
    ]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_latex_compiles(tmp_path):
    table = [
        [SPECIAL_CHARACTERS, '"Forgetting" [wrapped] *header ↓'],
        ["[a]", BoldCell("-1.0 [-2.0, +1.0]")],
        [BlockStartCell("*b"), "x\n\ny ± 1"],
    ]
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    document = preamble + format_latex_table(table).decode() + r"\end{document}"
    (tmp_path / "table.tex").write_text(document)
    subprocess.run(["pdflatex", "-halt-on-error", "table.tex"], cwd=tmp_path, check=True)
