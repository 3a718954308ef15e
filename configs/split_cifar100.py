"""Split CIFAR-100: ten tasks of ten classes, class-incremental, on Mammoth's protocol.

    repr-jax train --config=split_cifar100 --workdir=workdirs/split_cifar100

Time and scores: not measured. It needs an accelerator.
docs/benchmarks.md describes the protocol.
"""

from ml_collections import ConfigDict
from repr_jax.configs import split_cifar10

import repr_jax
from repr_jax.config.conditions import CLASSIFIER_BASELINES

_FINE_TUNING = {"ltm.optimiser.learning_rate": 0.03}

CONDITIONS = {
    "std": _FINE_TUNING,
    "reh": {},
    "reh-limit": {},
    "joint": _FINE_TUNING,
    **{name: split_cifar10.CONDITIONS[name] for name in CLASSIFIER_BASELINES.split()},
    "derpp": _FINE_TUNING,
    "repr-plus": split_cifar10.CONDITIONS["repr-plus"] | {"generator.slots": 10},
}
DEFAULT_CONDITION = "repr-plus"


def get_config() -> ConfigDict:
    return repr_jax.get_config(
        "split_cifar10:reh",
        allow_unused=True,
        tasks="tfds/cifar100",
        data={
            "classes_per_task": 10,
            "channel_means": (0.5071, 0.4867, 0.4408),
            "channel_stds": (0.2675, 0.2565, 0.2761),
        },
        ltm={
            "optimiser": {
                "schedule": "step",
                "schedule_options": {"milestones": (35 / 50, 45 / 50), "factor": 0.1},
            }
        },
    )
