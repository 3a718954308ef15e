"""The report on several runs, as `repr_jax.report` returns it."""

import dataclasses
from pathlib import Path

from repr_jax.reporting.formatting import Table
from repr_jax.reporting.tables import format_text_table


@dataclasses.dataclass(frozen=True)
class Report:
    """A report that has been written. As a string, it is the output of `repr-jax report`.

    Attributes:
        path: report.html. The figures, LaTeX tables and results.csv are in its directory.
        tables: Each problem's metrics, and then any excluded runs, as rows of strings.
    """

    path: Path
    tables: list[Table] = dataclasses.field(repr=False)

    def __str__(self) -> str:
        return "\n\n".join([*map(format_text_table, self.tables), f"Report: {self.path}"])
