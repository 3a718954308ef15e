"""Loading of built-in configs and of users' config files, before validation."""

import contextvars
import importlib
import pkgutil
import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from ml_collections import ConfigDict

from repr_jax.config.objects import CONFIG_FILE_MODULE
from repr_jax.config.schema import flatten_config
from repr_jax.config.sticky_actions import fill_source_defaults
from repr_jax.utils.errors import UserError, make_unknown_name_error
from repr_jax.utils.paths import expand_user_path
from repr_jax.utils.types import FlatConfig

_CONFIGS_PACKAGE = "repr_jax.configs"

is_loading_config_file = contextvars.ContextVar("is_loading_config_file", default=False)
"""True while a user's config file runs. Its values may be meant for any of its conditions."""


class ConfigSource(NamedTuple):
    """The content of a config module or file.

    Attributes:
        flat_config: The result of its `get_config()`, completed by `fill_source_defaults`.
        user_conditions: The `CONDITIONS` of a user's file, which extend those of its `base`.
        default_condition: Its `DEFAULT_CONDITION`, or "" if it has none.
    """

    flat_config: FlatConfig
    user_conditions: Mapping[str, FlatConfig]
    default_condition: str


def list_builtin_configs() -> list[str]:
    """Returns the names of the built-in configs."""
    directories = importlib.import_module(_CONFIGS_PACKAGE).__path__
    return [module.name for module in pkgutil.iter_modules(directories)]


def import_builtin_config(name: str) -> ModuleType:
    """Imports the module of a config in `list_builtin_configs()`."""
    return importlib.import_module(f"{_CONFIGS_PACKAGE}.{name}")


def load_config_source(name: str | ConfigDict) -> ConfigSource:
    """Loads the built-in config `name`, or executes the file `name` if it ends in `.py`.

    A config is treated as a file whose `get_config()` returns it.
    """
    if not isinstance(name, str):
        return ConfigSource(fill_source_defaults(flatten_config(name)), {}, "")
    if name.endswith(".py"):
        return _load_config_file(expand_user_path(name))
    if name not in list_builtin_configs():
        error = make_unknown_name_error("config", name, list_builtin_configs())
        raise UserError(f"{error} Or give the path of a .py file.")
    module = import_builtin_config(name)
    flat_config = fill_source_defaults(flatten_config(module.get_config())) | {"base": name}
    return ConfigSource(flat_config, {}, getattr(module, "DEFAULT_CONDITION", ""))


def _load_config_file(path: Path) -> ConfigSource:
    if not path.is_file():
        raise UserError(f"There is no config file {path}.")
    token = is_loading_config_file.set(True)
    try:
        namespace = runpy.run_path(str(path), run_name=CONFIG_FILE_MODULE)
        config = namespace["get_config"]() if "get_config" in namespace else None
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line_numbers = [frame.lineno for frame in frames if frame.filename == str(path)]
        location = f"{path}, line {line_numbers[-1]}" if line_numbers else path
        raise UserError(f"{location}: {error}") from error
    finally:
        is_loading_config_file.reset(token)
    if not isinstance(config, Mapping | ConfigDict):
        raise UserError(f"{path} must define a get_config() that returns the config.")
    conditions = namespace.get("CONDITIONS", {})
    if not isinstance(conditions, dict) or not all(
        isinstance(overrides, Mapping) for overrides in conditions.values()
    ):
        raise UserError(f"{path}: CONDITIONS must be like {{'name': {{'ltm.alpha': 0.1}}}}.")
    flat_config = fill_source_defaults(flatten_config(config))
    return ConfigSource(flat_config, conditions, namespace.get("DEFAULT_CONDITION", ""))
