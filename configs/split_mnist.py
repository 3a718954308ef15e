"""Five tasks of two digits, class-incremental, as in van de Ven, Tuytelaars and Tolias (2022).

    repr-jax train --config=split_mnist --workdir=workdirs/split_mnist

It splits whichever dataset `tasks` names.

Time: 2 minutes on two CPU cores.
Expected test accuracy: 96.5%; 91.1% with `dgr`, and 97.8% with `reh`.
"""

from ml_collections import ConfigDict
from repr_jax.configs import images

import repr_jax
from repr_jax.config.conditions import TILE_TRAINING, make_default_conditions

CONDITIONS = {
    **make_default_conditions("std reh reh-limit dgr online-ewc joint"),
    **make_default_conditions("er er-ace derpp agem lwf bir packnet"),
    # The strengths that van de Ven et al. selected for this scenario.
    "si": {"memory.si.strength": 5e3},
    "ewc": {"memory.ewc.strength": 1e9, "ltm.network.task_gains": False},
    "noise": images.CONDITIONS["noise"],
    "repr-plus": {
        "generator": {
            **TILE_TRAINING,
            "slots": 5,
            "steps": 1_000,
            "batch_size": 32,
            "optimiser": {**TILE_TRAINING["optimiser"], "learning_rate": 1e-2},
            "tiles": {"size": 7, "codes": 256, "features": 32, "width": 96},
        },
    },
    "pseudo-rec": {
        "generator.warm_start": False,
        "generator.batch_size": 64,
        "generator.optimiser.learning_rate": 5e-4,
        "generator.optimiser.beta1": 0.5,
    },
}
DEFAULT_CONDITION = "repr-plus"


def get_config() -> ConfigDict:
    config = repr_jax.get_config(
        "images_cpu:pseudo-rec",
        allow_unused=True,
        tasks="tfds/mnist",
        data={
            "size": 28,
            "channels": 1,
            "classes_per_task": 2,
            "shuffle_classes": True,
            "crop_share": 1,
            "flip": (),
            "brightness": 0,
            "contrast": 0,
            "standardise": False,
        },
        ltm={
            "network": {"blocks": (), "dense": (400, 400)},
            "steps": 2_000,
            "chunk_steps": 500,
            "patience": "never",
            "batch_size": 128,
            "fill_batch": False,
            "optimiser": {"learning_rate": 1e-3, "anneal": False},
            "later_rate_factor": 1,
            "later_steps_factor": 1,
            "weighting": "equal",
        },
        memory={"pool_size": 100_000, "capacity": 1_000},
        generator={
            "kind": "vae",
            "warm_start": True,
            "steps": 2_000,
            "chunk_steps": 500,
            "batch_size": 128,
            "network": {"deconv": ((64, 4, 2), (32, 4, 2))},
            "critic": {"conv": ((32, 4, 2), (64, 4, 2))},
            "optimiser": {"learning_rate": 1e-3, "beta1": 0.9},
        },
    )
    config.condition = "dgr"
    return config
