"""CORA's Atari sequence (Powers et al., 2022): six games, in five cycles.

    repr-jax train --config=atari_cora:clear --workdir=workdirs/atari_cora

The games, their order, the 50 million steps per visit, the 18 actions and the evaluation episodes
are those of `atari_6_tasks_5_cycles` in AGI-Labs/continual_rl, and so are the hyperparameters of
`stm.vtrace`. docs/learners.md lists the differences.

Time and scores: not measured. It takes 1.5 billion agent steps, so it needs an accelerator.
"""

from ml_collections import ConfigDict
from repr_jax.configs import atari_fast

import repr_jax

_GAMES = ("space_invaders", "krull", "beam_rider", "hero", "star_gunner", "ms_pacman")
_CYCLE_COUNT = 5
_UNROLL_LENGTH = 20
_BATCH_SIZE = 32 * _UNROLL_LENGTH

CONDITIONS = {
    "std": {},
    "clear": {
        "ltm.batch_size": _BATCH_SIZE,
        # CORA keeps 25 million steps on disk. This reservoir is on the accelerator.
        "memory": {"capacity": 1_000_000, "clear.unroll_length": _UNROLL_LENGTH},
    },
    "repr-plus": {**atari_fast.CONDITIONS["repr-plus"], "generator.slots": len(_GAMES)},
    # memory.ewc.strength was tuned on MinAtar with PQN teachers, not on Atari.
    "ewc": atari_fast.CONDITIONS["ewc-policy"],
    "online-ewc": atari_fast.CONDITIONS["online-ewc-policy"],
    "progress-compress": atari_fast.CONDITIONS["progress-compress"],
    "packnet": {},
    "joint": {},
}
DEFAULT_CONDITION = "repr-plus"


def get_config() -> ConfigDict:
    published_network = repr_jax.get_config("atari").ltm.network.to_dict()
    network = published_network | {"init": "he"}
    return repr_jax.get_config(
        "atari_fast:grim-repr",
        allow_unused=True,
        tasks=[{"id": f"atari/{game}"} for game in _GAMES * _CYCLE_COUNT],
        stm={
            "learner": "vtrace",
            "init": "ltm",
            "steps": 50_000_000,
            "chunk_steps": 250_000,
            "network": network,
            "centre_inputs": False,
            "vtrace": {
                "envs": 64,
                "rollout": _UNROLL_LENGTH,
                "batch_size": _BATCH_SIZE,
                "reward_unit": 1e9,  # Every reward is replaced by its sign.
                # CORA sums its loss over the batch, and adds epsilon after the square root.
                "optimiser": {
                    "name": "rmsprop",
                    "learning_rate": 4e-4,
                    "beta1": 0.0,
                    "beta2": 0.99,
                    "epsilon": (0.01 / _BATCH_SIZE) ** 2,
                    "clip_norm": 40 / _BATCH_SIZE,
                },
            },
        },
        ltm={
            "steps": 2_000_000,
            "network": network,
            "target": "policy",
        },
        eval={
            "episodes": 10,
            "epsilon": 0.0,
            "max_steps": 10_000,
            "stm_points": 10,
            "ltm_points": 10,
        },
        checkpoint={"every_seconds": 1_800},
    )
