"""A builder of self-contained HTML pages."""

import base64
from html import escape

from repr_jax.reporting.formatting import BlockStartCell, BoldCell, Table
from repr_jax.reporting.labels import read_label_key

_STYLESHEET = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60em; margin: 2em auto; padding: 0 1em }
div { overflow-x: auto; margin-bottom: 1.5em }
img { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; border-block: 2px solid }
th, td { padding: .2em .7em; text-align: right }
td { white-space: nowrap }
th:first-child { text-align: left; min-width: 8em }
thead th { vertical-align: bottom }
tbody { border-top: 1px solid }
tbody th { font-weight: normal }
tbody tr:nth-child(even) { background: #f4f4f4 }
"""


class Page:
    """An HTML page that is built from top to bottom. Every method escapes the text it is given."""

    def __init__(self, title: str) -> None:
        self._elements = [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            _render_element("title", title),
            f"<style>{_STYLESHEET}</style>",
            _render_element("h1", title),
        ]

    def add_heading(self, text: str, level: int = 2) -> None:
        """Appends a heading. Level 1 is the page's title."""
        self._elements.append(_render_element(f"h{level}", text))

    def add_paragraphs(self, *texts: str) -> None:
        """Appends one paragraph per text."""
        self._elements += [_render_element("p", text) for text in texts]

    def add_image(self, png: bytes, alt_text: str) -> None:
        """Appends a PNG image, embedded as a data URL, and the key to any placeholders in it."""
        url = "data:image/png;base64," + base64.b64encode(png).decode()
        self._elements.append(f'<img alt="{escape(alt_text)}" src="{url}">')
        if key_table := read_label_key(png):
            self.add_table(key_table)

    def add_table(self, table: Table) -> None:
        """Appends a table whose first row and first column are headers."""
        header = "".join(_render_element("th", cell) for cell in table[0])
        content = f"<thead><tr>{header}</tr></thead><tbody>"
        for label, *cells in table[1:]:
            if isinstance(label, BlockStartCell):
                content += "</tbody><tbody>"
            data_cells = "".join(_render_element("td", cell) for cell in cells)
            content += f"<tr>{_render_element('th', label)}{data_cells}</tr>"
        self._elements.append(f"<div><table>{content}</tbody></table></div>")

    def render(self) -> bytes:
        """Returns the page as UTF-8."""
        return "\n".join([*self._elements, "</html>\n"]).encode()


def _render_element(tag: str, text: str) -> str:
    content = f"<strong>{escape(text)}</strong>" if isinstance(text, BoldCell) else escape(text)
    return f"<{tag}>{content}</{tag}>"
