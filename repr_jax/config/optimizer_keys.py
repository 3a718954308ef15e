"""The values that an `optimiser` section may hold, and which of its keys each one reads."""

import re
from collections.abc import Container, Iterator

from repr_jax.utils.types import FlatConfig

OPTIMIZERS = {
    "sgd": "optax:sgd",
    "adam": "optax:adam",
    "adamw": "optax:adamw",
    "radam": "optax:radam",
    "rmsprop": "optax:rmsprop",
}
SCHEDULES = {
    "constant": "repr_jax.agents.schedules:make_constant_schedule",
    "linear": "repr_jax.agents.schedules:make_linear_schedule",
    "cosine": "repr_jax.agents.schedules:make_cosine_schedule",
    "step": "repr_jax.agents.schedules:make_step_schedule",
}
OPTION_SECTIONS = ("options", "schedule_options")

_OPTION_KEY = re.compile(rf"(.+\.optimiser)\.(?:{'|'.join(OPTION_SECTIONS)})\.\w+")
# The name that `register_object` gives to the result of an optax function.
_OPTAX_INSTANCE_NAME = re.compile(r"optax[\w.]*:\w+\(\)@\w+")


def is_optimizer_option(key: str, schema_keys: Container[str]) -> bool:
    """Returns whether `key` is a keyword argument of an optimizer or schedule in the schema."""
    match = _OPTION_KEY.fullmatch(key)
    return match is not None and f"{match[1]}.name" in schema_keys


def list_optimizer_rules(key: str, config: FlatConfig) -> Iterator[tuple[str, object, str]]:
    """Yields the rules of `config.usage` for the `optimiser` section that holds `key`, if any."""
    section = key.rpartition(".")[0]
    if not section.endswith(".optimiser") or f"{section}.schedule" not in config:
        return
    name, schedule = config[f"{section}.name"], config[f"{section}.schedule"]
    is_builtin = name in OPTIMIZERS
    requirement = f"a built-in {section}.name, since any other reads {section}.options"
    yield f"{section}.beta1 {section}.beta2 {section}.epsilon", is_builtin, requirement
    yield f"{section}.beta2 {section}.epsilon", name != "sgd", f"a {section}.name other than sgd"
    has_own_rate = any(_OPTAX_INSTANCE_NAME.fullmatch(value) for value in (name, schedule))
    requirement = "an optimizer and a schedule that are not instances, which have their own rates"
    yield f"{section}.learning_rate", not has_own_rate, requirement
    if config[f"{section}.anneal"]:
        yield f"{section}.anneal", schedule == "auto", f"{section}.schedule=auto"
        yield f"{section}.anneal", not has_own_rate, requirement


def remove_optimizers(config: FlatConfig) -> FlatConfig:
    """Removes each `optimiser` section that names code, so that validation restores its default."""
    sections = tuple(
        key.rpartition(".")[0] + "."
        for key, value in config.items()
        if key.endswith((".optimiser.name", ".optimiser.schedule")) and ":" in str(value)
    )
    return {key: value for key, value in config.items() if not key.startswith(sections)}
