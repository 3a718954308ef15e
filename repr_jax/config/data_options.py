"""Validation of the keys that divide, normalise and augment a classifier's data."""

from typing import Any

from repr_jax.config import validators
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import FlatConfig


def validate_class_counts(key: str, value: Any) -> int | str | tuple[int, ...]:
    """Validates `all`, a class count, or a sequence of counts. A sequence of one is its count."""
    if isinstance(value, str) and value == "all":
        return value
    try:
        counts = _validate_sequence(key, value, validators.make_integer_validator(1))
    except UserError:
        counts = ()
    if not counts:
        raise UserError(
            f"{key} must be a positive integer, a sequence such as (50, 10), or 'all', not"
            f" {value!r}."
        )
    return counts if len(counts) > 1 else counts[0]


def validate_channel_means(key: str, value: Any) -> tuple[float, ...]:
    """Validates one mean per channel, for pixels from 0 to 1."""
    return _validate_sequence(key, value, validators.make_float_validator(0, 1))


def validate_channel_stds(key: str, value: Any) -> tuple[float, ...]:
    """Validates one standard deviation per channel, for pixels from 0 to 1."""
    return _validate_sequence(key, value, validators.make_float_validator(0, exclude_minimum=True))


def check_data_options(config: FlatConfig) -> None:
    """Raises `UserError` if a `data` key of one task's `config` conflicts with another key."""
    if not config["data.validation_share"] and config["ltm.patience"] != "never":
        raise UserError(
            "data.validation_share=0 leaves no validation items for early stopping. Set"
            f" ltm.patience=never, not {config['ltm.patience']}."
        )
    if config["ltm.epochs"] and config["ltm.fill_batch"]:
        raise UserError(
            "ltm.epochs needs ltm.fill_batch=false, so that an epoch has the same number of updates"
            " with and without rehearsal."
        )
    if config["domain"] == "images":
        _check_normalisation(config)
        _check_permutations(config)


def _validate_sequence(key: str, value: Any, validate_element: validators.Validator) -> tuple:
    """Validates each element of a sequence or a NumPy array. A scalar is a sequence of one."""
    parsed = validators.validate_option(key, value.tolist() if hasattr(value, "tolist") else value)
    elements = parsed if isinstance(parsed, tuple) else (parsed,)
    return tuple(validate_element(key, element) for element in elements)


def _check_normalisation(config: FlatConfig) -> None:
    means, stds = config["data.channel_means"], config["data.channel_stds"]
    if not (means or stds):
        return
    if not len(means) == len(stds) == config["data.channels"]:
        raise UserError(
            f"data.channel_means and data.channel_stds have {len(means)} and {len(stds)} values."
            f" Give each one per channel (data.channels={config['data.channels']}), or set both to"
            " ()."
        )
    if config["data.standardise"]:
        raise UserError(
            "data.standardise=true normalises each image by its own statistics. Set it to false,"
            " or set data.channel_means and data.channel_stds to ()."
        )


def _check_permutations(config: FlatConfig) -> None:
    """Crops and flips are applied after the permutation, where they would scramble the pixels."""
    required_values = {
        "data.classes_per_task": "all",
        "data.crop_share": 1,
        "data.crop_padding": 0,
        "data.flip": (),
    }
    conflicts = [f"{key}={value}" for key, value in required_values.items() if config[key] != value]
    if config["data.permutations"] and conflicts:
        raise UserError(f"data.permutations needs {', '.join(conflicts)}.")
