"""Five MinAtar games at equal environment steps, to compare continual-learning methods.

    repr-jax sweep --config=minatar_baselines --workdir=workdirs/minatar_baselines \\
      --conditions=clear,packnet,progress-compress,repr-plus --seeds=0,1,2

Every condition takes 499,712 training steps in each game: the whole rounds of 2,048 steps that fit
in 500,000. docs/minatar.md describes the budgets and the tuning.
"""

from ml_collections import ConfigDict
from repr_jax.configs import minatar

import repr_jax

_TOTAL_STEPS = 499_712
_CONSOLIDATION_STEPS = 65_536
_STATISTICS_STEPS = 2_048
# With dual_memory=false, stm.steps is the total. These conditions divide it, and share teachers.
_DUAL_MEMORY = {"stm.steps": _TOTAL_STEPS - _CONSOLIDATION_STEPS}
# A condition that takes no steps for target statistics distils on those steps instead.
_WITHOUT_STATISTICS = {**_DUAL_MEMORY, "ltm.steps": _CONSOLIDATION_STEPS}

CONDITIONS = {
    "std": _DUAL_MEMORY,
    "clear": minatar.CONDITIONS["clear"],
    "packnet": minatar.CONDITIONS["packnet"],
    "progress-compress": {**_WITHOUT_STATISTICS, "memory.ewc.strength": 100},
    "repr-plus": {
        **minatar.CONDITIONS["repr-plus"],
        **_DUAL_MEMORY,
        "generator.steps": 1_000,
        "ltm.alpha": 0.5,
    },
    "joint": _WITHOUT_STATISTICS,
}
DEFAULT_CONDITION = "repr-plus"


def get_config() -> ConfigDict:
    return repr_jax.get_config(
        "minatar:grim-repr",
        allow_unused=True,
        stm={"steps": _TOTAL_STEPS},  # It also replaces the stm.steps of Seaquest's entry.
        ltm={
            "steps": _CONSOLIDATION_STEPS - _STATISTICS_STEPS,
            "statistics_steps": _STATISTICS_STEPS,
            "replay_size": _CONSOLIDATION_STEPS,
            "warmup_steps": 16_384,
        },
        memory={"pool_size": 50_000},
        eval={"episodes": 50, "ltm_points": 1},
    )
