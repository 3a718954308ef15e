"""Silver and Mahfuz's study 3: nine models of two tasks, for the published 500,000 epochs.

    repr-jax train --config=rbm_consolidation --workdir=workdirs/rbm_consolidation

Time: 98 seconds on one CPU core.
Expected test accuracy on the old task: 74% with pseudo-examples, 70% to 71% with random examples.
docs/results.md has every model's.
"""

from ml_collections import ConfigDict

from repr_jax.config.conditions import make_default_conditions

CONDITIONS = make_default_conditions("paper")


def get_config() -> ConfigDict:
    return ConfigDict(
        {
            "domain": "consolidation",
            "condition": "paper",
            "base": "rbm_consolidation",
            "tasks": ("rings/a", "rings/b"),
            "data": {"train_items": 80, "validation_items": 20, "test_items": 1_000},
            "study": {"runs": 4, "warm_start": True},
            "ltm": {
                "hidden": 19,
                "steps": 500_000,
                "validate_every": 100,
                "learning_rate": 0.05,
                "momentum": 0.9,
            },
            "generator": {
                "steps": 5_000,
                "rbm": {
                    "hidden": 20,
                    "learning_rate": 0.5,
                    "momentum": 0.9,
                    "sampler": "euclidean",
                },
            },
        }
    )
