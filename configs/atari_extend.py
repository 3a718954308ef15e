"""Six games (section 5.4): Road Runner, Boxing, James Bond, Pong, Atlantis, Qbert.

    repr-jax train --config=atari_extend:repr --workdir=workdirs/extend
    repr-jax analyse --workdir=workdirs/extend

The second command reproduces Figure 5.13.

Time: not measured. It needs an accelerator.
Scores of `reh` in the thesis: 17,180, 59, 653, 17, 55,813 and 7,960.
"""

from ml_collections import ConfigDict

import repr_jax
from repr_jax.config.conditions import make_default_conditions

CONDITIONS = make_default_conditions("std reh repr grim-repr")


def get_config() -> ConfigDict:
    network = {"conv": ((64, 8, 4), (128, 4, 2), (128, 3, 1)), "dense": (1024,)}  # Table 5.5.
    games = ("road_runner", "boxing", "jamesbond", "pong", "atlantis", "qbert")
    return repr_jax.get_config(
        "atari",
        tasks=[f"atari/{game}" for game in games],
        stm={"network": network},
        ltm={"network": network, "steps": 40_000_000, "target": "standardised_q", "alpha": 0.05},
        eval={"ltm_points": 40},
    )
