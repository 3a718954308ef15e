"""Extraction of the Python examples in docs/."""

import re
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


def read_examples(page):
    """Returns the source of each Python block of `page`, in order."""
    return re.findall(r"```python\n(.*?)```", (DOCS_DIRECTORY / page).read_text(), re.DOTALL)


def write_example_files(page, directory):
    """Writes each block that starts with `# NAME.py` to `directory`, and returns the others."""
    unnamed_examples = []
    for source in read_examples(page):
        filename_match = re.match(r"# (\w+\.py)\n", source)
        if filename_match:
            (directory / filename_match[1]).write_text(source)
        else:
            unnamed_examples.append(source)
    return unnamed_examples
