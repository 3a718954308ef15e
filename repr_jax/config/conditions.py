"""Conditions: named sets of config overrides. No training code branches on a condition's name.

The overrides here define each condition. A config's `CONDITIONS` lists the conditions that it
supports, and adds the hyperparameters for its scale.
"""

from typing import NamedTuple

from repr_jax.utils.types import FlatConfig, JsonDict


class Condition(NamedTuple):
    """A condition's description for `repr-jax list`, and the overrides that define it."""

    description: str
    overrides: FlatConfig

    def with_overrides(self, description: str, *overrides: FlatConfig) -> "Condition":
        """Returns a variant of this condition. Later `overrides` take precedence."""
        merged = dict(self.overrides)
        for override in overrides:
            merged |= override
        return Condition(description, merged)


# The tiles generator's hyperparameters at every scale. They do not define repr-plus, so overriding
# them leaves the condition's label unchanged.
TILE_TRAINING: JsonDict = {
    "warm_start": False,
    "batch_size": 64,
    "optimiser": {"learning_rate": 5e-3, "anneal": True, "beta1": 0.9, "beta2": 0.99},
}

_REAL_MEMORY = {"memory.kind": "real"}
_LIMITED_MEMORY = {"memory.kind": "limited"}
_PSEUDO_MEMORY = {"memory.kind": "pseudo"}
_EWC_MEMORY = {"memory.kind": "ewc", "ltm.weighting": "sum"}
_ONLINE_EWC_MEMORY = {"memory.kind": "online_ewc", "ltm.weighting": "sum"}
_TILES_MEMORY = {"memory.kind": "pseudo", "generator.kind": "tiles"}
_PACKNET_DESCRIPTION = "PackNet: a pruned and frozen subnetwork for each task."
_PACKNET_CLASSIFIER = {"memory.kind": "packnet", "data.scenario": "task", "ltm.patience": "never"}
_TILES_DESCRIPTION = "Ours: a patch codebook with an autoregressive prior."

_STANDARDISED_TARGET = {"ltm.target": "standardised_q"}
_POLICY_TARGET = {"ltm.target": "policy"}
_REVERSED_TASKS = {"tasks": ("atari/jamesbond", "atari/boxing", "atari/road_runner")}
_FROM_SCRATCH = {
    **_STANDARDISED_TARGET,
    "memory.kind": "none",
    "ltm.states": "generated",
    "ltm.copy_first": False,
}

_STD = Condition(
    "Sequential training with no memory: the lower bound.",
    {
        "memory.kind": "none",
        "dual_memory": True,
        "ltm.joint": False,
        "ltm.states": "real",
        "ltm.copy_first": True,
    },
)
_REH = _STD.with_overrides("Rehearsal of all real states: the upper bound.", _REAL_MEMORY)
_REPR = _STD.with_overrides(
    "RePR: pseudo-rehearsal with a WGAN-GP.", _PSEUDO_MEMORY, {"generator.kind": "wgan"}
)
_GRIM_REPR = _REPR.with_overrides(
    "GRIm-RePR: RePR with a second critic on the LTM's activations.", {"generator.kind": "grim"}
)
_EWC = _STD.with_overrides("Elastic weight consolidation (EWC).", _EWC_MEMORY)
_ONLINE_EWC = _STD.with_overrides("Online EWC: one running Fisher estimate.", _ONLINE_EWC_MEMORY)
_AC_REPR = _REPR.with_overrides(
    "RePR with actor-critic agents.", _POLICY_TARGET, {"stm.learner": "actor_critic"}
)
_GRIM_FROM_SCRATCH = _GRIM_REPR.with_overrides(
    "Distillation into a new agent on GRIm's pseudo-items only.",
    _FROM_SCRATCH,
    {"generator.grim.mismatch": False},
)
_GAME_CONDITIONS = {
    "std": _STD,
    "reh": _REH,
    "reh-limit": _STD.with_overrides("Real states at an equal memory budget.", _LIMITED_MEMORY),
    "reh-compressed": _STD.with_overrides(
        "reh-limit with lossless compression.", {"memory.kind": "compressed"}
    ),
    "repr": _REPR,
    "grim-repr": _GRIM_REPR,
    "repr-plus": _STD.with_overrides(_TILES_DESCRIPTION, _TILES_MEMORY),
    "mixture": _REPR.with_overrides("RePR with a Gaussian mixture.", {"generator.kind": "mixture"}),
    "pr": _REPR.with_overrides(
        "RePR with no STM: the LTM trains on rewards.", {"dual_memory": False, "ltm.target": "q"}
    ),
    "dgdmn": _REPR.with_overrides(
        "RePR that distils on states from a short-term GAN.", {"ltm.states": "generated"}
    ),
    "clear": _STD.with_overrides(
        "CLEAR: off-policy learning and cloning on a reservoir of unrolls.",
        {"memory.kind": "clear", "dual_memory": False},
    ),
    "ewc": _EWC,
    "online-ewc": _ONLINE_EWC,
    "packnet": _STD.with_overrides(
        _PACKNET_DESCRIPTION,
        {"memory.kind": "packnet", "dual_memory": False, "stm.best_window": False},
    ),
    "std-policy": _STD.with_overrides("std, distilling only the policy.", _POLICY_TARGET),
    "ewc-policy": _EWC.with_overrides("ewc, distilling only the policy.", _POLICY_TARGET),
    "online-ewc-policy": _ONLINE_EWC.with_overrides(
        "online-ewc, distilling only the policy.", _POLICY_TARGET
    ),
    "progress-compress": _ONLINE_EWC.with_overrides(
        "Progress & Compress: online-ewc-policy, with an STM that reads the LTM's features.",
        _POLICY_TARGET,
        {"memory.kind": "progress_compress", "stm.init": "fresh"},
    ),
    "joint": _STD.with_overrides(
        "Distillation from all the teachers at once: the upper bound.", {"ltm.joint": True}
    ),
    "repr-policy": _REPR.with_overrides("repr, distilling only the policy.", _POLICY_TARGET),
    "ac-repr": _AC_REPR,
    "reh-norm": _REH.with_overrides("reh, with standardised Q-values.", _STANDARDISED_TARGET),
    "repr-norm": _REPR.with_overrides("repr, with standardised Q-values.", _STANDARDISED_TARGET),
    "grim-repr-norm": _GRIM_REPR.with_overrides(
        "grim-repr, with standardised Q-values.", _STANDARDISED_TARGET
    ),
    "reh-rev": _REH.with_overrides("reh, with the task order reversed.", _REVERSED_TASKS),
    "repr-rev": _REPR.with_overrides("repr, with the task order reversed.", _REVERSED_TASKS),
    "repr-partial": _REPR.with_overrides(
        "A repeated task's STM is initialised from the LTM's Q-network.",
        {"ltm.target": "q", "stm.init": "ltm"},
    ),
    "repr-partial-policy": _REPR.with_overrides(
        "repr-partial, distilling only the policy.", _POLICY_TARGET, {"stm.init": "trunk"}
    ),
    "ac-repr-partial": _AC_REPR.with_overrides(
        "A repeated task's STM is initialised from the LTM's actor-critic.", {"stm.init": "ltm"}
    ),
    "ac-repr-partial-policy": _AC_REPR.with_overrides(
        "ac-repr-partial, distilling only the actor.",
        {"stm.init": "trunk", "ltm.value_weight": 0.0},
    ),
    "repr-norm-scratch": _REPR.with_overrides(
        "Distillation into a new agent on RePR's pseudo-items only.", _FROM_SCRATCH
    ),
    "grim-repr-norm-scratch": _GRIM_FROM_SCRATCH,
    "grim-repr-norm-scratch-mismatch": _GRIM_FROM_SCRATCH.with_overrides(
        "grim-repr-norm-scratch, with another teacher's activations.",
        {"generator.grim.mismatch": True},
    ),
}

CLASSIFIER_BASELINES = "er er-ace derpp agem lwf si"
"""The conditions from other papers that apply to both images and tables."""

_SHARED_HEAD = {"data.scenario": "domain"}
_IMAGE_STD = Condition(
    _STD.description, {"memory.kind": "none", "ltm.joint": False, "ltm.network.task_gains": False}
)
_IMAGE_EWC = _IMAGE_STD.with_overrides(
    "EWC with task-specific gains and biases.", _EWC_MEMORY, {"ltm.network.task_gains": True}
)
_IMAGE_ONLINE_EWC = _IMAGE_STD.with_overrides(_ONLINE_EWC.description, _ONLINE_EWC_MEMORY)
_IMAGE_CONDITIONS = {
    "std": _IMAGE_STD,
    "reh": _IMAGE_STD.with_overrides("Rehearsal of all real images.", _REAL_MEMORY),
    "reh-limit": _IMAGE_STD.with_overrides(
        "Rehearsal of a fixed number of real images.", _LIMITED_MEMORY
    ),
    "pseudo-rec": _IMAGE_STD.with_overrides(
        "Pseudo-Recursal: pseudo-rehearsal with a DCGAN.",
        _PSEUDO_MEMORY,
        {"generator.kind": "dcgan"},
    ),
    "repr-plus": _IMAGE_STD.with_overrides(_TILES_DESCRIPTION, _TILES_MEMORY),
    "noise": _IMAGE_STD.with_overrides(
        "Pseudo-rehearsal of uniform noise.", _PSEUDO_MEMORY, {"generator.kind": "noise"}
    ),
    "dgr": _IMAGE_STD.with_overrides(
        "Deep generative replay with a warm-started VAE.",
        _PSEUDO_MEMORY,
        {"generator.kind": "vae", "generator.warm_start": True},
    ),
    "ewc": _IMAGE_EWC,
    "online-ewc": _IMAGE_ONLINE_EWC,
    "ewc-c10": _IMAGE_EWC.with_overrides("ewc, with a shared output head.", _SHARED_HEAD),
    "online-ewc-c10": _IMAGE_ONLINE_EWC.with_overrides(
        "online-ewc, with a shared output head.", _SHARED_HEAD
    ),
    "er": _IMAGE_STD.with_overrides(
        "Experience replay from a reservoir.",
        {"memory.kind": "er", "ltm.weighting": "alpha", "ltm.alpha": 0.5},
    ),
    "er-ace": _IMAGE_STD.with_overrides(
        "er, with an asymmetric cross-entropy.", {"memory.kind": "er_ace", "ltm.weighting": "sum"}
    ),
    "derpp": _IMAGE_STD.with_overrides(
        "DER++: er that also replays stored logits.",
        {"memory.kind": "derpp", "ltm.weighting": "sum"},
    ),
    "agem": _IMAGE_STD.with_overrides(
        "A-GEM: gradients constrained by a buffer.", {"memory.kind": "agem"}
    ),
    "lwf": _IMAGE_STD.with_overrides("Learning without Forgetting.", {"memory.kind": "lwf"}),
    "si": _IMAGE_STD.with_overrides(
        "Synaptic intelligence.", {"memory.kind": "si", "ltm.weighting": "sum"}
    ),
    "bir": _IMAGE_STD.with_overrides("Brain-inspired replay.", {"memory.kind": "bir"}),
    "packnet": _IMAGE_STD.with_overrides(_PACKNET_DESCRIPTION, _PACKNET_CLASSIFIER),
    "joint": _IMAGE_STD.with_overrides(
        "Joint training on all tasks: the upper bound.", {"ltm.joint": True}
    ),
}

_TABLE_STD = _IMAGE_STD.with_overrides(_STD.description, {"ltm.network.rbm_layer": False})
_TABLE_RBM = _TABLE_STD.with_overrides(
    "Sweep rehearsal with an RBM.", _PSEUDO_MEMORY, {"generator.kind": "rbm"}
)
_TABLE_CONDITIONS = {
    "std": _TABLE_STD,
    "reh": _TABLE_STD.with_overrides("Rehearsal of all real rows.", _REAL_MEMORY),
    "reh-limit": _TABLE_STD.with_overrides("Real rows at an equal memory budget.", _LIMITED_MEMORY),
    "ewc": _TABLE_STD.with_overrides(_EWC.description, _EWC_MEMORY),
    **{
        name: _TABLE_STD.with_overrides(*_IMAGE_CONDITIONS[name])
        for name in ("online-ewc", "noise", "pseudo-rec", "joint", *CLASSIFIER_BASELINES.split())
    },
    "packnet": _TABLE_STD.with_overrides(_PACKNET_DESCRIPTION, _PACKNET_CLASSIFIER),
    "rbm": _TABLE_RBM,
    "rbm-layer": _TABLE_RBM.with_overrides(
        "rbm, with the RBM as the classifier's first layer.", {"ltm.network.rbm_layer": True}
    ),
    "mixture": _TABLE_STD.with_overrides(
        "Sweep rehearsal with a Gaussian mixture.", _PSEUDO_MEMORY, {"generator.kind": "mixture"}
    ),
}

_PAPER = Condition("A mean-field RBM, as in the paper.", {"generator.rbm.sample_hidden": False})
_SAMPLED = Condition(
    "An RBM trained with sampled hidden units.", {"generator.rbm.sample_hidden": True}
)

CONDITION_DEFINITIONS = {
    "games": _GAME_CONDITIONS,
    "images": _IMAGE_CONDITIONS,
    "tables": _TABLE_CONDITIONS,
    "density": {"paper": _PAPER, "sampled": _SAMPLED},
    "consolidation": {"paper": _PAPER},
}


def make_default_conditions(names: str) -> dict[str, FlatConfig]:
    """Returns `CONDITIONS` entries with no extra overrides, for the space-separated `names`."""
    return {name: {} for name in names.split()}
