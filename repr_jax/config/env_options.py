"""The values of `env.options.*`, which reach `gymnasium.make` with the types that they were given.

A config passes through JSON and `FrozenConfigDict`, which merge lists with tuples and integer keys
with strings. So a config holds such a value as a string: its Python literal after a prefix.
"""

import ast
import json
import math
from collections.abc import Mapping
from typing import Any

from ml_collections import ConfigDict, FrozenConfigDict

from repr_jax.utils.errors import UserError
from repr_jax.utils.types import FlatConfig

ENV_OPTION_PREFIX = "env.options."
_LITERAL_PREFIX = "python-literal:"
_CONSTANTS = {"true": True, "false": False, "inf": math.inf, "nan": math.nan}


def is_option_value(key: str, value: Mapping[Any, Any] | ConfigDict) -> bool:
    """Returns whether the mapping at `key` is an option that dotted keys cannot express."""
    return key.startswith(ENV_OPTION_PREFIX) and not (value and all(map(_is_field_name, value)))


def encode_option(key: str, value: Any) -> str | float | None:
    """Validates an option, and returns it as a config holds it. Idempotent.

    Raises:
        UserError: If `value` has a type with no Python literal, or `key` is reserved.
    """
    if not all(map(_is_field_name, key.split("."))):
        raise UserError(f"{key} has a name that ConfigDict reserves. Rename the argument.")
    literal = _format_literal(key, value)
    is_json_scalar = value is None or isinstance(value, str | int)
    if is_json_scalar or (isinstance(value, float) and math.isfinite(value)):
        return value
    return _LITERAL_PREFIX + literal


def decode_options(env_config: FrozenConfigDict) -> dict[str, Any]:
    """Returns a new copy of the keyword arguments in a task's `env` config."""
    return _decode_value(env_config.to_dict().get("options", {}))


def format_config_value(value: Any) -> str:
    """Returns `str(value)`, or the Python literal of an encoded option."""
    return str(value).removeprefix(_LITERAL_PREFIX)


def get_environment_key(task_id: str, env_config: FrozenConfigDict) -> str:
    """Returns a string that identifies a Gymnasium environment by its id and its options."""
    return f"{task_id} {json.dumps(env_config.to_dict().get('options', {}), sort_keys=True)}"


def parse_option_flags(flags: Mapping[str, Any]) -> FlatConfig:
    """Evaluates each `env.options.*` flag that is a Python literal. Other flags are unchanged."""
    return {
        key: _parse_literal(text) if key.startswith(ENV_OPTION_PREFIX) else text
        for key, text in flags.items()
    }


def migrate_options(flat_config: FlatConfig) -> FlatConfig:
    """Encodes the JSON lists that formats 1 and 2 stored for options, and passed as tuples."""

    def to_tuples(value: Any) -> Any:
        return tuple(map(to_tuples, value)) if isinstance(value, list) else value

    migrated = flat_config | {
        key: encode_option(key, to_tuples(value))
        for key, value in flat_config.items()
        if key.startswith(ENV_OPTION_PREFIX)
    }
    if isinstance(tasks := flat_config.get("tasks"), list):
        migrated["tasks"] = [
            migrate_options(task) if isinstance(task, dict) else task for task in tasks
        ]
    return migrated


def _is_field_name(name: object) -> bool:
    return isinstance(name, str) and "." not in name and not hasattr(FrozenConfigDict, name)


def _format_literal(key: str, value: Any) -> str:
    if isinstance(value, Mapping | ConfigDict):
        pairs = (f"{_format_literal(key, k)}: {_format_literal(key, v)}" for k, v in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple):
        elements = ", ".join(_format_literal(key, element) for element in value)
        if isinstance(value, list):
            return f"[{elements}]"
        return f"({elements},)" if len(value) == 1 else f"({elements})"
    if isinstance(value, float):
        return repr(float(value))
    if value is None or type(value) in (str, int, bool):
        return repr(value)
    raise UserError(
        f"{key} must be a number, a string, a boolean, None, or a list, tuple or dict of those, not"
        f" {type(value).__name__}. Pass other objects as the kwargs of gymnasium.register."
    )


def _decode_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _decode_value(element) for name, element in value.items()}
    if isinstance(value, str) and value.startswith(_LITERAL_PREFIX):
        return _parse_literal(value.removeprefix(_LITERAL_PREFIX))
    return value


class _ConstantResolver(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = node.id.lower()
        return ast.Constant(_CONSTANTS[name]) if name in _CONSTANTS else node


def _parse_literal(text: str) -> Any:
    """Returns the value of a Python literal, or `text` itself if it is not one."""
    try:
        return ast.literal_eval(_ConstantResolver().visit(ast.parse(text, mode="eval")))
    except (ValueError, SyntaxError, TypeError):
        return text
