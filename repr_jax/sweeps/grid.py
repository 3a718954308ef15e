"""A sweep's conditions, grid and seeds, as flags or as Python values, expanded into points."""

import itertools
import math
import re
from collections.abc import Container, Iterable, Mapping
from typing import Any

from repr_jax.config import validators
from repr_jax.config.env_options import parse_option_flags
from repr_jax.config.schema import flatten_config
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import FlatConfig

_MAX_RUN_COUNT = 1_000  # Slurm's usual limit on the size of a job array.


type Conditions = str | Mapping[str, FlatConfig] | Iterable[str | Mapping[str, FlatConfig]]
"""Names, comma-separated or listed. A mapping defines conditions by their overrides."""

type Seeds = str | Iterable[int]
"""Integers, or comma-separated integers and ranges, such as "0-2,7"."""


def parse_conditions(conditions: Conditions) -> dict[str, FlatConfig | None]:
    """Returns the overrides that define each condition, or None for one that the config defines.

    Raises:
        UserError: If an element is neither a name nor a mapping from names to overrides.
    """
    parsed: dict[str, FlatConfig | None] = {}
    is_mapping = isinstance(conditions, Mapping)
    for element in [conditions] if is_mapping else _list_values("conditions", conditions):
        if isinstance(element, str):
            parsed[element] = None
        elif isinstance(element, Mapping) and all(isinstance(v, Mapping) for v in element.values()):
            parsed |= {name: flatten_config(overrides) for name, overrides in element.items()}
        else:
            raise UserError(
                "A condition must be a name, or like {'name': {'ltm.alpha': 0.1}}, not"
                f" {element!r}."
            )
    return parsed


def expand_grid(
    conditions: list[str], seeds: Seeds, grid: FlatConfig, override_keys: Container[str]
) -> list[FlatConfig]:
    """Computes the Cartesian product of the conditions, the grid's values and the seeds.

    Args:
        conditions: Names. Empty for the config's own condition.
        seeds: Empty for the config's seed.
        grid: A list or a comma-separated string of values, by config key.
        override_keys: The keys that `--config.KEY` sets, which cannot also be swept.

    Returns:
        The overrides at each point. The seed varies fastest.

    Raises:
        UserError: If a key is given twice or has no values, or there are too many points.
    """
    seed_list = _parse_seeds(seeds)
    for key, is_swept in (("condition", conditions), ("seed", seed_list)):
        if key in grid or (is_swept and key in override_keys):
            raise UserError(f"Give the {key}s once, with --{key}s.")
    axes: dict[str, list[Any]] = {"condition": conditions} if conditions else {}
    axes |= {key: _parse_axis(key, values) for key, values in grid.items()}
    if seed_list:
        axes["seed"] = seed_list

    for key, values in axes.items():
        if not values or key in override_keys:
            raise UserError(f"Sweeping {key} needs at least one value, and no --config.{key}.")
    run_count = math.prod(len(values) for values in axes.values())
    if run_count > _MAX_RUN_COUNT:
        raise UserError(
            f"The sweep has {run_count:,} runs, and may have {_MAX_RUN_COUNT:,} at most."
        )
    points = itertools.product(*axes.values())
    return [dict(zip(axes, point, strict=True)) for point in points]


def _parse_axis(key: str, values: object) -> list[Any]:
    if not isinstance(values, str):
        return _list_values(f"The grid of {key}", values)
    if key == "tasks":
        return [tasks.strip("[]()") for tasks in _split_values(values)]
    return [parse_option_flags({key: text})[key] for text in _split_values(values)]


def _list_values(label: str, values: object) -> list[Any]:
    if isinstance(values, str):
        return _split_values(values)
    if not isinstance(values, Iterable) or hasattr(values, "init"):  # An optimizer is a tuple.
        raise UserError(f"{label} must be a list, not a {type(values).__name__}.")
    # A longer iterable is truncated to bound the memory use, and still exceeds the limit.
    return list(itertools.islice(values, _MAX_RUN_COUNT + 1))


def _split_values(text: str) -> list[str]:
    """Splits at the commas outside brackets, so `(64,64),(128,)` is two values. Drops repeats."""
    values, depth = [""], 0
    for character in text:
        if character in "([{":
            depth += 1
        elif character in ")]}":
            depth -= 1
        if character == "," and depth == 0:
            values.append("")
        else:
            values[-1] += character
    return list(dict.fromkeys(value.strip() for value in values if value.strip()))


def _parse_seeds(values: Seeds) -> list[int]:
    validate_seed = validators.make_integer_validator(0)
    seeds: list[int] = []
    for seed_range in map(str, _list_values("seeds", values)):
        bounds = re.split(r"(?<=\d)-", seed_range, maxsplit=1)
        first, last = validate_seed("A seed", bounds[0]), validate_seed("A seed", bounds[-1])
        if last < first:
            raise UserError(f"The seed range {seed_range} must be ascending.")
        # A longer range is truncated to bound the memory use, and still exceeds the limit.
        seeds += range(first, min(last, first + _MAX_RUN_COUNT) + 1)
    return list(dict.fromkeys(seeds))
