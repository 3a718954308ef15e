"""Placeholders for the names that a figure's fonts cannot draw, and the key to them.

Matplotlib's default font lacks Chinese, Japanese, Korean, Thai and the Indic scripts, among others.
The key is stored in the figure's PNG, and a page shows it as text, which the browser draws.
"""

import io
import json

from matplotlib import font_manager, rcParams
from matplotlib.figure import Figure
from PIL import Image

from repr_jax.reporting.formatting import Table

_METADATA_KEY = "Label key"


class LabelledFigure(Figure):
    """A figure that records the placeholders among its labels."""

    def __init__(self, width_inches: float, height_inches: float) -> None:
        super().__init__(figsize=(width_inches, height_inches), layout="constrained")
        self._names_by_placeholder: dict[str, str] = {}

    @property
    def png_metadata(self) -> dict[str, str]:
        """The text chunks that `read_label_key` reads."""
        names = self._names_by_placeholder
        return {_METADATA_KEY: json.dumps(names)} if names else {}

    def make_label(self, name: str, placeholder: str) -> str:
        """Returns `name` if the fonts have all of its glyphs, and otherwise `placeholder`.

        Args:
            name: A user's text.
            placeholder: ASCII text, such as "Task 2", that no other name in this figure has.

        Returns:
            The text to draw.
        """
        if _has_glyphs(name):
            return name
        self._names_by_placeholder[placeholder] = name
        return placeholder


def read_label_key(png: bytes) -> Table:
    """Returns a row per placeholder in a figure, or an empty list if it has none."""
    try:
        with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
            names = json.loads(image.info.get(_METADATA_KEY, "{}"))
    except OSError:  # A damaged stored figure must not stop the run that writes the report.
        return []
    return [["Label in the figure", "Name"], *map(list, names.items())] if names else []


def _has_glyphs(text: str) -> bool:
    """Searches every family in `font.family`, as Matplotlib does."""
    properties = (font_manager.FontProperties(family=[name]) for name in rcParams["font.family"])
    fonts = [font_manager.get_font(font_manager.findfont(query)) for query in properties]
    return all(
        any(font.get_char_index(ord(character)) for font in fonts)
        for character in text.replace("\n", "")
    )
