"""A template for your own tables: one file per task, with the label in the last column.

    repr-jax train --config=table --config.tasks=a.csv,b.csv --workdir=workdirs/my_tables

Without --config.tasks it trains on three synthetic tasks. `rbm_sweep` runs it on ten, and gives
the time and the scores. Keys that are not set here have the defaults in repr_jax/config/schema.py.
"""

from ml_collections import ConfigDict
from repr_jax.configs import images

from repr_jax.config.conditions import CLASSIFIER_BASELINES, make_default_conditions

CONDITIONS = {
    **make_default_conditions("std reh reh-limit"),
    "noise": images.CONDITIONS["noise"],
    "ewc": {"memory.ewc.strength": 10},
    "online-ewc": {},
    "packnet": {},
    "pseudo-rec": {"generator.steps": 4_000, "generator.batch_size": 64},
    "rbm": {"generator.steps": 3_000, "generator.batch_size": 64},
    "rbm-layer": {"generator.steps": 3_000, "generator.batch_size": 64},
    "mixture": {},
    "joint": {},
    **make_default_conditions(CLASSIFIER_BASELINES),
}


def get_config() -> ConfigDict:
    return ConfigDict(
        {
            "domain": "tables",
            "condition": "mixture",
            "base": "table",
            "tasks": tuple(f"gaussians/4/{index}" for index in (1, 2, 3)),
            "data": {
                "label": "last",
                "synthetic_rows": 1_500,
                "scenario": "task",
                "validation_share": 0.15,
                "test_share": 0.2,
            },
            "ltm": {
                "network": {"dense": (128, 128)},
                "steps": 4_000,
                "batch_size": 64,
                "optimiser": {"learning_rate": 3e-3, "anneal": True},
                "weighting": "equal",
            },
            "memory": {"kind": "pseudo", "pool_size": 20_000},
            "generator": {"kind": "mixture", "steps": 200, "batch_size": 1_024},
        }
    )
