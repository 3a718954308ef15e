"""Migrations that bring a workdir of any released format up to date as it is read.

Stored arrays are named by the path of their field in the pytree, so renaming a checkpointed field
needs a new format and a migration here. This module does not import JAX.

Format 2 moved parameters and optimizer states into `TrainState`, and renamed some fields.
Format 3 replaced gymnax's MinAtar states.
"""

import json
import math
import re

import numpy as np
from ml_collections import ConfigDict

from repr_jax.config.env_options import get_environment_key, migrate_options
from repr_jax.config.schema import fill_defaults, nest_config
from repr_jax.config.task_entries import read_task_entries, split_task_entries
from repr_jax.config.task_ids import GYM_PREFIX
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import FlatConfig, JsonDict
from repr_jax.workdir.minatar_migration import migrate_minatar_states

FORMAT_VERSION = 3

type NamedArrays = dict[str, np.ndarray]
type Renames = dict[str, str]  # From a format 1 path to its format 2 path. The first match wins.

# What a run did before each key existed, where that is not the key's default.
_EARLIER_VALUES = {
    "generator.init": "lecun",
    "stm.dqn.loss_reduction": "mean",
    "stm.actor_critic.loss_reduction": "mean",
}
_GAN_SCRATCH = {
    "optimiser": "generator.opt_state",
    "critics": "critic.params",
    "critic_optimiser": "critic.opt_state",
}
_GENERATOR_WEIGHTS: dict[str, Renames] = {
    "mixture": {"shares": "proportions", "factors": "cholesky_factors"},
    "tiles": {
        "looks": "codebook",
        "shares": "frequencies",
        "params.params.places": "prior_params.params.position_embedding",
        "params": "prior_params",
    },
}
_GENERATOR_SCRATCH: dict[str, Renames] = {
    "wgan": _GAN_SCRATCH,
    "grim": _GAN_SCRATCH,
    "dcgan": {f"0.{old}": new for old, new in _GAN_SCRATCH.items()}
    | {"1": "generator.step", "2": "discriminator_loss"},
    "vae": {"": "opt_state"},
    "rbm": {"": "opt_state"},
    "mixture": {
        "0.shares": "statistics.proportions",
        "0.items": "statistics.item_counts",
        "0": "statistics",
        "1": "step",
    },
    "tiles": {"book": "codebook", "optimiser": "opt_state"},
}
_LEARNER = {
    "model.params": "train_state.params",
    "model": "unbound_model",
    "optimiser": "train_state.opt_state",
    "updates": "train_state.step",
    "target_params": "train_state.target_params",
    "target": "target_transform",
    "best_params": "best.params",
    "best_loss": "best.loss",
    "stale_chunks": "chunks_since_best",
}
_ACTOR_LEARNER = {
    "envs.games": "envs.env_state",
    "selection.params": "selection.best.params",
    "selection.best": "selection.best.loss",
    "selection.total": "selection.loss_sum",
}
_BACKPROP = {
    "network": "train_state.params",
    "momentum": "train_state.opt_state",
    "best": "best.params",
    "fewest_mistakes": "best.loss",
}


def migrate_config(config: FlatConfig) -> FlatConfig:
    """Returns a stored config with every key of the current schema."""
    config = migrate_options(config)
    completed = fill_defaults(config)
    earlier_values = {key: value for key, value in _EARLIER_VALUES.items() if key in completed}
    return completed | earlier_values | config


def migrate_origins(origins: list[str]) -> list[str]:
    """Converts the options in `RunRecord.origins` as `migrate_config` converts those in `tasks`."""
    return [
        json.dumps(migrate_options(json.loads(origin)), sort_keys=True)
        if origin.startswith("{")
        else origin
        for origin in origins
    ]


def migrate_gym_layout(layout: JsonDict, config: FlatConfig) -> JsonDict:
    """Adds the encodings that formats 1 and 2 used for Gymnasium tasks, and did not store."""
    encoding = {"is_image": layout["spec"]["dtype"] == "uint8", "is_lossy": True}
    entries = read_task_entries(ConfigDict(nest_config(config)))
    keys = [get_environment_key(e.id, e.config.env) for e in entries if e.id.startswith(GYM_PREFIX)]
    return layout | {"encodings": dict.fromkeys(keys, encoding)} if keys else layout


def migrate_arrays(
    arrays: NamedArrays, version: int, config: FlatConfig, phase: str | None = None, step: int = 0
) -> NamedArrays:
    """Converts the arrays of a checkpoint or a snapshot to the current format.

    The state of a user's plug-in is left unchanged.

    Args:
        arrays: The stored arrays.
        version: The format that they were written in.
        config: The run's config.
        phase: The name of the phase that the checkpoint was saved in, if any.
        step: The number of steps of that phase that are complete.

    Returns:
        The arrays under their current names.

    Raises:
        UserError: If `version` is later than this release's.
    """
    if version > FORMAT_VERSION:
        raise UserError(f"Format {version} was written by a newer release. Upgrade repr-jax.")
    if version < 2:
        arrays = _migrate_format_1(arrays, config, phase, step)
    if version < 3 and _has_minatar_tasks(config):
        arrays = migrate_minatar_states(arrays)
    return arrays


def _has_minatar_tasks(config: FlatConfig) -> bool:
    entries = split_task_entries(config.get("tasks", ()))
    return any(task_id.startswith("minatar/") for task_id, _, _ in entries)


def _migrate_format_1(
    arrays: NamedArrays, config: FlatConfig, phase: str | None, step: int
) -> NamedArrays:
    for root in ("carried.memory", *{name.partition(".")[0] for name in arrays}):
        renames = _GENERATOR_WEIGHTS.get(_get_generator_kind(root, config), {})
        arrays = _rename(arrays, root, renames)
    if phase is None:
        return arrays
    if kind := _get_generator_kind(phase, config):
        return _migrate_generator_phase(arrays, kind, config, step)
    if phase in ("generator", "stm_generator"):  # A plug-in's.
        return arrays
    if config["domain"] == "consolidation":
        arrays = _rename(arrays, "phase", _BACKPROP)
        steps = np.full(arrays["phase.best.loss"].shape, step, np.int32)
        return arrays | {"phase.train_state.step": steps}
    if config["domain"] != "games":
        arrays = _migrate_rmsprop(_rename(arrays, "phase", _LEARNER))
        # The input normalisation and the task index were copies of constants of the phase.
        for field in ("input_offset", "input_scale", "task"):
            del arrays[f"phase.unbound_model.{field}"]
        return arrays | {"phase.train_state.step": np.array(step, np.int32)}
    return _migrate_actor_learner_phase(arrays)


def _get_generator_kind(name: str, config: FlatConfig) -> str:
    """Returns the built-in generator whose state is in a stage, a phase or a snapshot, or ""."""
    has_generator = config.get("memory.kind") == "pseudo"
    if name == "stm_generator" or (has_generator and name in ("generator", "carried.memory")):
        kind = config["generator.kind"]
    else:
        kind = name.partition("_")[0]  # The studies' stages, such as rbm_all and mixture_halves.
    return kind if kind in _GENERATOR_SCRATCH else ""


def _migrate_generator_phase(
    arrays: NamedArrays, kind: str, config: FlatConfig, step: int
) -> NamedArrays:
    arrays = _rename(arrays, "phase.weights", _GENERATOR_WEIGHTS.get(kind, {}))
    arrays = _migrate_rmsprop(_rename(arrays, "phase.scratch", _GENERATOR_SCRATCH[kind]))
    steps = {"step": np.array(step, np.int32)}
    if kind in ("wgan", "grim", "dcgan"):
        period = config["generator.dcgan.generator_updates"] if kind == "dcgan" else 1
        critic_step = np.array(math.ceil(step / period), np.int32)
        steps = {"generator.step": steps["step"], "critic.step": critic_step}
    elif kind == "rbm":  # Its momentum was of the ascent direction. The studies map over RBMs.
        arrays = _negate(arrays, "phase.scratch.opt_state.")
        steps = {"step": np.full(arrays["phase.weights.mse"].shape, step, np.int32)}
    elif kind == "tiles":
        arrays = {
            re.sub(r"^(phase\.scratch\..*)\.places$", r"\1.position_embedding", name): array
            for name, array in arrays.items()
        }
    return {f"phase.scratch.{name}": array for name, array in steps.items()} | arrays


def _migrate_actor_learner_phase(arrays: NamedArrays) -> NamedArrays:
    arrays = _rename(_rename(arrays, "phase.learner", _LEARNER), "phase", _ACTOR_LEARNER)
    # Windows were selected by the highest merit, and now are by the lowest loss.
    arrays = _negate(arrays, ("phase.selection.best.loss", "phase.selection.loss_sum"))
    if any(name.startswith("phase.learner.train_state.") for name in arrays):
        # PQN and distillation did not count their updates, and do not read the count.
        arrays.setdefault("phase.learner.train_state.step", np.zeros((), np.int32))
    return _migrate_rmsprop(arrays)


def _migrate_rmsprop(arrays: NamedArrays) -> NamedArrays:
    """Momentum was chained after `optax.rmsprop`, and is now the third transformation in it."""
    matches = (re.match(r"(phase\..*opt_state(?:\.\d+)*)\.1\.trace\.", name) for name in arrays)
    for root in {match[1] for match in matches if match}:
        arrays = _rename(arrays, root, {"0.0": "0", "0.1": "1", "1": "2"})
    return arrays


def _rename(arrays: NamedArrays, root: str, renames: Renames) -> NamedArrays:
    """Applies `renames` to the paths under `root`."""

    def rename(name: str) -> str:
        for old, new in renames.items():
            prefix = f"{root}.{old}".removesuffix(".")
            if name == prefix or name.startswith(f"{prefix}."):
                return f"{root}.{new}{name.removeprefix(prefix)}"
        return name

    return {rename(name): array for name, array in arrays.items()}


def _negate(arrays: NamedArrays, prefixes: str | tuple[str, ...]) -> NamedArrays:
    return {name: -array if name.startswith(prefixes) else array for name, array in arrays.items()}
