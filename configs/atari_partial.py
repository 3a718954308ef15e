"""Revisiting a game (section 5.2): Road Runner, Boxing, Road Runner.

    repr-jax train --config=atari_partial:repr-partial --workdir=workdirs/repr-partial

The report's STM curves reproduce Figures 5.5 and 5.6.

Time and scores: not measured. It needs an accelerator.
"""

from ml_collections import ConfigDict
from repr_jax.configs import atari

import repr_jax
from repr_jax.config.conditions import make_default_conditions

CONDITIONS = {
    "repr-partial": {},
    "repr-partial-policy": atari.CONDITIONS["repr-policy"],
    **make_default_conditions("ac-repr-partial ac-repr-partial-policy"),
}


def get_config() -> ConfigDict:
    stm_budgets = (("road_runner", 1_000_000), ("boxing", 5_000_000), ("road_runner", 4_000_000))
    config = repr_jax.get_config(
        "atari",
        allow_unused=True,
        tasks=[
            {"id": f"atari/{game}", "stm.steps": steps, "eval.stm_points": steps // 500_000}
            for game, steps in stm_budgets
        ],
        stm={
            "dqn": {"exploration_steps": 350_000},
            "actor_critic": {"exploration_steps": 350_000, "entropy": {"steps": 5_000_000}},
        },
        ltm={"steps": 10_000_000},
        eval={"ltm_points": 10},
    )
    config.condition = "repr-partial"
    return config
