"""The rows of a comparison: their order, their names, and which of them are ranked together."""

import dataclasses
from collections.abc import Hashable, Sequence

from repr_jax.reporting.grouping import BUDGET_KEY, SCENARIO_KEY, Problem, RunGroup, format_label
from repr_jax.reporting.methods import MethodOptions
from repr_jax.reporting.runs import find_differing_keys
from repr_jax.utils.errors import UserError


@dataclasses.dataclass(frozen=True)
class Row:
    """A selected group, as tables and figures present it.

    Attributes:
        group: The runs.
        method: The display name without the capacity. Rows with the same `method` are one line of
            the memory figure, and have the same colour in every figure.
        capacity: `memory.capacity`, if the problem has a grid over it and the group reads it.
        is_upper_bound: Whether the row is a reference that is not ranked.
    """

    group: RunGroup
    method: str
    capacity: int | str | None
    is_upper_bound: bool

    @property
    def name(self) -> str:
        """The display name in tables."""
        return self.method if self.capacity is None else f"{self.method}, buffer {self.capacity}"

    @property
    def block(self) -> Hashable:
        """Equal for rows that are comparable, and None for upper bounds."""
        return None if self.is_upper_bound else (self.group.config.get(SCENARIO_KEY), self.capacity)


def make_rows(problem: Problem, options: MethodOptions) -> list[Row]:
    """Names and orders the selected groups of `problem`.

    Returns:
        A row per group. The rows of a block are adjacent, at the position of its first row.

    Raises:
        UserError: If `options.names` gives two conditions the same name.
    """
    groups = problem.selected_groups
    has_capacity_grid = any(
        BUDGET_KEY in _find_grid_keys(groups, group.config["condition"]) for group in groups
    )
    rows = [
        Row(
            group,
            _format_method(group, groups, options),
            group.config.get(BUDGET_KEY) if has_capacity_grid else None,
            options.is_upper_bound(group.condition, group.is_joint),
        )
        for group in groups
    ]
    conditions_by_method: dict[str, str] = {}
    for row in rows:
        first_condition = conditions_by_method.setdefault(row.method, row.group.condition)
        if first_condition != row.group.condition:
            raise UserError(
                f"{first_condition} and {row.group.condition} have the same display name,"
                f" {row.method!r}. Set another with --names.{row.group.condition}=TEXT."
            )
    rows.sort(
        key=lambda row: (
            options.get_sort_key(row.group.condition, row.is_upper_bound),
            row.group.final_memory_bytes if has_capacity_grid else 0,
        )
    )
    blocks = [row.block for row in rows]
    return sorted(rows, key=lambda row: blocks.index(row.block))


def _find_grid_keys(groups: Sequence[RunGroup], condition_label: str) -> list[str]:
    configs = [group.config for group in groups if group.config["condition"] == condition_label]
    return find_differing_keys(configs)


def _format_method(group: RunGroup, groups: Sequence[RunGroup], options: MethodOptions) -> str:
    """Returns the condition's display name, and what distinguishes `group` from the other rows."""
    condition_label = group.config["condition"]
    variants = {other.config["condition"] for other in groups if other.condition == group.condition}
    name = options.get_display_name(group.condition)
    if group.condition not in options.names or len(variants) > 1:
        name += condition_label.removeprefix(group.condition)  # Such as " with ltm.joint=True".
    # A hyperparameter is omitted if it only differs between capacities, where it was selected.
    grid_keys = {
        key
        for capacity in {other.config.get(BUDGET_KEY) for other in groups}
        for key in _find_grid_keys(
            [other for other in groups if other.config.get(BUDGET_KEY) == capacity], condition_label
        )
    }
    name = format_label(name, group.config, sorted(grid_keys))
    if len({other.config.get(SCENARIO_KEY) for other in groups}) > 1:
        name += f", {group.config[SCENARIO_KEY].capitalize()}-IL"
    return name
