"""The validator and the default of every config key. docs/configuration.md documents the keys.

A domain's defaults are the values of its reference config: `atari`, `images`, `table`,
`rbm_density` or `rbm_consolidation`. Defaults also complete the config.json of an older run, so
if a new key's default changes the behaviour, `workdir.migrations` must have its earlier value.
"""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from repr_jax.config import data_options, validators
from repr_jax.config.env_options import ENV_OPTION_PREFIX, encode_option, is_option_value
from repr_jax.config.network_kinds import DEFAULT_NETWORK, NETWORKS
from repr_jax.config.optimizer_keys import (
    OPTIMIZERS,
    OPTION_SECTIONS,
    SCHEDULES,
    is_optimizer_option,
)
from repr_jax.config.validators import (
    Validator,
    make_choice_validator,
    make_count_validator,
    make_float_validator,
    make_integer_validator,
)
from repr_jax.utils.errors import UserError, make_unknown_name_error
from repr_jax.utils.types import FlatConfig, JsonValue

MEMORIES = {
    "none": "repr_jax.memories.baselines:NoMemory",
    "real": "repr_jax.memories.baselines:RehearsalMemory",
    "limited": "repr_jax.memories.exemplars:ExemplarMemory",
    "compressed": "repr_jax.memories.compressed:CompressedMemory",
    "ewc": "repr_jax.memories.ewc:EwcMemory",
    "online_ewc": "repr_jax.memories.ewc:OnlineEwcMemory",
    "er": "repr_jax.memories.er:ErMemory",
    "er_ace": "repr_jax.memories.er_ace:ErAceMemory",
    "derpp": "repr_jax.memories.derpp:DerppMemory",
    "agem": "repr_jax.memories.agem:AgemMemory",
    "lwf": "repr_jax.memories.lwf:LwfMemory",
    "si": "repr_jax.memories.si:SiMemory",
    "bir": "repr_jax.memories.bir:BirMemory",
    "clear": "repr_jax.memories.clear:ClearMemory",
    "progress_compress": "repr_jax.memories.progress_compress:ProgressCompressMemory",
    "pseudo": "repr_jax.memories.pseudo:PseudoRehearsalMemory",
    "packnet": "repr_jax.memories.packnet:PackNetMemory",
}
GENERATORS = {
    "wgan": "repr_jax.memories.adapters.gan:WganGenerator",
    "grim": "repr_jax.memories.adapters.gan:GrimGenerator",
    "dcgan": "repr_jax.memories.adapters.gan:DcganGenerator",
    "vae": "repr_jax.memories.adapters.vae:VaeGenerator",
    "rbm": "repr_jax.memories.adapters.rbm:RbmGenerator",
    "mixture": "repr_jax.memories.adapters.mixture:MixtureGenerator",
    "tiles": "repr_jax.memories.adapters.tiles:TileGenerator",
    "noise": "repr_jax.memories.adapters.noise:NoiseGenerator",
}
# Whether each built-in learner's class declares `actor_critic`, for the checks that import no JAX.
LEARNERS = {"dqn": False, "pqn": False, "actor_critic": True, "vtrace": True}
LEARNER_SECTIONS = (*LEARNERS, "plugin")
# These sections take any key, for plug-ins to read.
_OPTION_PREFIXES = (
    "memory.options.",
    "generator.options.",
    "stm.options.",
    "stm.network.options.",
    "ltm.network.options.",
)


class Field(NamedTuple):
    """The schema of one config key."""

    validator: Validator
    default: JsonValue


def get_learner_section(learner: str) -> str:
    """Returns the name of the section of `stm` that configures the learner `stm.learner`."""
    return learner if learner in LEARNERS else "plugin"


def flatten_config(nested: Mapping[str, Any] | ConfigDict, prefix: str = "") -> FlatConfig:
    """Returns the leaves of `nested` by dotted key, with `prefix` prepended to every key."""
    flat_config: FlatConfig = {}
    for key, value in nested.items():
        if isinstance(value, Mapping | ConfigDict) and not is_option_value(f"{prefix}{key}", value):
            flat_config |= flatten_config(value, f"{prefix}{key}.")
        else:
            flat_config[f"{prefix}{key}"] = value
    return flat_config


def nest_config(flat_config: FlatConfig) -> dict[str, Any]:
    """Inverts `flatten_config`. The `options` sections of the plug-ins are always present."""
    nested: dict[str, Any] = {"memory": {"options": {}}, "generator": {"options": {}}}
    for key, value in flat_config.items():
        *path, leaf = key.split(".")
        section = nested
        for name in path:
            section = section.setdefault(name, {})
        section[leaf] = value
        if key.endswith(".optimiser.name"):  # A locked config accepts no new section.
            for name in OPTION_SECTIONS:
                section.setdefault(name, {})
    if "learner" in nested.get("stm", {}):
        nested["stm"].setdefault("options", {})
    return nested


_BOOLEAN = validators.validate_boolean
_COUNT = make_integer_validator(1)
_COUNT_OR_ZERO = make_integer_validator(0)
_COUNT_OR_ALL = make_count_validator("all")
_FRACTION = make_float_validator(0, 1)
_POSITIVE_FRACTION = make_float_validator(0, 1, exclude_minimum=True)
_SPLIT_FRACTION = make_float_validator(0, 0.9, exclude_minimum=True)
_POSITIVE = make_float_validator(0, exclude_minimum=True)
_NON_NEGATIVE = make_float_validator(0)
_DECAY = validators.validate_decay
_WIDTHS = validators.validate_layer_widths
_CONV_LAYERS = validators.validate_conv_layers
_WEIGHTING = make_choice_validator(("alpha", "equal", "sum"))
_NETWORK_KIND = make_choice_validator((DEFAULT_NETWORK, *NETWORKS), allow_plugin=True)


def _make_optimizer_fields(
    name: str,
    learning_rate: float,
    *,
    anneal: bool = False,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    clip_norm: float = 0.0,
) -> dict[str, Field]:
    """Returns the fields of an `optimiser` section, with the arguments as their defaults."""
    return {
        "name": Field(make_choice_validator(OPTIMIZERS, allow_plugin=True), name),
        "learning_rate": Field(_POSITIVE, learning_rate),
        "anneal": Field(_BOOLEAN, anneal),
        "beta1": Field(_DECAY, beta1),
        "beta2": Field(_DECAY, beta2),
        "epsilon": Field(_POSITIVE, epsilon),
        "clip_norm": Field(_NON_NEGATIVE, clip_norm),
        "weight_decay": Field(_NON_NEGATIVE, 0.0),
        "schedule": Field(make_choice_validator(("auto", *SCHEDULES), allow_plugin=True), "auto"),
    }


def _with_defaults(fields: dict[str, Field], defaults: Mapping[str, Any]) -> dict[str, Field]:
    """Returns `fields` with some defaults replaced, for a domain where they differ."""
    return fields | {
        key: fields[key]._replace(default=default)
        for key, default in flatten_config(defaults).items()
    }


_COMMON_FIELDS = flatten_config(
    {
        # Required: it selects the defaults of the other keys.
        "domain": Field(
            make_choice_validator(("games", "images", "tables", "density", "consolidation")), None
        ),
        "condition": Field(validators.validate_string, "repr"),
        "base": Field(validators.validate_string, "atari"),
        "seed": Field(_COUNT_OR_ZERO, 0),
        "generator": {
            "steps": Field(_COUNT, 100_000),
            "chunk_steps": Field(_COUNT, 20),
            "rbm": {
                "hidden": Field(_COUNT, 20),
                "learning_rate": Field(_POSITIVE, 0.5),
                "momentum": Field(_DECAY, 0.9),
                "sample_hidden": Field(_BOOLEAN, False),
                "oscillations": Field(_COUNT, 100),
            },
        },
        "checkpoint": {"every_seconds": Field(_NON_NEGATIVE, 600.0)},
    }
)
_MIXTURE_FIELDS = {
    "generator.mixture.components": Field(_COUNT, 32),
    "generator.mixture.least_items": Field(make_integer_validator(2), 10),
}
_RBM_SAMPLER_FIELDS = {
    "generator.rbm.sampler": Field(
        make_choice_validator(("euclidean", "mse", "relaxation")), "euclidean"
    ),
    "generator.rbm.most_draws": Field(_COUNT, 1_000),
}
# For the domains that train on a sequence of tasks: games, images and tables.
_SEQUENCE_FIELDS = flatten_config(
    {
        **_COMMON_FIELDS,
        **_MIXTURE_FIELDS,
        **_RBM_SAMPLER_FIELDS,
        "precision": Field(make_choice_validator(("float32", "bfloat16")), "float32"),
        "memory": {
            "kind": Field(make_choice_validator(MEMORIES, allow_plugin=True), "pseudo"),
            "pool_size": Field(_COUNT, 250_000),
            "capacity": Field(validators.validate_capacity, 600),
            "ewc": {
                "strength": Field(_NON_NEGATIVE, 300.0),
                "decay": Field(_FRACTION, 0.99),
                "fisher_items": Field(_COUNT, 3_200),
            },
            "si": {"strength": Field(_NON_NEGATIVE, 1.0), "damping": Field(_POSITIVE, 0.1)},
            "packnet": {
                "prune_fraction": Field(_DECAY, 0.75),
                "retrain_fraction": Field(_SPLIT_FRACTION, 0.33),
            },
        },
        "generator": {
            "kind": Field(make_choice_validator(GENERATORS, allow_plugin=True), "wgan"),
            "batch_size": Field(make_integer_validator(2), 100),
            "latents": Field(_COUNT, 100),
            "init": Field(make_choice_validator(("dcgan", "lecun")), "dcgan"),
            "warm_start": Field(_BOOLEAN, False),
            "slots": Field(make_integer_validator(1, 1_000), 1),
            "tiles": {
                "size": Field(_COUNT, 7),
                "codes": Field(make_integer_validator(2), 128),
                "features": Field(_COUNT, 16),
                "width": Field(_COUNT, 64),
                "least_items": Field(_COUNT, 5),
                "blur": Field(make_float_validator(0, 0.33), 0.0),
            },
            "network": {
                "dense": Field(_WIDTHS, ()),
                "deconv": Field(_CONV_LAYERS, ((256, 5, 3), (256, 5, 2), (128, 5, 2), (64, 5, 1))),
                "output_shift": Field(make_float_validator(), 0.0),
            },
            "critic": {
                "conv": Field(_CONV_LAYERS, ((64, 5, 3), (128, 5, 2), (256, 5, 2))),
                "dense": Field(_WIDTHS, ()),
            },
            "pixel_noise": Field(_NON_NEGATIVE, 10.0),
            "penalty_weight": Field(_NON_NEGATIVE, 10.0),
            "drift_weight": Field(_NON_NEGATIVE, 1e-6),
            "optimiser": _make_optimizer_fields("adam", 1e-3, beta1=0.0, beta2=0.99),
            "dcgan": {
                "generator_updates": Field(_COUNT, 2),
                "kernels": Field(_COUNT_OR_ZERO, 100),
                "kernel_size": Field(_COUNT, 5),
            },
            "vae": {"dense": Field(_WIDTHS, (400, 400))},
            "grim": {
                "layer": Field(_COUNT, 2),
                "beta": Field(_NON_NEGATIVE, 1000.0),
                "noise": Field(_NON_NEGATIVE, 0.33),
                "critic": {
                    "conv": Field(_CONV_LAYERS, ((64, 5, 1), (128, 5, 1), (256, 5, 1))),
                    "dense": Field(_WIDTHS, ()),
                },
                "mismatch": Field(_BOOLEAN, False),
            },
        },
    }
)

_AGENT_PHASE_FIELDS = {
    "steps": Field(_COUNT, 20_000_000),
    "chunk_steps": Field(_COUNT, 10_000),
    "best_window": Field(_BOOLEAN, True),
    "window_steps": Field(_COUNT, 250_000),
    "network": {
        "kind": Field(_NETWORK_KIND, DEFAULT_NETWORK),
        "conv": Field(_CONV_LAYERS, ((32, 8, 4), (64, 4, 2), (64, 3, 1))),
        "residual_blocks": Field(make_integer_validator(0, 100), 0),
        "dense": Field(_WIDTHS, (512,)),
        "centre_rows": Field(_BOOLEAN, False),
        "layer_norm": Field(_BOOLEAN, False),
        "init": Field(make_choice_validator(("thesis", "he")), "thesis"),
    },
}
_REPLAY_LEARNER_FIELDS = {
    "envs": Field(_COUNT, 16),
    "rollout": Field(_COUNT, 1),
    "batch_size": Field(_COUNT, 32),
    "replay_size": Field(_COUNT, 200_000),
    "warmup_steps": Field(_COUNT_OR_ZERO, 50_000),
    "update_every": Field(_COUNT, 4),
    "optimiser": _make_optimizer_fields(
        "rmsprop", 2.5e-4, beta1=0.0, beta2=0.99, epsilon=1e-6, clip_norm=10.0
    ),
}
_OFF_POLICY_FIELDS = {
    **_REPLAY_LEARNER_FIELDS,
    "discount": Field(_FRACTION, 0.99),
    "clip_rewards": Field(_BOOLEAN, True),
    "loss_reduction": Field(make_choice_validator(("sum", "mean")), "sum"),
    "final_epsilon": Field(_FRACTION, 0.1),
    "exploration_steps": Field(_COUNT, 1_000_000),
}
_ROLLOUT_LEARNER_FIELDS = {
    "envs": Field(_COUNT, 128),
    "rollout": Field(_COUNT, 8),
    "batch_size": Field(_COUNT, 128),
    "epochs": Field(_COUNT, 1),
    "discount": Field(_FRACTION, 0.99),
    "reward_unit": Field(_POSITIVE, 100.0),
    "optimiser": _make_optimizer_fields("adam", 5e-4, anneal=True, clip_norm=10.0),
}
_GAME_FIELDS = flatten_config(
    {
        "memory.clear": {
            "unroll_length": Field(_COUNT, 8),
            "policy_cloning": Field(_NON_NEGATIVE, 0.01),
            "value_cloning": Field(_NON_NEGATIVE, 0.005),
            "critic_weight": Field(_NON_NEGATIVE, 0.25),
            "entropy_weight": Field(_NON_NEGATIVE, 0.01),
            "trace_decay": Field(_FRACTION, 0.65),
        },
        "dual_memory": Field(_BOOLEAN, True),
        "env": {
            "sticky_actions": Field(_FRACTION, 0.0),
            "replace_invalid_actions": Field(_BOOLEAN, True),
        },
        "gym": {
            "inputs": Field(make_count_validator("auto"), "auto"),
            "actions": Field(make_count_validator("auto"), "auto"),
            "image_size": Field(_COUNT, 84),
            "subprocesses": Field(_BOOLEAN, False),
        },
        "stm": {
            **_AGENT_PHASE_FIELDS,
            "learner": Field(make_choice_validator(LEARNERS, allow_plugin=True), "dqn"),
            "init": Field(make_choice_validator(("fresh", "ltm", "trunk")), "ltm"),
            "centre_inputs": Field(_BOOLEAN, False),
            "dqn": {**_OFF_POLICY_FIELDS, "target_every": Field(_COUNT, 5_000)},
            "actor_critic": {
                **_OFF_POLICY_FIELDS,
                "policy_weight": Field(_POSITIVE, 0.5),
                "entropy": {
                    "first_weight": Field(_NON_NEGATIVE, 0.01),
                    "final_weight": Field(_NON_NEGATIVE, 0.001),
                    "steps": Field(_COUNT, 8_000_000),
                },
            },
            "pqn": {
                "envs": Field(_COUNT, 32),
                "rollout": Field(_COUNT, 32),
                "batch_size": Field(_COUNT, 64),
                "epochs": Field(_COUNT, 1),
                "discount": Field(_FRACTION, 0.99),
                "reward_unit": Field(_POSITIVE, 100.0),
                "trace_decay": Field(_FRACTION, 0.8),
                "final_epsilon": Field(_FRACTION, 0.02),
                "exploration_share": Field(_POSITIVE_FRACTION, 0.1),
                "optimiser": _make_optimizer_fields("radam", 5e-4, anneal=True, clip_norm=10.0),
            },
            "vtrace": {
                **_ROLLOUT_LEARNER_FIELDS,
                "critic_weight": Field(_NON_NEGATIVE, 0.25),
                "entropy_weight": Field(_NON_NEGATIVE, 0.01),
            },
            "plugin": _ROLLOUT_LEARNER_FIELDS,
        },
        "ltm": {
            **_AGENT_PHASE_FIELDS,
            **_REPLAY_LEARNER_FIELDS,
            "joint": Field(_BOOLEAN, False),
            "player": Field(make_choice_validator(("ltm", "teacher")), "ltm"),
            "epsilon": Field(_FRACTION, 0.1),
            "target": Field(
                make_choice_validator(("q", "standardised_q", "advantage", "policy")), "q"
            ),
            "value_weight": Field(_FRACTION, 0.8),
            "states": Field(make_choice_validator(("real", "generated")), "real"),
            "copy_first": Field(_BOOLEAN, True),
            "statistics_steps": Field(_COUNT, 32_000),
            "weighting": Field(_WEIGHTING, "alpha"),
            "alpha": Field(_FRACTION, 0.55),
        },
        "eval": {
            "episodes": Field(_COUNT, 30),
            "epsilon": Field(_FRACTION, 0.05),
            "max_steps": Field(_COUNT, 4_500),
            "stm_points": Field(_COUNT, 20),
            "ltm_points": Field(_COUNT, 20),
        },
        "analysis": {
            "states": Field(make_integer_validator(4), 20_000),
            "fisher_items": Field(_COUNT, 3_200),
            "mmd_trials": Field(_COUNT, 10),
            "mmd_items": Field(make_integer_validator(2), 100),
        },
    }
)

_CLASSIFICATION_FIELDS = flatten_config(
    {
        "data": {
            "scenario": Field(make_choice_validator(("class", "domain", "task")), "class"),
            "classes_per_task": Field(data_options.validate_class_counts, "all"),
            "shuffle_classes": Field(_BOOLEAN, False),
            "max_items": Field(_COUNT_OR_ALL, 50_000),
            "max_test_items": Field(_COUNT_OR_ALL, 10_000),
            "validation_share": Field(make_float_validator(0, 0.9), 0.25),
            "test_share": Field(_SPLIT_FRACTION, 0.2),
        },
        "ltm": {
            "network": {
                "kind": Field(_NETWORK_KIND, DEFAULT_NETWORK),
                "dense": Field(_WIDTHS, (512, 384)),
                "task_gains": Field(_BOOLEAN, False),
                "spare_tasks": Field(make_integer_validator(0, 1_000), 10),
            },
            "joint": Field(_BOOLEAN, False),
            "steps": Field(_COUNT, 100_000),
            "epochs": Field(_COUNT_OR_ZERO, 0),
            "chunk_steps": Field(make_count_validator("epoch"), "epoch"),
            "patience": Field(make_count_validator("never"), 10),
            "batch_size": Field(_COUNT, 256),
            "fill_batch": Field(_BOOLEAN, True),
            "temperature": Field(_NON_NEGATIVE, 0.0),
            "order_weight": Field(_NON_NEGATIVE, 0.0),
            "margin": Field(_NON_NEGATIVE, 0.0),
            "optimiser": _make_optimizer_fields("adam", 1e-3),
            "later_rate_factor": Field(_POSITIVE, 0.1),
            "later_steps_factor": Field(_POSITIVE, 1.0),
            "weighting": Field(_WEIGHTING, "sum"),
            "alpha": Field(_FRACTION, 0.5),
        },
        "memory": {
            "batch_size": Field(make_count_validator("ltm"), "ltm"),
            "temperature": Field(_POSITIVE, 2.0),
            "derpp": {
                "logit_weight": Field(_NON_NEGATIVE, 0.1),
                "label_weight": Field(_NON_NEGATIVE, 0.5),
            },
        },
        "generator": {"sees_validation": Field(_BOOLEAN, True)},
    }
)
_IMAGE_FIELDS = {
    "data.size": Field(make_integer_validator(1, 512), 32),
    "data.channels": Field(validators.make_integer_choice_validator(1, 3), 3),
    "data.pad": Field(validators.validate_substrings, ("mnist",)),
    "data.crop_share": Field(_POSITIVE_FRACTION, 0.75),
    "data.crop_padding": Field(make_integer_validator(0, 512), 0),
    "data.flip": Field(validators.validate_substrings, ("cifar",)),
    "data.brightness": Field(_NON_NEGATIVE, 63.0),
    "data.contrast": Field(_FRACTION, 0.8),
    "data.standardise": Field(_BOOLEAN, True),
    "memory.bir.latents": Field(_COUNT, 100),
    "memory.bir.dense": Field(_WIDTHS, (400, 400)),
    "memory.bir.gating": Field(_DECAY, 0.1),
    "data.channel_means": Field(data_options.validate_channel_means, ()),
    "data.channel_stds": Field(data_options.validate_channel_stds, ()),
    "data.permutations": Field(make_integer_validator(0, 1_000), 0),
    "ltm.network.blocks": Field(validators.validate_conv_blocks, ((128, 128), (256, 256))),
}
_IMAGE_DEFAULTS = {
    "condition": "pseudo-rec",
    "base": "images",
    "memory": {"pool_size": 50_000, "capacity": 1_500, "ewc.strength": 81_000.0},
    "generator": {
        "kind": "dcgan",
        "steps": 25_000,
        "chunk_steps": 100,
        "network.deconv": ((512, 5, 2), (256, 5, 2), (128, 5, 2), (64, 5, 2)),
        "critic.conv": ((64, 5, 2), (128, 5, 2), (256, 5, 2), (512, 5, 2)),
        "pixel_noise": 0.0,
        "optimiser": {"learning_rate": 2e-4, "beta1": 0.5, "beta2": 0.999},
    },
}

_TABLE_SOURCE_FIELDS = {
    "data.header": Field(validators.validate_boolean_or_auto, "auto"),
    "data.decimal": Field(make_choice_validator(("auto", ".", ",")), "auto"),
    "data.label": Field(validators.validate_column, "last"),
    "data.columns": Field(validators.validate_columns, ()),
    "data.ignore": Field(validators.validate_columns, ()),
    "data.synthetic_rows": Field(make_integer_validator(20, 1_000_000), 1_500),
}
_TABLE_FIELDS = _TABLE_SOURCE_FIELDS | {
    "data.spare_categories": Field(make_integer_validator(0, 1_000), 16),
    "ltm.network.rbm_layer": Field(_BOOLEAN, False),
}
_TABLE_DEFAULTS = {
    "condition": "mixture",
    "base": "table",
    "data": {
        "scenario": "task",
        "max_items": "all",
        "max_test_items": "all",
        "validation_share": 0.15,
    },
    "ltm": {
        "network.dense": (128, 128),
        "steps": 4_000,
        "chunk_steps": 100,
        "batch_size": 64,
        "fill_batch": False,
        "optimiser": {"learning_rate": 3e-3, "anneal": True},
        "later_rate_factor": 1.0,
        "weighting": "equal",
    },
    "memory": {
        "pool_size": 20_000,
        "capacity": "generator",
        "ewc": {"strength": 100.0, "fisher_items": 512},
    },
    "generator": {
        "kind": "mixture",
        "steps": 200,
        "chunk_steps": 100,
        "batch_size": 1_024,
        "latents": 16,
        "init": "lecun",
        "sees_validation": False,
        "network": {"dense": (64, 64), "deconv": ()},
        "critic": {"conv": (), "dense": (64, 64)},
        "pixel_noise": 0.0,
        "optimiser": {"beta1": 0.5, "beta2": 0.999},
        "dcgan": {"generator_updates": 1, "kernels": 0},
        "grim": {"beta": 1.0, "critic": {"conv": (), "dense": (64,)}},
        "vae.dense": (64, 64),
    },
}

_STUDY_DEFAULTS = {
    "condition": "paper",
    "generator.steps": 5_000,
    "checkpoint.every_seconds": 120.0,
}
_DENSITY_FIELDS = {
    "data.balance": Field(_BOOLEAN, True),
    "study.draws": Field(make_integer_validator(1, 10_000_000), 2_000),
    "study.mixture_steps": Field(_COUNT, 100),
    "study.trials": Field(_COUNT, 10),
    "study.permutations": Field(make_integer_validator(19), 999),
}
_DENSITY_DEFAULTS = _STUDY_DEFAULTS | {
    "base": "rbm_density",
    "data": {"label": "1", "columns": ("18", "20", "22"), "synthetic_rows": 1_000},
    "generator.chunk_steps": 500,
}
_CONSOLIDATION_FIELDS = {
    "data.train_items": Field(make_integer_validator(2), 80),
    "data.validation_items": Field(_COUNT, 20),
    "data.test_items": Field(_COUNT, 1_000),
    "study.runs": Field(make_integer_validator(2), 4),
    "study.warm_start": Field(_BOOLEAN, True),
    "ltm.hidden": Field(_COUNT, 19),
    "ltm.steps": Field(_COUNT, 500_000),
    "ltm.chunk_steps": Field(_COUNT, 25_000),
    "ltm.validate_every": Field(_COUNT, 100),
    "ltm.learning_rate": Field(_POSITIVE, 0.05),
    "ltm.momentum": Field(_DECAY, 0.9),
}
_CONSOLIDATION_DEFAULTS = _STUDY_DEFAULTS | {
    "base": "rbm_consolidation",
    "generator.chunk_steps": 1_000,
}

# Fields by domain and dotted key. The `tasks` key is validated in task_entries.py.
SCHEMA: dict[str, dict[str, Field]] = {
    "games": _SEQUENCE_FIELDS | _GAME_FIELDS,
    "images": _with_defaults(
        _SEQUENCE_FIELDS | _CLASSIFICATION_FIELDS | _IMAGE_FIELDS, _IMAGE_DEFAULTS
    ),
    "tables": _with_defaults(
        _SEQUENCE_FIELDS | _CLASSIFICATION_FIELDS | _TABLE_FIELDS, _TABLE_DEFAULTS
    ),
    "density": _with_defaults(
        _COMMON_FIELDS | _MIXTURE_FIELDS | _TABLE_SOURCE_FIELDS | _DENSITY_FIELDS, _DENSITY_DEFAULTS
    ),
    "consolidation": _with_defaults(
        _COMMON_FIELDS | _RBM_SAMPLER_FIELDS | _CONSOLIDATION_FIELDS, _CONSOLIDATION_DEFAULTS
    ),
}


def get_domain(flat_config: FlatConfig) -> str:
    """Returns the config's `domain`. Raises a `UserError` if it is missing or unknown."""
    if "domain" not in flat_config:
        raise UserError(
            f"The config lacks the required key domain. Set it to one of {', '.join(SCHEMA)}, or"
            " start from repr_jax.get_config(NAME)."
        )
    return _COMMON_FIELDS["domain"].validator("domain", flat_config["domain"])


def fill_defaults(flat_config: FlatConfig) -> FlatConfig:
    """Adds the default of every key that a config lacks. Validates nothing.

    Args:
        flat_config: Values by dotted key. It is not modified.

    Returns:
        The completed config, or `flat_config` itself if its `domain` is missing or unknown. Added
        values are as config.json stores them, with lists for tuples, so that a completed stored
        config compares equal to one that was stored complete.
    """
    domain = flat_config.get("domain")
    if not isinstance(domain, str) or domain not in SCHEMA:
        return flat_config
    defaults = {
        key: field.default for key, field in SCHEMA[domain].items() if key not in flat_config
    }
    return flat_config | json.loads(json.dumps(defaults))


def validate_values(flat_config: FlatConfig, domain: str) -> FlatConfig:
    """Validates every value independently of the others.

    Args:
        flat_config: Any subset of the domain's keys, without `tasks`.
        domain: A key of `SCHEMA`.

    Returns:
        The same keys, with every value in its canonical type.

    Raises:
        UserError: If a key is not in the domain, or a value is invalid.
    """
    fields = SCHEMA[domain]
    sections = {key.partition(".")[0] for key in fields}
    validated = {}
    for key, value in flat_config.items():
        if key in fields:
            validated[key] = fields[key].validator(key, value)
        elif is_optimizer_option(key, fields):
            validated[key] = validators.validate_option(key, value)
        elif key.startswith(ENV_OPTION_PREFIX) and "env" in sections:
            validated[key] = encode_option(key, value)
        elif key.startswith(_OPTION_PREFIXES) and key.partition(".")[0] in sections:
            validated[key] = validators.validate_option(key, value)
        else:
            raise _make_unknown_key_error(key, domain)
    return validated


def _make_unknown_key_error(key: str, domain: str) -> UserError:
    for other_domain, fields in SCHEMA.items():
        if key in fields:
            return UserError(f"{key} is a key for {other_domain}, and this config is for {domain}.")
    return make_unknown_name_error("key", key, [*SCHEMA[domain], "tasks"])
