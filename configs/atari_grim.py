"""GRIm-RePR as published (section 5.3): Pong, then Boxing.

    repr-jax train --config=atari_grim:grim-repr-norm --workdir=workdirs/grim-repr-norm

The `scratch` conditions train on Pong only (Figure 5.10); add --config.tasks=atari/road_runner for
Figure 5.11.

Time and scores: not measured. It needs an accelerator.
"""

from ml_collections import ConfigDict

import repr_jax
from repr_jax.config.conditions import make_default_conditions

_SCRATCH = {"tasks": "atari/pong", "memory.pool_size": 200_000}

CONDITIONS = {
    **make_default_conditions("std reh repr grim-repr reh-norm repr-norm grim-repr-norm"),
    "repr-norm-scratch": _SCRATCH,
    "grim-repr-norm-scratch": _SCRATCH,
    "grim-repr-norm-scratch-mismatch": _SCRATCH,
}


def get_config() -> ConfigDict:
    return repr_jax.get_config("atari:grim-repr", tasks="atari/pong,atari/boxing")
