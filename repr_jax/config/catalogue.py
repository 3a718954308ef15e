"""The output of `repr-jax list`."""

import textwrap

from repr_jax.config.conditions import CONDITION_DEFINITIONS
from repr_jax.config.sources import import_builtin_config, list_builtin_configs

_LINE_WIDTH = 100
_INDENT = " " * 20


def format_catalogue() -> str:
    """Formats the built-in configs with their conditions, and each condition's description."""
    lines = ["Configs and their conditions, as in --config=quickstart:reh"]
    for name in list_builtin_configs():
        lines += ["", *_format_config(name)]
    for domain, conditions in CONDITION_DEFINITIONS.items():
        lines += ["", f"Conditions for {domain}", ""]
        lines += [f"  {name:33}{condition.description}" for name, condition in conditions.items()]
    return "\n".join(lines)


def _format_config(name: str) -> list[str]:
    module = import_builtin_config(name)
    summary = (module.__doc__ or "").partition("\n")[0]
    default = getattr(module, "DEFAULT_CONDITION", "") or module.get_config().condition
    labels = [
        f"{condition} (default)" if condition == default else condition
        for condition in module.CONDITIONS
    ]
    label_lines = textwrap.wrap(
        ", ".join(labels),
        _LINE_WIDTH,
        initial_indent=_INDENT,
        subsequent_indent=_INDENT,
        break_on_hyphens=False,
    )
    return [f"  {name:18}{summary}", *label_lines]
