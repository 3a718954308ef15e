"""The default of `env.sticky_actions`, which depends on the family of the tasks."""

from repr_jax.config.schema import fill_defaults
from repr_jax.config.task_entries import normalise_task_entries, split_task_entries
from repr_jax.utils.types import FlatConfig

_KEY = "env.sticky_actions"
_MINATAR_PROBABILITY = 0.1


def get_sticky_default(flat_config: FlatConfig) -> FlatConfig:
    """Returns `env.sticky_actions` for the config's tasks, or {} if it lists no game."""
    if flat_config.get("domain") != "games" or not flat_config.get("tasks"):
        return {}
    task_id, _, _ = next(split_task_entries(normalise_task_entries(flat_config["tasks"], "games")))
    return {_KEY: _MINATAR_PROBABILITY if task_id.startswith("minatar/") else 0.0}


def fill_source_defaults(flat_config: FlatConfig) -> FlatConfig:
    """Completes the values of a config module or file, except `env.sticky_actions` at its default.

    That key stays unset until the tasks are final, since an override may change their family.
    """
    completed = dict(fill_defaults(flat_config))
    if _KEY not in flat_config or {_KEY: flat_config[_KEY]} == get_sticky_default(flat_config):
        completed.pop(_KEY, None)
    return completed
