"""The mapping between table rows and network inputs, which data.json stores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from repr_jax.datasets.tables.columns import Column
from repr_jax.datasets.tables.table import normalise_spelling
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import JsonDict

SPARE_COLUMN = Column("", category="")


class TaskFormat(NamedTuple):
    """How one task's rows were read, and the values that they were encoded as.

    Attributes:
        decimal: The file's decimal mark, or "auto" if it is unknown.
        rare_substitutes: For each text column that had rare values, the category that encodes them.
        ranges: Each input's coarse low and high value, over this task and the earlier ones.
    """

    decimal: str
    rare_substitutes: dict[str, str]
    ranges: Sequence[Sequence[int]] = ()


class Encoding(NamedTuple):
    """The network's inputs. A task may assign spare ones to its categories, and changes no other.

    Attributes:
        columns: The D inputs.
        task_formats: One per fitted task.
        is_frozen: True for a run started in workdir format 1 or 2. Its columns were fitted to all
            its initial tasks, with no spare inputs and no `task_formats`.
    """

    columns: list[Column]
    task_formats: list[TaskFormat]
    is_frozen: bool = False

    @classmethod
    def from_layout(cls, layout: JsonDict) -> "Encoding":
        """Inverts `to_layout`. A new run's empty layout gives an encoding with no columns."""
        columns = [Column(*fields) for fields in layout.get("columns", ())]
        task_formats = [TaskFormat(*fields) for fields in layout.get("task_formats", ())]
        return cls(columns, task_formats, is_frozen=bool(columns) and not task_formats)

    def to_layout(self) -> JsonDict:
        """Returns the encoding's keys of `layout` in data.json."""
        return {"columns": self.columns, "task_formats": self.task_formats}

    @property
    def column_types(self) -> dict[str, str]:
        """Whether each table column is "numeric" or "text", in the order of the inputs."""
        return {
            column.name: "numeric" if column.category is None else "text"
            for column in self.columns
            if column.name
        }

    @property
    def last_format(self) -> TaskFormat:
        """The format of the last fitted task."""
        return self.task_formats[-1] if self.task_formats else TaskFormat("auto", {})

    @property
    def task_ranges(self) -> tuple[tuple[tuple[int, int], ...], ...]:
        """The `ranges` of every task, as `TableSpec.task_ranges`."""
        return tuple(tuple((low, high) for low, high in f.ranges) for f in self.task_formats)

    def get_categories(self, name: str) -> dict[str, int]:
        """Returns the input index of each category of the text column `name`."""
        return {
            column.category: index
            for index, column in enumerate(self.columns)
            if column.name == name and column.category is not None
        }

    def select_first_tasks(self, task_count: int) -> "Encoding":
        """Returns the encoding as it was after the first `task_count` tasks, at least one."""
        columns = [c if c.first_task < task_count else SPARE_COLUMN for c in self.columns]
        return self._replace(columns=columns, task_formats=self.task_formats[:task_count])

    def find_unknown_values(self, name: str, values: pd.Series, source: str) -> list[str]:
        """Returns the distinct `values` that are not categories of the text column `name`.

        Raises:
            UserError: If one is a category in another spelling. `source` names the table.
        """
        categories, distinct_values = self.get_categories(name), set(values.unique())
        spellings = {normalise_spelling(category): category for category in categories}
        unknown_values = sorted(distinct_values - categories.keys())
        for value in unknown_values:
            category = spellings.get(normalise_spelling(value))
            # One table may use "m" and "M" as two codes.
            if category and not (len(value) == 1 and category in distinct_values):
                raise UserError(
                    f"{name!r} has {value!r} in {source}, but the network's category is"
                    f" {category!r}. They differ only in case, whitespace or Unicode form. Use one"
                    " spelling."
                )
        return unknown_values

    def encode_rows(self, rows: pd.DataFrame) -> np.ndarray:
        """Encodes N rows of the last fitted task as `[N, 1, 1, D]` float32.

        The caller checks that each unknown text value has a substitute in `last_format`.
        """
        encoded = np.zeros((len(rows), len(self.columns)), np.float32)
        for index, column in enumerate(self.columns):
            if column.category is None:
                encoded[:, index] = column.encode_values(rows[column.name].to_numpy(float))
            elif column.name:
                is_category = rows[column.name] == column.category
                if self.last_format.rare_substitutes.get(column.name) == column.category:
                    is_category |= ~rows[column.name].isin(list(self.get_categories(column.name)))
                encoded[:, index] = 255 * is_category
        return encoded[:, None, None]

    def decode_rows(self, items: np.ndarray) -> pd.DataFrame:
        """Inverts `encode_rows`, with the argmax category of each text column."""
        encoded = items.reshape(len(items), -1)
        decoded = {}
        for index, column in enumerate(self.columns):
            if column.category is None:
                decoded[column.name] = column.decode_values(encoded[:, index])
            elif column.name and column.name not in decoded:
                categories = self.get_categories(column.name)
                indicators = encoded[:, list(categories.values())]
                decoded[column.name] = np.array(list(categories))[indicators.argmax(axis=1)]
        return pd.DataFrame(decoded)
