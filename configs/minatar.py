"""All five MinAtar games.

    repr-jax train --config=minatar --workdir=workdirs/minatar

Time: 10 to 25 minutes on one CPU core, with eval.ltm_points=1.
Retention: 0.97 (0.92 to 0.99 over six runs) in 0.1.0. Not measured with sticky actions.
"""

from ml_collections import ConfigDict

import repr_jax
from repr_jax.config.conditions import TILE_TRAINING, make_default_conditions

# memory.ewc.strength was tuned on the first three games: see docs/results.md.
CONDITIONS = {
    **make_default_conditions("std reh reh-limit reh-compressed repr grim-repr pr dgdmn"),
    "repr-plus": {
        "generator": {
            **TILE_TRAINING,
            "slots": 5,
            "steps": 3_000,
            "tiles": {"size": 1, "codes": 16, "features": 32, "width": 96},
        },
    },
    "clear": {"ltm.target": "q", "memory.capacity": 100_000},
    "ewc": {"memory.ewc.strength": 300},
    "online-ewc": {"memory.ewc.strength": 1_000},
    "packnet": {"ltm.target": "q", "memory.packnet.prune_fraction": 0.5},
    "std-policy": {},
    "ewc-policy": {"memory.ewc.strength": 10_000},
    "online-ewc-policy": {"memory.ewc.strength": 300},
    **make_default_conditions("repr-policy ac-repr reh-norm repr-norm grim-repr-norm joint"),
    "progress-compress": {"memory.ewc.strength": 300},  # As online-ewc-policy: untuned.
}
DEFAULT_CONDITION = "repr-plus"
# With the other games' hyperparameters, Seaquest is hardly learnt: see docs/teachers.md.
_SEAQUEST = {
    "id": "minatar/seaquest",
    "stm.steps": 2_500_000,
    "stm.network.init": "thesis",
    "stm.pqn.discount": 0.97,
    "stm.pqn.trace_decay": 0.65,
    "stm.pqn.optimiser.learning_rate": 4e-3,
}


def get_config() -> ConfigDict:
    adam = {"name": "adam", "anneal": True, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}
    network = {"conv": ((16, 3, 1),), "dense": (128,), "layer_norm": True, "init": "he"}
    return repr_jax.get_config(
        "atari:grim-repr",
        allow_unused=True,
        tasks=[
            "minatar/breakout",
            "minatar/space_invaders",
            "minatar/freeway",
            "minatar/asterix",
            _SEAQUEST,
        ],
        stm={
            "learner": "pqn",
            "init": "trunk",  # The LTM's outputs are advantages, not Q-values.
            "steps": 1_000_000,
            "chunk_steps": 50_000,
            "best_window": False,
            "network": network,
            "pqn": {
                "envs": 128,
                "rollout": 16,
                "batch_size": 128,
                "reward_unit": 1,
                "trace_decay": 0.9,
                "optimiser": {"learning_rate": 2e-3},
            },
            "vtrace": {"reward_unit": 1, "optimiser": {"learning_rate": 2e-3}},
            "dqn": {
                "envs": 32,
                "rollout": 8,
                "clip_rewards": False,
                "loss_reduction": "mean",
                "replay_size": 100_000,
                "warmup_steps": 5_000,
                "target_every": 1_000,
                "exploration_steps": 100_000,
                "optimiser": {**adam, "learning_rate": 5e-4},
            },
            # Its loss has no off-policy correction, so replay_size and final_epsilon are small.
            "actor_critic": {
                "envs": 128,
                "rollout": 2,
                "batch_size": 128,
                "update_every": 128,
                "clip_rewards": False,
                "loss_reduction": "mean",
                "replay_size": 2_048,
                "warmup_steps": 0,
                "exploration_steps": 1,
                "final_epsilon": 0.01,
                "entropy": {"final_weight": 0.002, "steps": 1_000_000},
                "optimiser": {"learning_rate": 1e-3, "anneal": True, "epsilon": 1e-12},
            },
        },
        ltm={
            "steps": 131_072,
            "chunk_steps": 8_192,
            "best_window": False,
            # Wider than the STM, so that tasks need not share filters.
            "network": {**network, "conv": ((48, 3, 1),)},
            "player": "teacher",
            "envs": 128,
            "rollout": 16,
            "replay_size": 131_072,
            "warmup_steps": 32_768,
            "update_every": 32,
            "batch_size": 128,
            "target": "advantage",
            "statistics_steps": 8_192,
            "alpha": 0.2,
            "optimiser": {**adam, "learning_rate": 1e-3},
        },
        memory={"pool_size": 100_000, "capacity": "generator"},
        generator={
            "steps": 4_000,
            "chunk_steps": 100,
            "batch_size": 128,
            "latents": 64,
            "init": "lecun",
            # States are sparse, so output_shift initialises the outputs near zero.
            "network": {"dense": (256, 256), "deconv": (), "output_shift": -2.5},
            "pixel_noise": 0,
            "critic": {"conv": (), "dense": (128, 128)},
            # At the published beta, the generator matches these activations with noise.
            "grim": {"layer": 2, "beta": 1, "critic": {"conv": (), "dense": (128, 128)}},
        },
        # Only Freeway has a time limit of its own, of 2,501 steps.
        eval={"episodes": 100, "max_steps": 10_000, "stm_points": 1, "ltm_points": 4},
        checkpoint={"every_seconds": 60},
    )
