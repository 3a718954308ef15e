"""The thesis's three games, sized for minutes on one GPU.

    repr-jax train --config=atari_fast --workdir=workdirs/atari_fast

It has the published network with a residual block after each convolution, and the learners and the
distillation target of `atari_cpu`. Its teachers make two passes over each rollout.

Time and scores: not measured.
"""

from ml_collections import ConfigDict
from repr_jax.configs import atari_cpu

import repr_jax

_REPR_PLUS = atari_cpu.CONDITIONS["repr-plus"]
CONDITIONS = {**atari_cpu.CONDITIONS, "repr-plus": {**_REPR_PLUS, "generator.steps": 4_000}}
DEFAULT_CONDITION = atari_cpu.DEFAULT_CONDITION


def get_config() -> ConfigDict:
    published_config = repr_jax.get_config("atari")
    network = {
        "conv": published_config.ltm.network.conv,
        "dense": published_config.ltm.network.dense,
        "residual_blocks": 1,
    }
    architecture_keys = ("batch_size", "latents", "network", "critic")
    return repr_jax.get_config(
        "atari_cpu:grim-repr",
        allow_unused=True,
        tasks=[
            "atari/road_runner",
            {"id": "atari/boxing", "stm.steps": 4_400_000},
            "atari/jamesbond",
        ],
        precision="bfloat16",
        stm={
            "steps": 3_200_000,
            "chunk_steps": 100_000,
            "network": network,
            # At the small network's learning rate, this network does not learn Boxing.
            "pqn": {
                "envs": 128,
                "rollout": 16,
                "epochs": 2,
                "batch_size": 128,
                "optimiser": {"learning_rate": 1.5e-4},
            },
        },
        ltm={
            "steps": 196_608,
            "chunk_steps": 32_768,
            "network": network,
            "envs": 64,
            "replay_size": 196_608,
            "warmup_steps": 32_768,
            "batch_size": 128,
            "optimiser": {"learning_rate": 5e-4},
        },
        memory={"pool_size": 100_000},
        generator={
            **{key: published_config.generator[key] for key in architecture_keys},
            "grim": {"critic": published_config.generator.grim.critic},
            "steps": 10_000,
            "chunk_steps": 250,
        },
        eval={"episodes": 30},
    )
