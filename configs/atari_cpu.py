"""Real Atari games, sized for two CPU cores: Pong, Boxing, Road Runner.

    repr-jax train --config=atari_cpu --workdir=workdirs/atari_cpu

Time: 65 minutes on one CPU core with eval.ltm_points=1, of which the teachers take 48.
Expected scores: about 19, 32 and 12,650, for a retention of 0.99 (seed 0).
"""

from ml_collections import ConfigDict
from repr_jax.configs import minatar

import repr_jax
from repr_jax.config.conditions import TILE_TRAINING

CONDITIONS = {
    **minatar.CONDITIONS,  # memory.ewc.strength was tuned on MinAtar, not on Atari.
    "repr-plus": {
        "generator": {
            **TILE_TRAINING,
            "slots": 3,
            "steps": 2_000,
            "tiles": {"size": 7, "codes": 128, "features": 16, "width": 64},
        },
    },
}
DEFAULT_CONDITION = "repr-plus"


def get_config() -> ConfigDict:
    network = {"conv": ((16, 8, 4), (32, 4, 2)), "dense": (256,), "layer_norm": True, "init": "he"}
    radam = {"name": "radam", "anneal": True, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}
    return repr_jax.get_config(
        "atari:grim-repr",
        allow_unused=True,
        tasks=[
            {"id": "atari/pong", "stm.steps": 2_200_000},  # The slowest to reach the human score.
            "atari/boxing",
            {"id": "atari/road_runner", "stm.steps": 700_000},
        ],
        env={"replace_invalid_actions": False},
        stm={
            "learner": "pqn",
            "init": "trunk",  # The LTM's outputs are advantages, not Q-values.
            "steps": 1_100_000,
            "best_window": False,
            "network": network,
            "centre_inputs": True,
            # The hyperparameters of minatar, with fewer environments.
            "actor_critic": {
                **minatar.get_config().stm.actor_critic,
                "envs": 32,
                "batch_size": 64,
                "update_every": 64,
                "replay_size": 1_024,
                "clip_rewards": True,
            },
        },
        ltm={
            "steps": 65_536,
            "chunk_steps": 4_096,
            "best_window": False,
            "network": {**network, "centre_rows": True},
            "player": "teacher",
            "envs": 32,
            "rollout": 16,
            "replay_size": 65_536,
            "warmup_steps": 16_384,
            "update_every": 8,
            "batch_size": 32,
            "target": "advantage",
            "statistics_steps": 8_192,
            "weighting": "equal",
            "optimiser": {**radam, "learning_rate": 1e-3},
        },
        memory={"pool_size": 30_000, "capacity": "generator"},
        generator={
            "steps": 2_000,
            "chunk_steps": 50,
            "batch_size": 32,
            "latents": 64,
            "init": "lecun",
            "network": {"deconv": ((32, 6, 3), (32, 8, 4))},
            "critic": {"conv": ((16, 8, 4), (32, 6, 3))},
            # At the published beta, this generator produces only texture.
            "grim": {"beta": 3, "critic": {"conv": ((32, 3, 1),), "dense": (64,)}},
        },
        eval={"episodes": 20, "max_steps": 27_000, "stm_points": 1, "ltm_points": 2},
        checkpoint={"every_seconds": 120},
    )
