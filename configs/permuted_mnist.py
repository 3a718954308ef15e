"""Permuted MNIST: ten pixel permutations, domain-incremental, on van de Ven's protocol.

    repr-jax train --config=permuted_mnist --workdir=workdirs/permuted_mnist

`data.permutations` is the number of tasks, and `data.scenario` may be `task` or `class`.

Time and scores: not measured. docs/benchmarks.md describes the protocol.
"""

from ml_collections import ConfigDict
from repr_jax.configs import split_mnist

import repr_jax
from repr_jax.config.conditions import make_default_conditions
from repr_jax.config.schema import flatten_config

CONDITIONS = {
    **make_default_conditions("std reh reh-limit dgr joint er er-ace derpp agem lwf"),
    # The values that van de Ven et al. selected for the domain-incremental scenario.
    "ewc": {"memory.ewc.strength": 100, "ltm.network.task_gains": False},
    "si": {"memory.si.strength": 10},
    "bir": {"memory.bir": {"dense": (1_000, 1_000), "gating": 0.5}},
    # The hyperparameters of split_mnist, with one slot per task and patches that divide 32.
    "repr-plus": flatten_config(split_mnist.CONDITIONS["repr-plus"])
    | {"generator.slots": 10, "generator.tiles.size": 8},
}
DEFAULT_CONDITION = "repr-plus"


def get_config() -> ConfigDict:
    return repr_jax.get_config(
        "split_mnist:dgr",
        allow_unused=True,
        data={
            "size": 32,
            "pad": ("all",),
            "scenario": "domain",
            "permutations": 10,
            "classes_per_task": "all",
            "shuffle_classes": False,
            "validation_share": 0,
        },
        ltm={
            "network": {"dense": (1_000, 1_000), "spare_tasks": 0},
            "steps": 5_000,
            "optimiser": {"learning_rate": 1e-4},
        },
        memory={"capacity": 1_000},
        generator={
            "steps": 5_000,
            "vae": {"dense": (1_000, 1_000)},
            "optimiser": {"learning_rate": 1e-4},
        },
    )
