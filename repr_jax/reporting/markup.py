"""Tables as LaTeX and as Markdown. User-supplied text is escaped in both."""

import re
import textwrap

from repr_jax.reporting.formatting import BlockStartCell, BoldCell, Table

_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # "[" and "*" are special after a row terminator, and "`" forms a ligature after "!" or "?".
        **{character: f"{{{character}}}" for character in "[*`"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        '"': r"\texttt{\char34}",  # The default font encoding has a closing quote in its slot.
        "±": r"$\pm$",
        "↓": r"$\downarrow$",
        "\n": " ",
        "\r": " ",
    }
)
# Inline syntax, HTML, entities, table cells and math; and the triggers of GitHub's autolinks.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>&|~$#@:]|(?<=www)\.", re.IGNORECASE)
_ESTIMATE = re.compile(r"([-+\d.,\[\]() ±]|to)+")
_MINUS_SIGN = re.compile(r"(?<![\d-])-(?=\d)")
_MIN_HEADER_WIDTH = 12


def format_latex_table(table: Table) -> bytes:
    """Formats a table as a LaTeX `tabular` that uses the booktabs package."""
    alignments = "l" + "r" * (len(table[0]) - 1)
    header = map(_format_latex_header, zip(*table, strict=True), alignments)
    lines = [rf"\begin{{tabular}}{{{alignments}}}", r"\toprule", " & ".join(header) + r" \\"]
    lines.append(r"\midrule")
    for row in table[1:]:
        if isinstance(row[0], BlockStartCell):
            lines.append(r"\midrule")
        lines.append(" & ".join(map(_format_latex_cell, row)) + r" \\")
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""]).encode()


def format_markdown_table(table: Table) -> str:
    """Formats a table in GitHub Flavored Markdown. An empty row separates blocks of rows."""
    column_count = len(table[0])
    rows = [list(map(_format_markdown_cell, table[0])), [":--", *["--:"] * (column_count - 1)]]
    for row in table[1:]:
        if isinstance(row[0], BlockStartCell):
            rows.append([""] * column_count)
        rows.append(list(map(_format_markdown_cell, row)))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def escape_markdown(text: str) -> str:
    """Returns `text` as one line that a heading or a table cell renders literally."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.splitlines()))


def _format_markdown_cell(cell: str) -> str:
    text = escape_markdown(cell)
    return f"**{text}**" if isinstance(cell, BoldCell) else text


def _format_latex_header(column: tuple[str, ...], alignment: str) -> str:
    """Wraps a column's header to the width of its cells, so that the table fits a page."""
    header, *cells = column
    width = max([_MIN_HEADER_WIDTH, *map(len, cells)])
    lines = textwrap.wrap(header, width, break_long_words=False, break_on_hyphens=False)
    if len(lines) < 2:
        return _format_latex_cell(header)
    content = r"\\".join(map(_format_latex_cell, lines))
    return rf"\begin{{tabular}}[b]{{@{{}}{alignment}@{{}}}}{content}\end{{tabular}}"


def _format_latex_cell(cell: str) -> str:
    text = cell.translate(_LATEX_ESCAPES)
    if _ESTIMATE.fullmatch(cell):
        text = _MINUS_SIGN.sub("$-$", text)
    text = re.sub("-(?=-)", "-{}", text)  # Consecutive hyphens would form a dash.
    # Unlike \textbf, series b has the regular width, so the digits of a column stay aligned.
    return rf"{{\fontseries{{b}}\selectfont {text}}}" if isinstance(cell, BoldCell) else text
