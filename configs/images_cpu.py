"""The thesis's image sequence, sized for two CPU cores: CIFAR-10, SVHN, MNIST.

    repr-jax train --config=images_cpu --workdir=workdirs/images_cpu

Time: 13 minutes on one CPU core.
Expected test accuracy: about 73%, 73% and 96% (seed 0, with 6,500 training images of SVHN).
"""

from ml_collections import ConfigDict
from repr_jax.configs import images

import repr_jax
from repr_jax.config.conditions import TILE_TRAINING

CONDITIONS = {
    **images.CONDITIONS,
    "repr-plus": {
        "ltm": {"temperature": 4, "order_weight": 2, "margin": 2, "later_rate_factor": 0.5},
        "generator": {
            **TILE_TRAINING,
            "slots": 3,
            "steps": 2_000,
            "tiles": {"size": 2, "codes": 128, "features": 16, "width": 64, "blur": 0.3},
        },
    },
}
DEFAULT_CONDITION = "repr-plus"


def get_config() -> ConfigDict:
    return repr_jax.get_config(
        "images",
        allow_unused=True,
        data={"max_items": "all", "max_test_items": "all", "validation_share": 0.05},
        ltm={
            "network": {"blocks": ((32,), (64,), (128,)), "dense": (256,)},
            "steps": 4_000,
            "later_steps_factor": 0.375,
            "later_rate_factor": 0.25,
            # A small GAN's samples retain the old classes less well than real images do.
            "weighting": "alpha",
            "alpha": 0.2,
            "chunk_steps": 250,
            "batch_size": 64,
            "optimiser": {"learning_rate": 2e-3, "anneal": True},
        },
        memory={"capacity": "generator", "ewc": {"fisher_items": 320}},
        generator={
            "steps": 8_000,
            "init": "lecun",
            "warm_start": True,  # In so few steps, a new GAN cannot relearn the old tasks.
            "batch_size": 64,
            "sees_validation": False,
            "network": {"deconv": ((128, 4, 2), (64, 4, 2), (32, 4, 2))},
            "critic": {"conv": ((32, 4, 2), (64, 4, 2), (128, 4, 2))},
            "dcgan": {"kernels": 16, "generator_updates": 1},
            "optimiser": {"learning_rate": 5e-4},
        },
        checkpoint={"every_seconds": 120},
    )
