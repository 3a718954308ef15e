"""Checks that involve more than one config key."""

from repr_jax.config.data_options import check_data_options
from repr_jax.config.network_kinds import has_default_network
from repr_jax.config.schema import LEARNERS, SCHEMA, get_learner_section
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import FlatConfig

_MEMORY_DOMAINS = {
    **dict.fromkeys(("er", "er_ace", "derpp", "lwf"), ("images", "tables")),
    "bir": ("images",),
    "clear": ("games",),
}
_REPLAY_MEMORIES = (
    "real",
    "limited",
    "compressed",
    "pseudo",
    "er",
    "er_ace",
    "derpp",
    "agem",
    "bir",
)


def check_consistency(shared_config: FlatConfig, task_overrides: FlatConfig) -> None:
    """Checks the config of one task.

    Args:
        shared_config: The validated value of every key, without `tasks`.
        task_overrides: The values that the task's entry overrides.

    Raises:
        UserError: If two values conflict.
    """
    config = shared_config | task_overrides
    for option_key in config.keys() - SCHEMA[config["domain"]].keys():
        if any(key.startswith(f"{option_key}.") for key in config):
            raise UserError(f"{option_key} cannot be both a value and a section.")
    schedule = config.get("generator.optimiser.schedule", "constant")
    is_constant = schedule == "constant" or (
        schedule == "auto" and not config["generator.optimiser.anneal"]
    )
    if "generator.steps" in task_overrides and not is_constant:
        raise UserError(
            "generator.optimiser.anneal and schedule use the shared generator.steps, so a task can"
            " override generator.steps only with a constant learning rate."
        )
    if config.get("generator.kind") == "tiles" and config["generator.warm_start"]:
        raise UserError(
            "generator.kind=tiles always trains from scratch: set generator.warm_start=false."
        )
    kind = config.get("memory.kind", "")
    if config["domain"] not in (domains := _MEMORY_DOMAINS.get(kind, SCHEMA)):
        raise UserError(f"memory.kind={kind} is for {' and '.join(domains)}.")
    if config["domain"] == "games":
        _check_game_config(config)
    elif config["domain"] in ("images", "tables"):
        check_data_options(config)
        _check_classification_config(config)


def _has_grim_generator(config: FlatConfig) -> bool:
    has_generator = config["memory.kind"] in ("pseudo", "limited", "compressed")
    return has_generator and config["generator.kind"] == "grim"


def _check_classification_config(config: FlatConfig) -> None:
    has_rehearsal = config["memory.kind"] in _REPLAY_MEMORIES
    if config["ltm.network.task_gains"] and (has_rehearsal or config["ltm.joint"]):
        raise UserError(
            "ltm.network.task_gains needs single-task batches, so it is incompatible with"
            " rehearsal and with ltm.joint."
        )
    if config["memory.kind"] == "bir" and not config["memory.bir.dense"]:
        raise UserError("memory.bir.dense needs at least one layer.")
    for key in ("ltm.network.task_gains", "ltm.network.rbm_layer"):
        if config.get(key) and not has_default_network(config, "ltm"):
            raise UserError(
                f"{key} needs ltm.network.kind=default, not {config['ltm.network.kind']}. Set"
                f" {key}=false."
            )
    if config["generator.grim.mismatch"]:
        raise UserError("generator.grim.mismatch is for games: it needs a second teacher.")
    if config["ltm.order_weight"] and not config["ltm.temperature"]:
        raise UserError("ltm.order_weight needs an ltm.temperature above zero.")
    if _has_grim_generator(config):
        _check_grim_layer(config, "ltm", sum(map(len, config.get("ltm.network.blocks", ()))))
    has_single_rbm = (
        config["memory.kind"] == "pseudo"
        and config["generator.kind"] == "rbm"
        and config["generator.slots"] == 1
    )
    if config.get("ltm.network.rbm_layer") and not has_single_rbm:
        raise UserError(
            "ltm.network.rbm_layer needs memory.kind=pseudo, generator.kind=rbm and"
            " generator.slots=1."
        )


def _check_game_config(config: FlatConfig) -> None:
    if 2 * config["analysis.mmd_items"] > config["analysis.states"]:
        raise UserError("analysis.states must be at least two batches of analysis.mmd_items.")
    section = get_learner_section(config["stm.learner"])
    _check_warmup_steps(config, f"stm.{section}.warmup_steps", "stm.steps")
    if config["dual_memory"]:
        _check_warmup_steps(config, "ltm.warmup_steps", "ltm.steps")
    if config["stm.learner"] in LEARNERS:  # A user's learner is checked once it is imported.
        check_distillation_target(config, LEARNERS[config["stm.learner"]])
    _check_distillation_states(config)
    if config["ltm.joint"]:
        _check_joint_games(config)
    if _has_grim_generator(config):
        _check_grim_layer(config, "ltm", len(config["ltm.network.conv"]))
    if config["generator.kind"] == "grim" and config["ltm.states"] == "generated":
        _check_grim_layer(config, "stm", len(config["stm.network.conv"]))


def _check_joint_games(config: FlatConfig) -> None:
    for key, expected in {"memory.kind": "none", "dual_memory": True, "ltm.states": "real"}.items():
        if config[key] != expected:
            raise UserError(f"For games, ltm.joint=true needs {key}={expected}, got {config[key]}.")


def _check_warmup_steps(config: FlatConfig, warmup_key: str, steps_key: str) -> None:
    warmup_steps = config.get(warmup_key, 0)  # PQN has no warm-up.
    if warmup_steps >= config[steps_key]:
        raise UserError(
            f"{warmup_key} ({warmup_steps:,}) must be less than {steps_key}"
            f" ({config[steps_key]:,}), or no update would run."
        )


def check_distillation_target(config: FlatConfig, is_actor_critic: bool) -> None:
    """Checks that `ltm.target` is compatible with the learner's outputs."""
    learner, target = config["stm.learner"], config["ltm.target"]
    if is_actor_critic:
        if target != "policy":
            raise UserError(
                f"stm.learner={learner} has no Q-values: set ltm.target=policy, not {target}."
            )
    elif not config["dual_memory"] and target != "q":
        raise UserError(
            f"With dual_memory=false the LTM learns Q-values: set ltm.target=q, not {target}."
        )


def _check_distillation_states(config: FlatConfig) -> None:
    has_generated_states = config["ltm.states"] == "generated"
    if has_generated_states and not config["dual_memory"]:
        raise UserError("ltm.states=generated needs a teacher, and dual_memory=false has none.")
    has_short_term_grim = has_generated_states and config["generator.kind"] == "grim"
    if config["generator.grim.mismatch"] and not has_short_term_grim:
        raise UserError(
            "generator.grim.mismatch needs ltm.states=generated and generator.kind=grim."
        )


def _check_grim_layer(config: FlatConfig, section: str, conv_layer_count: int) -> None:
    """Checks `generator.grim.layer` against the network of `section`, "stm" or "ltm"."""
    if not has_default_network(config, section):
        return  # The generator's `init` checks it, by tracing the network.
    layer = config["generator.grim.layer"]
    layer_count = conv_layer_count + len(config[f"{section}.network.dense"])
    network_name = section.upper()
    if layer > layer_count:
        raise UserError(
            f"generator.grim.layer is {layer}, but the {network_name} has {layer_count} hidden"
            " layers."
        )
    if layer > conv_layer_count and config["generator.grim.critic.conv"]:
        raise UserError(
            f"Layer {layer} of the {network_name} is dense, so generator.grim.critic.conv must"
            " be ()."
        )
