"""Split CIFAR-10, sized for two CPU cores: a small convolutional network, trained with Adam.

    repr-jax train --config=split_cifar10_cpu --workdir=workdirs/split_cifar10_cpu

Time and scores: not measured for a whole run. Its scores are not comparable with published ones.
"""

from ml_collections import ConfigDict
from repr_jax.configs import split_cifar10

import repr_jax
from repr_jax.config.conditions import CLASSIFIER_BASELINES, make_default_conditions

CONDITIONS = {
    **make_default_conditions(f"std reh reh-limit joint {CLASSIFIER_BASELINES} bir"),
    "repr-plus": split_cifar10.CONDITIONS["repr-plus"] | {"generator.steps": 400},
}
DEFAULT_CONDITION = "repr-plus"


def get_config() -> ConfigDict:
    benchmark = split_cifar10.get_config()
    return repr_jax.get_config(
        "images_cpu:std",
        allow_unused=True,
        tasks=benchmark.tasks,
        data={**benchmark.data, "validation_share": 0.05},
        ltm={
            "network": {"blocks": ((16,), (32,), (64,)), "dense": (128,)},
            "steps": 1_000,
            "patience": "never",
            "batch_size": 32,
            "fill_batch": False,
            "later_rate_factor": 1,
            "later_steps_factor": 1,
            "weighting": "equal",
        },
        memory={"capacity": 500, "pool_size": 10_000},
    )
