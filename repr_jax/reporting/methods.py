"""The display name and the row order of each condition, and which ones are upper bounds."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Self

from repr_jax.utils.errors import UserError, make_unknown_name_error

# In the default row order: the lower bound, regularisation, parameter isolation, stored examples,
# generated examples and the upper bounds. A condition that is not listed keeps its own name.
DISPLAY_NAMES = {
    "std": "Fine-tuning",
    "std-policy": "Fine-tuning (policy)",
    "ewc": "EWC",
    "ewc-policy": "EWC (policy)",
    "ewc-c10": "EWC (shared head)",
    "online-ewc": "Online EWC",
    "online-ewc-policy": "Online EWC (policy)",
    "online-ewc-c10": "Online EWC (shared head)",
    "si": "SI",
    "lwf": "LwF",
    "progress-compress": "Progress & Compress",
    "packnet": "PackNet",
    "agem": "A-GEM",
    "reh-limit": "Limited rehearsal",
    "reh-compressed": "Compressed rehearsal",
    "er": "ER",
    "er-ace": "ER-ACE",
    "derpp": "DER++",
    "clear": "CLEAR",
    "noise": "Noise rehearsal",
    "rbm": "RBM rehearsal",
    "rbm-layer": "RBM rehearsal (shared layer)",
    "mixture": "Mixture rehearsal",
    "dgr": "DGR",
    "bir": "BI-R",
    "pseudo-rec": "Pseudo-Recursal",
    "pr": "PR",
    "dgdmn": "DGDMN",
    "repr": "RePR",
    "repr-policy": "RePR (policy)",
    "repr-norm": "RePR (standardised)",
    "repr-norm-scratch": "RePR (standardised, new agent)",
    "repr-rev": "RePR (reversed)",
    "repr-partial": "RePR (partial)",
    "repr-partial-policy": "RePR (partial, policy)",
    "ac-repr": "AC-RePR",
    "ac-repr-partial": "AC-RePR (partial)",
    "ac-repr-partial-policy": "AC-RePR (partial, policy)",
    "grim-repr": "GRIm-RePR",
    "grim-repr-norm": "GRIm-RePR (standardised)",
    "grim-repr-norm-scratch": "GRIm-RePR (standardised, new agent)",
    "grim-repr-norm-scratch-mismatch": "GRIm-RePR (standardised, new agent, mismatched)",
    "repr-plus": "RePR+",
    "reh": "Full rehearsal",
    "reh-norm": "Full rehearsal (standardised)",
    "reh-rev": "Full rehearsal (reversed)",
    "joint": "Joint training",
}
DEFAULT_UPPER_BOUNDS = ("reh", "reh-norm", "reh-rev", "joint")  # They keep all of the data.


@dataclasses.dataclass(frozen=True)
class MethodOptions:
    """A user's overrides of the defaults in this module. Every key is a condition's name.

    Attributes:
        order: The conditions of the first rows.
        names: Display names.
        upper_bounds: The conditions that are not ranked. With None, they are
            `DEFAULT_UPPER_BOUNDS` and any condition that trains jointly.
    """

    order: Sequence[str] = ()
    names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    upper_bounds: Sequence[str] | None = None

    @classmethod
    def parse(cls, order: object, names: object, upper_bounds: object) -> Self:
        """Validates the arguments of a report. Raises a `UserError` if one has the wrong type."""
        names = {} if names is None else names
        if not isinstance(names, Mapping):
            raise UserError(f"names must map conditions to display names, not {names!r}.")
        for condition, name in names.items():
            if not (isinstance(condition, str) and isinstance(name, str) and name.strip()):
                raise UserError(f"names.{condition} must be a non-empty string, not {name!r}.")
        return cls(
            _parse_conditions("order", order) or (),
            names,
            _parse_conditions("upper_bounds", upper_bounds),
        )

    def check_conditions(self, conditions: Collection[str]) -> None:
        """Raises a `UserError` for a name that is neither built in nor in `conditions`.

        A built-in condition with no run is allowed, so that several reports can share options.
        """
        for field in dataclasses.fields(self):
            for name in getattr(self, field.name) or ():
                if name not in conditions and name not in DISPLAY_NAMES:
                    raise make_unknown_name_error(f"condition in {field.name}:", name, conditions)

    def get_display_name(self, condition: str) -> str:
        """Returns the user's name for `condition`, or else its default one."""
        return self.names.get(condition, DISPLAY_NAMES.get(condition, condition))

    def is_upper_bound(self, condition: str, is_joint: bool) -> bool:
        """Returns whether `condition` is a reference for the other rows, and so is not ranked."""
        if self.upper_bounds is None:
            return is_joint or condition in DEFAULT_UPPER_BOUNDS
        return condition in self.upper_bounds

    def get_sort_key(self, condition: str, is_upper_bound: bool) -> tuple[int, bool, int, str]:
        """Orders `self.order`, the built-in conditions, the user's own, then the upper bounds."""
        user_index = [*self.order, condition].index(condition)
        default_index = [*DISPLAY_NAMES, condition].index(condition)
        return user_index, is_upper_bound, default_index, condition


def _parse_conditions(parameter: str, value: object) -> list[str] | None:
    if value is None:
        return None
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    if isinstance(value, Sequence) and all(isinstance(name, str) for name in value):
        return list(value)
    raise UserError(f"{parameter} must be a list of condition names, not {value!r}.")
