"""Resolution of a config, a condition and overrides into a validated, locked `ConfigDict`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from repr_jax.config import validators
from repr_jax.config.conditions import CONDITION_DEFINITIONS
from repr_jax.config.consistency import check_consistency
from repr_jax.config.part_keys import get_config_objects, replace_parts
from repr_jax.config.schema import (
    fill_defaults,
    flatten_config,
    get_domain,
    nest_config,
    validate_values,
)
from repr_jax.config.smoke import shrink_budgets
from repr_jax.config.sources import (
    import_builtin_config,
    is_loading_config_file,
    list_builtin_configs,
    load_config_source,
)
from repr_jax.config.sticky_actions import get_sticky_default
from repr_jax.config.task_entries import (
    check_repeated_tasks,
    inherit_entry_keys,
    normalise_task_entries,
    relocate_task_entries,
    remove_entry_keys,
    split_task_entries,
)
from repr_jax.config.usage import check_overrides_used
from repr_jax.utils.errors import UserError, make_unknown_name_error
from repr_jax.utils.types import FlatConfig


def get_config(
    name: str | Path, /, *, smoke: bool = False, allow_unused: bool = False, **overrides: Any
) -> ConfigDict:
    """Resolves a config: first its own values, then the condition's, then the overrides.

    Args:
        name: `NAME_OR_FILE[:CONDITION]`, such as "quickstart:reh" or "my_config.py".
        smoke: Whether to minimise every budget, after validating the full config.
        allow_unused: Whether to accept overrides that have no effect, as when several conditions
            share them. They are always accepted in a config file.
        **overrides: Values by key or by section, such as `seed=1` or `stm={"steps": 1e6}`. A
            part may be a Python object, which the config then holds by name.

    Returns:
        The validated, locked config, in which every unset key has its default.

    Raises:
        UserError: If a name, key or value is invalid, or an override has no effect.
    """
    config = resolve_config(str(name), overrides, smoke)
    if not (allow_unused or is_loading_config_file.get()):
        check_overrides_used(overrides, [config])
    return config


def resolve_config(
    name: str | ConfigDict,
    overrides: Mapping[str, Any],
    smoke: bool,
    extra_conditions: Mapping[str, FlatConfig] | None = None,
) -> ConfigDict:
    """Resolves a config as `get_config` does, without checking that the overrides are used.

    Args:
        name: As for `get_config`, or a config.
        overrides: Values by key or by section.
        smoke: Whether to minimise every budget.
        extra_conditions: Overrides by condition name, which extend the source's `CONDITIONS`.
    """
    source, condition = name, ""
    if isinstance(name, str):
        source, _, condition = name.rpartition(":")
        if not source or condition.endswith(".py"):
            source, condition = name, ""
    flat_config, user_conditions, default_condition = load_config_source(source)
    user_conditions = {**user_conditions, **(extra_conditions or {})}
    flat_overrides = flatten_config(overrides)
    if "condition" in flat_overrides:
        if condition:
            raise UserError(f"Give the condition once: {name} already names one.")
        condition = validators.validate_string("condition", flat_overrides.pop("condition"))
    condition = condition or default_condition
    if condition:
        # A user-defined condition is applied on top of the file's config as it is.
        if condition in CONDITION_DEFINITIONS[get_domain(flat_config)]:
            flat_config = _revert_condition(flat_config)
        flat_config |= _get_condition_overrides(condition, flat_config, user_conditions)
    return _finalise_config(_apply_overrides(flat_config, flat_overrides), user_conditions, smoke)


def validate_config(config: ConfigDict | Mapping[str, Any]) -> ConfigDict:
    """Validates a config that was written by hand, read from a workdir or edited since resolving.

    Args:
        config: Nested or flat values. Only `domain` and `tasks` are required.

    Returns:
        A validated, locked copy, in which every unset key has its default.

    Raises:
        UserError: If a key or value is invalid.
    """
    return _finalise_config(flatten_config(config), {}, smoke=False)


def rehash_objects(config: ConfigDict | Mapping[str, Any]) -> ConfigDict:
    """Validates a config, and names its objects again: a global that one reads may have changed.

    Raises:
        UserError: If the config is invalid, or names an object that this process lacks.
    """
    validated = validate_config(config)
    return validate_config(replace_parts(flatten_config(validated), get_config_objects(validated)))


def override_config(config: ConfigDict, overrides: Mapping[str, Any]) -> ConfigDict:
    """Applies overrides to a resolved config, such as a run's stored one.

    Args:
        config: A validated config. Neither its `base` nor its condition is applied again.
        overrides: Values by key. In `tasks`, a bare id keeps the overrides of its entry in
            `config`, even if it is the new path of data that has moved.

    Returns:
        A validated, locked copy.

    Raises:
        UserError: If a key or value is invalid.
    """
    flat_config, flat_overrides = flatten_config(config), flatten_config(overrides)
    if "tasks" in flat_overrides:
        new_tasks = normalise_task_entries(flat_overrides["tasks"], config.domain)
        flat_config["tasks"] = relocate_task_entries(config.tasks, new_tasks)
    return validate_config(_apply_overrides(flat_config, flat_overrides))


def get_condition_name(label: str) -> str:
    """Returns the condition in a label, such as "repr" for "repr with memory.kind=none"."""
    return label.partition(" with ")[0]


def list_config_conditions() -> dict[str, list[str]]:
    """Returns the conditions that each built-in config supports, by config name."""
    return {name: list(import_builtin_config(name).CONDITIONS) for name in list_builtin_configs()}


def _apply_overrides(flat_config: FlatConfig, overrides: FlatConfig) -> FlatConfig:
    """Applies each override to every task, including one whose entry sets the same key."""
    for key in ("base", "domain"):
        if key in overrides:
            raise UserError(f"{key} cannot be overridden. Choose a config with --config=NAME.")
    if any(key.startswith("tasks.") for key in overrides):
        raise UserError("tasks must be a list, as in tasks=[{'x_train': x, 'y_train': y}].")
    # The options of a replaced schedule are not arguments of the new one.
    stale_prefixes = tuple(
        f"{key}_options."
        for key, value in overrides.items()
        if key.endswith(".schedule") and value != flat_config.get(key)
    )
    overridden = {
        key: value for key, value in flat_config.items() if not key.startswith(stale_prefixes)
    } | overrides
    if "tasks" in flat_config:
        tasks = remove_entry_keys(flat_config["tasks"], overrides)
        if "tasks" in overrides:
            tasks = inherit_entry_keys(overrides["tasks"], tasks, get_domain(flat_config))
        overridden["tasks"] = tasks
    return overridden


def _revert_condition(flat_config: FlatConfig) -> FlatConfig:
    """Resets the keys set by the config's current condition, so that none leaks into the next."""
    base, condition = flat_config["base"], get_condition_name(str(flat_config["condition"]))
    if base not in list_builtin_configs() or condition not in list_config_conditions()[base]:
        return flat_config
    base_config = load_config_source(base).flat_config
    overrides = _get_condition_overrides(condition, base_config, {})
    applied = _validate_overrides(overrides, base_config["domain"])
    return flat_config | {
        key: base_config[key] for key, value in applied.items() if flat_config.get(key) == value
    }


def _validate_overrides(overrides: FlatConfig, domain: str) -> FlatConfig:
    values = {key: value for key, value in overrides.items() if key != "tasks"}
    validated = validate_values(values, domain)
    if "tasks" in overrides:
        validated["tasks"] = normalise_task_entries(overrides["tasks"], domain)
    return validated


def _get_condition_overrides(
    condition: str, flat_config: FlatConfig, user_conditions: Mapping[str, FlatConfig]
) -> FlatConfig:
    """Returns the condition's defining overrides, with the config's hyperparameters for it."""
    base, definitions = flat_config["base"], CONDITION_DEFINITIONS[get_domain(flat_config)]
    supported = dict(user_conditions)
    if base in list_builtin_configs():
        supported = import_builtin_config(base).CONDITIONS | supported
    if condition in supported:
        defining = definitions[condition].overrides if condition in definitions else {}
        return {**defining, **flatten_config(supported[condition]), "condition": condition}
    other_configs = [
        name for name, conditions in list_config_conditions().items() if condition in conditions
    ]
    if other_configs:
        raise UserError(
            f"{condition} is a condition of {', '.join(other_configs)}, but not of {base}."
        )
    raise make_unknown_name_error("condition", condition, supported)


def _finalise_config(
    flat_config: FlatConfig, user_conditions: Mapping[str, FlatConfig], smoke: bool
) -> ConfigDict:
    domain = get_domain(flat_config)
    tasks = normalise_task_entries(flat_config.get("tasks"), domain)
    flat_config = get_sticky_default(flat_config) | flat_config
    values = {key: value for key, value in fill_defaults(flat_config).items() if key != "tasks"}
    shared_config = validate_values(values, domain)
    for _, _, task_overrides in split_task_entries(tasks):
        check_consistency(shared_config, task_overrides)
    check_repeated_tasks(tasks, shared_config)
    shared_config["condition"] = _label_condition(
        {**shared_config, "tasks": tasks}, user_conditions
    )
    if smoke:
        shared_config = shrink_budgets(shared_config, domain)
        tasks = tuple(
            task if isinstance(task, str) else shrink_budgets(task, domain) for task in tasks
        )
    # Without type safety, an object can be assigned to a key that holds a name.
    return ConfigDict(nest_config({"tasks": tasks, **shared_config}), type_safe=False).lock()


def _label_condition(flat_config: FlatConfig, user_conditions: Mapping[str, FlatConfig]) -> str:
    """Lists any deviations from the condition, so that the run is not reported as that one."""
    condition, domain = get_condition_name(flat_config["condition"]), flat_config["domain"]
    if condition in CONDITION_DEFINITIONS[domain]:
        overrides = CONDITION_DEFINITIONS[domain][condition].overrides
        if flat_config["base"] in list_builtin_configs():  # Its protocol may differ, as for ewc.
            conditions = import_builtin_config(flat_config["base"]).CONDITIONS
            own_values = flatten_config(conditions.get(condition, {}))
            overrides = {key: own_values.get(key, value) for key, value in overrides.items()}
    elif condition in user_conditions:
        overrides = flatten_config(user_conditions[condition])
    else:
        return flat_config["condition"]
    expected = _validate_overrides(overrides, domain)
    if "tasks" in expected:  # A teacher file is no deviation, and results must not show its path.
        flat_config, expected = dict(flat_config), dict(expected)
        for values in (flat_config, expected):
            tasks = remove_entry_keys(values["tasks"], {"teacher"})
            values["tasks"] = normalise_task_entries(tasks, domain)
    deviations = [
        f"{key}={flat_config[key]}" for key in sorted(expected) if flat_config[key] != expected[key]
    ]
    return f"{condition} with {', '.join(deviations)}" if deviations else condition
