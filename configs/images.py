"""Pseudo-Recursal as published (chapter 3): CIFAR-10, SVHN, MNIST.

    repr-jax train --config=images --workdir=workdirs/images

Time: not measured. It needs an accelerator.
Scores in the thesis: CIFAR-10 accuracy reaches over 83%, and later drops by 1.67 points.

Every other image config derives from this one. Keys that are not set here have the defaults in
repr_jax/config/schema.py.
"""

from ml_collections import ConfigDict

from repr_jax.config.conditions import CLASSIFIER_BASELINES, make_default_conditions

_ONLINE_EWC = {"memory.ewc.strength": 40_000}

CONDITIONS = {
    **make_default_conditions("std reh reh-limit pseudo-rec"),
    "noise": {"generator.steps": 1},  # This generator has no parameters.
    "ewc": {},
    "online-ewc": _ONLINE_EWC,
    "ewc-c10": {},
    "online-ewc-c10": _ONLINE_EWC,
    "joint": {},
    **make_default_conditions(f"{CLASSIFIER_BASELINES} bir"),
}


def get_config() -> ConfigDict:
    adam = {"name": "adam", "beta2": 0.999, "epsilon": 1e-8}
    return ConfigDict(
        {
            "domain": "images",
            "condition": "pseudo-rec",
            "base": "images",
            "tasks": ("tfds/cifar10", "tfds/svhn_cropped", "tfds/mnist"),
            # Section 3.2.1.
            "data": {
                "size": 32,
                "channels": 3,
                "pad": ("mnist",),
                "scenario": "class",
                "max_items": 50_000,
                "max_test_items": 10_000,
                "validation_share": 0.25,
                "crop_share": 0.75,
                "flip": ("cifar",),
                "brightness": 63.0,
                "contrast": 0.8,
                "standardise": True,
            },
            # Tables 3.1 and 3.4.
            "ltm": {
                "network": {"blocks": ((128, 128), (256, 256)), "dense": (512, 384)},
                "steps": 100_000,  # An upper bound: early stopping ends training much sooner.
                "chunk_steps": "epoch",
                "patience": 10,
                "batch_size": 256,
                "fill_batch": True,
                "temperature": 0.0,  # Pseudo-images are labelled one-hot.
                "optimiser": {**adam, "learning_rate": 1e-3, "beta1": 0.9},
                "later_rate_factor": 0.1,
                "weighting": "sum",
            },
            # Section 3.2.4.
            "memory": {
                "kind": "pseudo",
                "pool_size": 50_000,
                "capacity": 1_500,
                "ewc": {"strength": 81_000.0, "decay": 0.99, "fisher_items": 3_200},
            },
            # Tables 3.2, 3.3 and 3.5.
            "generator": {
                "kind": "dcgan",
                "steps": 25_000,  # 25 epochs of 500 batches, each with two generator updates.
                "batch_size": 100,
                "latents": 100,
                "init": "dcgan",
                "warm_start": False,
                "sees_validation": True,
                "network": {"deconv": ((512, 5, 2), (256, 5, 2), (128, 5, 2), (64, 5, 2))},
                "critic": {"conv": ((64, 5, 2), (128, 5, 2), (256, 5, 2), (512, 5, 2))},
                "dcgan": {"generator_updates": 2, "kernels": 100, "kernel_size": 5},
                "optimiser": {**adam, "learning_rate": 2e-4, "beta1": 0.5},
            },
        }
    )
