"""Three MinAtar games, in minutes on a laptop.

    repr-jax train --config=quickstart --workdir=workdirs/quickstart

Time: 6 minutes on two CPU cores.
Expected retention: 1.00 (seed 2), with a standard error of about 0.04.
"""

from ml_collections import ConfigDict
from repr_jax.configs import minatar

import repr_jax

_REPR_PLUS = minatar.CONDITIONS["repr-plus"]
CONDITIONS = {**minatar.CONDITIONS, "repr-plus": {**_REPR_PLUS, "generator.steps": 2_500}}
DEFAULT_CONDITION = minatar.DEFAULT_CONDITION


def get_config() -> ConfigDict:
    return repr_jax.get_config(
        "minatar:grim-repr",
        allow_unused=True,
        tasks="minatar/breakout,minatar/space_invaders,minatar/freeway",
        stm={"pqn": {"trace_decay": 0.65}},  # Breakout's teacher is better with shorter traces.
        eval={"ltm_points": 2},
    )
