"""The config keys that name a part, which are those that the schema gives a `PartValidator`."""

from ml_collections import ConfigDict

from repr_jax.config.objects import get_object, is_object_name
from repr_jax.config.schema import SCHEMA, flatten_config
from repr_jax.config.task_entries import split_task_entries
from repr_jax.config.validators import PartValidator
from repr_jax.utils.types import FlatConfig

PART_KEYS = frozenset(
    key
    for fields in SCHEMA.values()
    for key, field in fields.items()
    if isinstance(field.validator, PartValidator)
)


def select_custom_parts(config: FlatConfig) -> dict[str, str]:
    """Returns the name of each part that is not built in, by key. `config` may be incomplete."""
    return {
        key: name
        for key, name in config.items()
        if key in PART_KEYS and isinstance(name, str) and ":" in name
    }


def list_custom_parts(config: FlatConfig) -> list[str]:
    """Returns the distinct names of the parts that are not built in, with those of task entries."""
    entries = split_task_entries(config.get("tasks", ()))
    configs = [config, *(overrides for _, _, overrides in entries)]
    names = (name for values in configs for name in select_custom_parts(values).values())
    return list(dict.fromkeys(names))


def get_config_objects(config: ConfigDict) -> dict[str, object]:
    """Returns the parts of a validated config that have no import path, by name.

    Raises:
        UserError: If this process has not registered one of them.
    """
    names = list_custom_parts(flatten_config(config))
    return {name: get_object(name) for name in names if is_object_name(name)}


def replace_parts(config: FlatConfig, replacements: dict[str, object]) -> FlatConfig:
    """Replaces each part whose name is a key of `replacements`, in task entries too."""
    parts = select_custom_parts(config)
    replaced = config | {key: replacements.get(name, name) for key, name in parts.items()}
    if isinstance(tasks := config.get("tasks"), list | tuple):
        replaced["tasks"] = [
            replace_parts(entry, replacements) if isinstance(entry, dict) else entry
            for entry in tasks
        ]
    return replaced
