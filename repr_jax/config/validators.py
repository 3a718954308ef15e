"""Validators of config values.

Every validator is `(key, value) -> value`. It accepts a Python value or command-line text, and
returns the value in its canonical type. For an invalid value it raises a `UserError` that names
`key`.
"""

import ast
import contextlib
import dataclasses
import math
import numbers
from collections.abc import Callable, Collection, Mapping
from typing import Any

from repr_jax.config.byte_sizes import parse_byte_size
from repr_jax.config.objects import register_object
from repr_jax.utils.errors import UserError, make_unknown_name_error

type Validator = Callable[[str, Any], Any]
type OptionValue = str | int | float | tuple[OptionValue, ...] | None

_MAX_INT32 = 2**31 - 1  # Step counts are int32 on the device.
_BOOLEAN_LITERALS = {"true": "True", "false": "False"}


def make_integer_validator(minimum: int, maximum: int = _MAX_INT32) -> Validator:
    """Returns a validator of integers in `[minimum, maximum]`, which also accepts `1e6`."""

    def validate_integer(key: str, value: Any) -> int:
        number = _parse_literal(value)
        if not (_is_finite_number(number) and minimum <= number <= maximum and number % 1 == 0):
            raise _make_value_error(key, f"an integer from {minimum} to {maximum:,}", value)
        return int(number)

    return validate_integer


def make_integer_choice_validator(*choices: int) -> Validator:
    """Returns a validator that accepts only the integers in `choices`."""

    def validate_integer_choice(key: str, value: Any) -> int:
        number = _parse_literal(value)
        if number not in choices:
            raise _make_value_error(key, " or ".join(map(str, choices)), value)
        return int(number)

    return validate_integer_choice


def make_count_validator(keyword: str) -> Validator:
    """Returns a validator that accepts a positive integer, or `keyword`, such as "all"."""
    validate_integer = make_integer_validator(1)

    def validate_count(key: str, value: Any) -> int | str:
        try:
            return value if value == keyword else validate_integer(key, value)
        except UserError:
            raise _make_value_error(key, f"a positive integer, or {keyword!r}", value) from None

    return validate_count


def make_float_validator(
    minimum: float = -math.inf, maximum: float = math.inf, *, exclude_minimum: bool = False
) -> Validator:
    """Returns a validator of finite numbers from `minimum` to `maximum`."""
    bounds = []
    if minimum > -math.inf:
        bounds.append(f"above {minimum}" if exclude_minimum else f"at least {minimum}")
    if maximum < math.inf:
        bounds.append(f"at most {maximum}")
    expected = f"a number {' and '.join(bounds)}".strip()

    def validate_float(key: str, value: Any) -> float:
        number = _parse_literal(value)
        is_in_range = _is_finite_number(number) and minimum <= number <= maximum
        if not is_in_range or (exclude_minimum and number == minimum):
            raise _make_value_error(key, expected, value)
        return float(number)

    return validate_float


def make_choice_validator(choices: Collection[str], *, allow_plugin: bool = False) -> Validator:
    """Returns a validator of a name in `choices` or, with `allow_plugin`, a `PartValidator`."""
    if allow_plugin:
        return PartValidator(choices)

    def validate_choice(key: str, value: Any) -> str:
        if validate_string(key, value) not in choices:
            raise make_unknown_name_error(key, value, choices)
        return value

    return validate_choice


@dataclasses.dataclass(frozen=True, eq=False)
class PartValidator:
    """Validates a built-in name, a `module:name` or a Python object, and returns a name.

    Trust and code hashing cover every key that the schema gives this validator.

    Attributes:
        choices: The built-in names, or a mapping from them to their import paths.
    """

    choices: Collection[str]

    def __call__(self, key: str, value: Any) -> str:
        if callable(value) or hasattr(value, "init"):  # An optax optimizer is not callable.
            name = register_object(key, value)
            import_paths = self.choices if isinstance(self.choices, Mapping) else {}
            return next((choice for choice, path in import_paths.items() if path == name), name)
        if not isinstance(value, str) or not value:
            raise _make_value_error(key, "a name, a class, a function or an instance", value)
        if value not in self.choices and ":" not in value:
            error = make_unknown_name_error(key, value, self.choices)
            raise UserError(f"{error} Give a plug-in as my_package:MyClass.")
        return value


def validate_capacity(key: str, value: Any) -> int | str:
    """Validates a count of examples, a size such as `200kB`, or `generator`."""
    if parse_byte_size(value):
        return value.replace(" ", "")
    try:
        return make_count_validator("generator")(key, value)
    except UserError:
        expected = "a positive integer, a size such as 200kB or 2MB, or 'generator'"
        raise _make_value_error(key, expected, value) from None


def validate_decay(key: str, value: Any) -> float:
    """Validates a decay rate or momentum in `[0, 1)`."""
    number = _parse_literal(value)
    if not (_is_finite_number(number) and 0 <= number < 1):
        raise _make_value_error(key, "a number at least 0 and below 1", value)
    return float(number)


def validate_option(key: str, value: Any) -> OptionValue:
    """Validates an `options.*` value of a plug-in, which config.json must store."""
    parsed = _parse_literal(value)
    if isinstance(parsed, tuple):
        return tuple(validate_option(key, element) for element in parsed)
    if not isinstance(parsed, str | int | float | None):
        raise _make_value_error(key, "a number, a string, a boolean or a list of those", value)
    return parsed


def validate_boolean(key: str, value: Any) -> bool:
    """Validates `true` or `false`."""
    parsed = _parse_literal(value)
    if parsed not in (True, False):
        raise _make_value_error(key, "true or false", value)
    return bool(parsed)


def validate_boolean_or_auto(key: str, value: Any) -> bool | str:
    """Validates `true`, `false` or `auto`."""
    return value if value == "auto" else validate_boolean(key, value)


def validate_string(key: str, value: Any) -> str:
    """Validates a non-empty string."""
    if not isinstance(value, str) or not value:
        raise _make_value_error(key, "a non-empty string", value)
    return value


def validate_column(key: str, value: Any) -> str:
    """Validates a table column, given by its name or its 1-based index."""
    return validate_string(key, str(value) if type(value) is int else value).strip()


def validate_columns(key: str, value: Any) -> tuple[str, ...]:
    """Validates table columns, given as a sequence or a comma-separated string."""
    if isinstance(value, str):
        value = [name for name in value.removeprefix("()").split(",") if name.strip()]
    names = value if isinstance(value, list | tuple) else [value]
    return tuple(validate_column(key, name) for name in names)


def validate_substrings(key: str, value: Any) -> tuple[str, ...]:
    """Validates substrings of task names, given as a sequence or a comma-separated string."""
    parsed = value
    if isinstance(value, str):
        parsed = _parse_literal(value)
        if not isinstance(parsed, tuple | bool):
            parsed = [substring.strip() for substring in value.split(",") if substring.strip()]
    if not isinstance(parsed, list | tuple):
        raise _make_value_error(key, "substrings of task names, such as cifar,photos, or ()", value)
    return tuple(map(str, parsed))


def validate_layer_widths(key: str, value: Any) -> tuple[int, ...]:
    """Validates the widths of dense layers. A single integer is one layer."""
    parsed = _parse_literal(value)
    widths = parsed if isinstance(parsed, tuple) else (parsed,)
    if not _is_size_tuple(widths):
        raise _make_value_error(key, "layer widths, such as (256, 256) or ()", value)
    return widths


def validate_conv_blocks(key: str, value: Any) -> tuple[tuple[int, ...], ...]:
    """Validates the channel counts of convolutional layers, grouped by block."""
    blocks = _parse_literal(value)
    if not isinstance(blocks, tuple) or not all(map(_is_size_tuple, blocks)):
        raise _make_value_error(key, "channels by block, such as [[32, 32], [64]] or ()", value)
    return blocks


def validate_conv_layers(key: str, value: Any) -> tuple[tuple[int, int, int], ...]:
    """Validates convolutional layers, each `(channels, size, stride)`."""
    layers = _parse_literal(value)
    if not isinstance(layers, tuple) or not all(
        _is_size_tuple(layer) and len(layer) == 3 for layer in layers
    ):
        expected = "(channels, size, stride) layers, such as [(16, 3, 1)] or ()"
        raise _make_value_error(key, expected, value)
    return layers


def _parse_literal(value: Any) -> Any:
    """Evaluates a string that is a Python literal, and converts lists to tuples, recursively."""
    if isinstance(value, str):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            value = ast.literal_eval(_BOOLEAN_LITERALS.get(value.lower(), value))
    return tuple(map(_parse_literal, value)) if isinstance(value, list | tuple) else value


def _is_finite_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_size_tuple(value: object) -> bool:
    return isinstance(value, tuple) and all(type(size) is int and size > 0 for size in value)


def _make_value_error(key: str, expected: str, value: object) -> UserError:
    return UserError(f"{key} must be {expected}, not {value!r}.")
