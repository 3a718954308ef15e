"""A template for Gymnasium environments with vector observations, including your own.

    repr-jax train --config=gym --workdir=workdirs/gym_once

Time: 18 to 33 seconds on one CPU core, plus the teachers, which are not measured.
Expected scores: about 498 on CartPole, -93 on Acrobot and 0.51 on FrozenLake, for a retention of 1.
"""

from ml_collections import ConfigDict
from repr_jax.configs import minatar

import repr_jax

CONDITIONS = {**minatar.CONDITIONS, "mixture": {}}
del CONDITIONS["repr-plus"]  # Its generator needs image observations.
CONDITIONS |= {
    name: {"generator.steps": 4_000, "generator.batch_size": 128, **overrides}
    for name, overrides in CONDITIONS.items()
    if "repr" in name or name in ("pr", "dgdmn")
}


def get_config() -> ConfigDict:
    network = {"conv": (), "dense": (128, 128)}
    config = repr_jax.get_config(
        "minatar:grim-repr",
        allow_unused=True,
        tasks="gym/CartPole-v1,gym/Acrobot-v1,gym/FrozenLake-v1",
        stm={
            "learner": "dqn",  # Acrobot's rare successes are learnt only with a replay buffer.
            "steps": 200_000,
            "chunk_steps": 20_000,
            "network": network,
            "dqn": {
                "batch_size": 128,
                "update_every": 8,
                "target_every": 512,
                "exploration_steps": 10_000,
                "final_epsilon": 0.05,
                "optimiser": {"learning_rate": 1e-3},
            },
        },
        ltm={
            "steps": 32_768,
            "network": network,
            "envs": 32,
            "replay_size": 32_768,
            "warmup_steps": 16_384,
            "update_every": 4,
            "weighting": "equal",
        },
        memory={"pool_size": 50_000},
        generator={
            "kind": "mixture",
            "steps": 200,
            "batch_size": 1_024,
            "latents": 16,
            "network": {"dense": (128, 128), "output_shift": 0},
        },
        eval={"episodes": 50, "max_steps": 10_000},
    )
    config.condition = "mixture"
    return config
