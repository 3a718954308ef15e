"""Split CIFAR-10: five tasks of two classes, class-incremental, on Mammoth's protocol.

    repr-jax train --config=split_cifar10 --workdir=workdirs/split_cifar10

Time and scores: not measured. It needs an accelerator; `split_cifar10_cpu` does not.
docs/benchmarks.md describes the protocol.
"""

from ml_collections import ConfigDict
from repr_jax.configs import images_cpu

import repr_jax
from repr_jax.config.conditions import make_default_conditions
from repr_jax.config.schema import flatten_config

_LOW_RATE = {"ltm.optimiser.learning_rate": 0.03}

# The baselines have Mammoth's hyperparameters for a buffer of 500, where it has any.
CONDITIONS = {
    **make_default_conditions("std reh reh-limit joint er"),
    "er-ace": _LOW_RATE,
    "derpp": _LOW_RATE | {"memory.derpp.logit_weight": 0.2},
    "agem": _LOW_RATE,
    "lwf": _LOW_RATE,
    "si": _LOW_RATE | {"memory.si": {"strength": 0.5, "damping": 1}},
    # The hyperparameters of images_cpu, with one slot per task.
    "repr-plus": flatten_config(images_cpu.CONDITIONS["repr-plus"])
    | {"generator.slots": 5, "ltm.later_rate_factor": 1},
}
DEFAULT_CONDITION = "repr-plus"


def get_config() -> ConfigDict:
    return repr_jax.get_config(
        "images_cpu:std",
        allow_unused=True,
        tasks="tfds/cifar10",
        data={
            "classes_per_task": 2,
            "validation_share": 0,
            "pad": (),
            "crop_share": 1,
            "crop_padding": 4,
            "flip": ("all",),
            "brightness": 0,
            "contrast": 0,
            "standardise": False,
            "channel_means": (0.4914, 0.4822, 0.4465),
            "channel_stds": (0.2470, 0.2435, 0.2615),
        },
        ltm={
            "network": {"kind": "resnet18", "spare_tasks": 0},
            "epochs": 50,
            "chunk_steps": "epoch",
            "patience": "never",
            "batch_size": 32,
            "fill_batch": False,
            "optimiser": {"name": "sgd", "learning_rate": 0.1, "beta1": 0, "anneal": False},
            "later_rate_factor": 1,
            "later_steps_factor": 1,
            "weighting": "alpha",
            "alpha": 0.5,  # The mean loss over a new batch and a rehearsed one.
        },
        memory={"capacity": 500},
    )
