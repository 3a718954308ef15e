"""Synthetic 10x10 images: an image of class c has a white row c on a background of noise."""

import jax
import numpy as np

import repr_jax
from repr_jax.config.conditions import CONDITION_DEFINITIONS
from repr_jax.config.task_entries import get_shared_config
from repr_jax.data.specs import Spec
from repr_jax.networks.classifier import ClassifierNetwork
from repr_jax.networks.classifier_model import Classifier
from repr_jax.networks.heads import Heads


def make_images(classes, count_per_class, seed):
    labels = np.tile(np.arange(classes), count_per_class)
    images = np.random.default_rng(seed).integers(0, 60, (len(labels), 10, 10, 1), "uint8")
    images[np.arange(len(labels)), labels] = 255
    return images, labels


def write_npz(path, classes=6, **overrides):
    arrays = {}
    for seed, (split, count) in enumerate((("train", 100), ("test", 20))):
        arrays[f"{split}_images"], arrays[f"{split}_labels"] = make_images(classes, count, seed)
    np.savez(path, **(arrays | overrides))
    return path


def make_config(path, condition="dgr", **overrides):
    defaults = {
        "tasks": path,
        "data": {"size": 10, "shuffle_classes": False, "validation_share": 0.2},
        "ltm": {"steps": 200, "chunk_steps": 50, "batch_size": 32, "network": {"dense": (32,)}},
        "ltm.network.spare_tasks": 0,
        "ltm.optimiser.learning_rate": 1e-2,
        "memory": {"pool_size": 1000, "capacity": 60, "ewc": {"fisher_items": 32}},
        "generator": {
            "steps": 600,
            "chunk_steps": 300,
            "batch_size": 32,
            "latents": 4,
            "vae": {"dense": (32,)},
            "network": {"dense": (32,), "deconv": ()},
            "critic": {"conv": (), "dense": (32,)},
            "optimiser": {"learning_rate": 5e-3},
        },
    }
    if condition == "pseudo-rec":  # At the VAE's learning rate, a GAN drops modes on some seeds.
        defaults["generator"] |= {"steps": 1500, "optimiser": {"learning_rate": 1e-3}}
        defaults["ltm"]["steps"] = 400
    if condition.endswith("-c10"):
        defaults |= CONDITION_DEFINITIONS["images"][condition].overrides
        condition = "std"
    return repr_jax.get_config(
        f"split_mnist:{condition}", allow_unused=True, **(defaults | overrides)
    )


def make_classifier(config, classes=(2, 2, 2), flips=(False,) * 3):
    shared = get_shared_config(config)
    heads = Heads.from_class_counts(shared.data.scenario, classes, flips)
    spec = Spec((shared.data.size,) * 2 + (shared.data.channels,), heads.outputs, labelled=True)
    network = ClassifierNetwork(spec, shared.ltm.network, shared.data, heads)
    return Classifier.create(network, jax.random.key(0))
