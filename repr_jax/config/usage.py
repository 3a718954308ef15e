"""Which keys affect a run, so that an override of any other key can be rejected.

A key counts as used if it would affect a task that is appended later, such as `ltm.alpha` in a run
of one task. A plug-in is given the whole config, so every key that it might read counts as used.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

from ml_collections import ConfigDict

from repr_jax.config.byte_sizes import parse_byte_size
from repr_jax.config.network_kinds import LAYER_KEYS, has_default_network, select_network_values
from repr_jax.config.optimizer_keys import list_optimizer_rules
from repr_jax.config.schema import (
    GENERATORS,
    LEARNERS,
    MEMORIES,
    flatten_config,
)
from repr_jax.config.task_entries import (
    NormalisedEntry,
    list_teacher_paths,
    normalise_task_entries,
    split_task_entries,
)
from repr_jax.config.task_ids import GAUSSIANS_PREFIX, GYM_PREFIX
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import FlatConfig

type _Rule = tuple[str, object, str]
"""Space-separated keys or sections; a value that is true if they are used; and when they are."""

# For each kind, the `generator` keys that set the size of its weights, and its other keys.
_GAN_KEYS = ("latents network.dense network.deconv", "network init critic pixel_noise optimiser")
_WGAN_KEYS = (_GAN_KEYS[0], f"{_GAN_KEYS[1]} penalty_weight drift_weight")
_GENERATOR_KEYS = {
    "wgan": _WGAN_KEYS,
    "grim": (_WGAN_KEYS[0], f"{_WGAN_KEYS[1]} grim"),
    "dcgan": (_GAN_KEYS[0], f"{_GAN_KEYS[1]} dcgan"),
    "vae": ("latents vae", "optimiser"),
    "rbm": ("rbm.hidden", "rbm"),
    "mixture": ("mixture.components", "mixture"),
    "tiles": ("tiles.size tiles.codes tiles.features tiles.width", "tiles optimiser"),
    "noise": ("", ""),
}
_GENERATOR_TRAINING_KEYS = "steps chunk_steps batch_size warm_start sees_validation"
_REHEARSAL_MEMORIES = ("real", "limited", "compressed", "pseudo")
_RESERVOIR_MEMORIES = ("er", "er_ace", "derpp")
_BUFFER_MEMORIES = ("limited", "agem", "clear", *_RESERVOIR_MEMORIES)


def is_key_used(key: str, config: FlatConfig) -> bool:
    """Returns whether the dotted `key` can affect a run of `config`, which is complete."""
    return _find_unmet_requirement(key, config) is None


def check_overrides_used(overrides: Mapping[str, object], configs: Sequence[ConfigDict]) -> None:
    """Checks that each override has an effect, including those in the entries of `tasks`.

    Args:
        overrides: The overridden values, by key or by section.
        configs: The resolved config of a run, or of each run of a sweep.

    Raises:
        UserError: If a key affects none of `configs`.
    """
    flat_overrides, flat_configs = flatten_config(overrides), list(map(flatten_config, configs))
    keys = list(flat_overrides)
    if "tasks" in flat_overrides:
        entries = normalise_task_entries(flat_overrides["tasks"], configs[0].domain)
        keys += [key for _, _, entry_keys in split_task_entries(entries) for key in entry_keys]
        if all(config.get("dual_memory") for config in flat_configs):
            _check_named_teachers(entries)
    for key in keys:
        requirements = [_find_unmet_requirement(key, config) for config in flat_configs]
        if all(requirements):
            conditions = ", ".join(dict.fromkeys(config.condition for config in configs))
            raise UserError(
                f"{key} has no effect on {conditions}: it needs {requirements[0]}. Remove that"
                " override."
            )
        if key in ("eval.stm_points", "eval.ltm_points") and key in flat_overrides:
            for config in flat_configs:
                _check_point_count(key, config)


def _check_named_teachers(entries: Sequence[NormalisedEntry]) -> None:
    for (_, name, overrides), path in zip(
        split_task_entries(entries), list_teacher_paths(entries), strict=True
    ):
        for key in overrides:
            if path and key.startswith(("stm.", "eval.stm_points")):
                raise UserError(
                    f"{key} has no effect on {name}, which names its teacher. Remove that override."
                )


def _check_point_count(key: str, config: FlatConfig) -> None:
    """Evaluations run between chunks, so a phase cannot have more of them than chunks."""
    section = "stm" if "stm" in key or not config["dual_memory"] else "ltm"
    steps = max(
        (config | overrides)[f"{section}.steps"]
        for _, _, overrides in split_task_entries(config["tasks"])
    )
    chunk_count = math.ceil(steps / config[f"{section}.chunk_steps"])
    if config[key] > chunk_count:
        raise UserError(
            f"{key} is {config[key]}, but the phase has only {chunk_count} chunks. Lower it, or"
            f" {section}.chunk_steps."
        )


def _find_unmet_requirement(key: str, config: FlatConfig) -> str | None:
    """Returns what `config` lacks for `key` to have an effect, or None if it has one."""
    for names, is_met, requirement in _list_rules(key, config):
        if not is_met and _matches_any(key, names):
            return requirement
    return None


def _matches_any(key: str, names: str) -> bool:
    return any(key == name or key.startswith(f"{name}.") for name in names.split())


def _list_rules(key: str, config: FlatConfig) -> Iterator[_Rule]:
    domain = config["domain"]
    if "memory.kind" in config:
        yield from _list_memory_rules(config)
        if key.startswith("generator.") and config["memory.kind"] in MEMORIES:
            yield from _list_generator_rules(key, config)
    yield from _list_network_rules(config)
    if domain == "games":
        yield from _list_agent_rules(config)
        yield from _list_environment_rules(config)
    if domain in ("images", "tables"):
        yield from _list_classifier_rules(config)
    if domain in ("tables", "density"):
        yield from _list_table_rules(config)
    if domain == "consolidation":
        yield from _list_rbm_sampler_rules(config)
    yield from list_optimizer_rules(key, config)


def _list_task_ids(config: FlatConfig) -> list[str]:
    return [task_id for task_id, _, _ in split_task_entries(config["tasks"])]


def _has_memory(config: FlatConfig, *kinds: str) -> bool:
    """Returns whether `memory.kind` is one of `kinds`, or a plug-in."""
    return config["memory.kind"] in kinds or config["memory.kind"] not in MEMORIES


def _has_retention(config: FlatConfig) -> bool:
    has_loss = config["memory.kind"] not in ("none", "clear", "packnet")
    return has_loss and not config.get("ltm.joint")


def _trains_generator(config: FlatConfig) -> bool:
    return _has_memory(config, "pseudo") or config.get("ltm.states") == "generated"


def _list_memory_rules(config: FlatConfig) -> Iterator[_Rule]:
    has_generator_plugin = _trains_generator(config) and config["generator.kind"] not in GENERATORS
    yield "memory.options", _has_memory(config) or has_generator_plugin, "a plug-in"
    yield "memory.pool_size", _trains_generator(config), "memory.kind=pseudo"
    has_capacity = _has_memory(config, *_BUFFER_MEMORIES) or (
        _has_memory(config, "compressed") and parse_byte_size(config["memory.capacity"])
    )
    requirement = "a buffer, as in reh-limit or er, or reh-compressed with a size in bytes"
    yield "memory.capacity", has_capacity, requirement
    yield "memory.batch_size", _has_memory(config, *_RESERVOIR_MEMORIES), "er, er-ace or derpp"
    yield "memory.temperature", _has_memory(config, "lwf", "bir"), "memory.kind=lwf or bir"
    for kind in ("derpp", "si", "bir", "packnet"):
        yield f"memory.{kind}", _has_memory(config, kind), f"memory.kind={kind}"
    yield "ltm.weighting ltm.alpha", config["memory.kind"] != "agem", "a memory that adds a loss"
    is_online = _has_memory(config, "online_ewc", "progress_compress")
    yield "memory.ewc.decay", is_online, "memory.kind=online_ewc"
    yield "memory.ewc", is_online or _has_memory(config, "ewc"), "memory.kind=ewc or online_ewc"
    yield "ltm.weighting ltm.alpha", _has_retention(config), "a memory to rehearse or regularise"
    yield "ltm.alpha", config["ltm.weighting"] == "alpha", "ltm.weighting=alpha"


def _list_generator_rules(key: str, config: FlatConfig) -> Iterator[_Rule]:
    memory, kind = config["memory.kind"], config["generator.kind"]
    is_trained, name = _trains_generator(config), key.removeprefix("generator.")
    sets_byte_budget = (
        memory == "compressed" and not parse_byte_size(config["memory.capacity"])
    ) or (memory in _BUFFER_MEMORIES and config["memory.capacity"] == "generator")
    yield key, is_trained or sets_byte_budget, "memory.kind=pseudo"
    if name == "kind" or kind not in GENERATORS:
        return
    size_keys, training_keys = _GENERATOR_KEYS[kind]
    size_keys += " slots"  # It also sets the batch size in which a pool is sampled.
    if kind != "noise":
        training_keys += f" {_GENERATOR_TRAINING_KEYS}"
    is_read = _matches_any(name, f"{size_keys} {training_keys}")
    yield "generator.options", False, "a plug-in"
    yield key, is_read, f"a generator.kind other than {kind}"
    yield key, is_trained or _matches_any(name, size_keys), "memory.kind=pseudo"
    yield "generator.warm_start", memory == "pseudo", "memory.kind=pseudo"
    has_kernels = config["generator.dcgan.kernels"]
    yield "generator.dcgan.kernel_size", has_kernels, "generator.dcgan.kernels above 0"
    yield from _list_rbm_sampler_rules(config)


def _list_rbm_sampler_rules(config: FlatConfig) -> Iterator[_Rule]:
    is_relaxation = config["generator.rbm.sampler"] == "relaxation"
    yield "generator.rbm.oscillations", is_relaxation, "generator.rbm.sampler=relaxation"
    yield "generator.rbm.most_draws", not is_relaxation, "generator.rbm.sampler=euclidean or mse"


def _list_network_rules(config: FlatConfig) -> Iterator[_Rule]:
    for section in ("stm", "ltm"):
        kind_key = f"{section}.network.kind"
        is_default = kind_key not in config or has_default_network(config, section)
        layer_keys = " ".join(f"{section}.network.{name}" for name in LAYER_KEYS)
        yield layer_keys, is_default, f"{kind_key}=default"
        yield f"{section}.network.options", not is_default, f"a {kind_key} other than default"


def _list_agent_rules(config: FlatConfig) -> Iterator[_Rule]:
    for learner in LEARNERS:
        yield f"stm.{learner}", config["stm.learner"] == learner, f"stm.learner={learner}"
    is_plugin = config["stm.learner"] not in LEARNERS
    yield "stm.plugin stm.options", is_plugin, "stm.learner=module:Class"
    may_have_actor = is_plugin or LEARNERS[config["stm.learner"]]
    may_have_q_values = is_plugin or not may_have_actor
    yield "memory.clear", _has_memory(config, "clear"), "memory.kind=clear"
    actor_keys = "memory.clear.critic_weight memory.clear.entropy_weight"
    yield actor_keys, may_have_actor, "an actor-critic stm.learner"
    yield "memory.clear.trace_decay", may_have_q_values, "a stm.learner of Q-values"
    distillation_keys = "optimiser warmup_steps update_every best_window window_steps player"
    is_dual = config["dual_memory"]
    for key in ("stm.init", *(f"ltm.{name}" for name in distillation_keys.split())):
        yield key, is_dual, "dual_memory=true"
    sequence_keys = "stm.init ltm.player ltm.copy_first ltm.statistics_steps"
    yield sequence_keys, not config["ltm.joint"], "ltm.joint=false"
    is_supervised = is_dual or _has_memory(config, *_REHEARSAL_MEMORIES)
    requirement = "dual_memory=true, or rehearsal"
    yield "ltm.batch_size", is_supervised or _has_memory(config, "clear"), requirement
    yield "ltm.value_weight", is_supervised, requirement
    yield "ltm.value_weight", may_have_actor, "an actor-critic stm.learner"
    for section in ("stm", "ltm"):
        has_windows, widths = config[f"{section}.best_window"], config[f"{section}.network.dense"]
        yield f"{section}.window_steps", has_windows, f"{section}.best_window=true"
        # `ltm.copy_first` compares the two networks' configs.
        is_read = widths or config["ltm.copy_first"]
        yield f"{section}.network.layer_norm", is_read, f"a layer in {section}.network.dense"
        conv_key = f"{section}.network.conv"
        is_read = config[conv_key] or config["ltm.copy_first"]
        yield f"{section}.network.residual_blocks", is_read, f"a layer in {conv_key}"

    has_real_states = config["ltm.states"] == "real"
    yield "ltm.player", has_real_states or config["ltm.copy_first"], "ltm.states=real"
    yield "ltm.statistics_steps", has_real_states or config["ltm.copy_first"], "ltm.states=real"
    has_statistics = config["ltm.target"] in ("standardised_q", "advantage")
    yield "ltm.statistics_steps", has_statistics, "ltm.target=standardised_q or advantage"
    stm_values, ltm_values = (select_network_values(config, name) for name in ("stm", "ltm"))
    has_equal_networks = not config["stm.centre_inputs"] and stm_values == ltm_values
    requirement = "equal stm.network and ltm.network, without stm.centre_inputs"
    may_copy = has_equal_networks or list_teacher_paths(config["tasks"])[0]
    yield "ltm.copy_first", may_copy or not has_real_states, requirement


def _list_environment_rules(config: FlatConfig) -> Iterator[_Rule]:
    task_ids = _list_task_ids(config)
    # A registered environment may read it too. A report's process does not have the registry.
    has_invalid_actions = not all(
        task_id.startswith(("minatar/", GYM_PREFIX)) for task_id in task_ids
    )
    yield "env.replace_invalid_actions", has_invalid_actions, "an Atari game"
    yield "gym", any(task_id.startswith(GYM_PREFIX) for task_id in task_ids), "a gym/ID task"


def _list_classifier_rules(config: FlatConfig) -> Iterator[_Rule]:
    scenario = config["data.scenario"]
    yield "ltm.later_rate_factor ltm.later_steps_factor", not config["ltm.joint"], "ltm.joint=false"
    retention_keys = "ltm.temperature ltm.order_weight ltm.margin"
    yield retention_keys, _has_retention(config), "a memory to rehearse or regularise"
    has_only_hooks = config["memory.kind"] in ("agem", "lwf", "bir", *_RESERVOIR_MEMORIES)
    yield retention_keys, not has_only_hooks, "a memory with a retention loss"
    yield "ltm.order_weight", scenario != "domain", "data.scenario=class or task"
    yield "ltm.margin", scenario == "class", "data.scenario=class"
    has_order_loss = config["ltm.order_weight"] and scenario != "domain"
    # These memories keep no labels, so the previous LTM labels their items.
    has_soft_labels = has_order_loss or _has_memory(config, "pseudo", "compressed")
    requirement = "memory.kind=pseudo or compressed, or an ltm.order_weight"
    yield "ltm.temperature", has_soft_labels, requirement
    is_partitioned = any(
        (config | overrides)["data.classes_per_task"] != "all"
        for _, _, overrides in split_task_entries(config["tasks"])
    )
    yield "data.shuffle_classes", is_partitioned, "data.classes_per_task"
    yield "ltm.steps", not config["ltm.epochs"], "ltm.epochs=0"


def _list_table_rules(config: FlatConfig) -> Iterator[_Rule]:
    is_synthetic = [task_id.startswith(GAUSSIANS_PREFIX) for task_id in _list_task_ids(config)]
    yield "data.synthetic_rows", any(is_synthetic), f"a {GAUSSIANS_PREFIX} task"
    file_keys = "data.header data.decimal data.label data.columns data.ignore data.balance"
    yield file_keys, not all(is_synthetic), "a task that is a file"
