"""RePR as published (chapter 4, section 5.1): Road Runner, Boxing, James Bond.

    repr-jax train --config=atari --workdir=workdirs/atari

Time: not measured. It takes 100 million agent steps, so it needs an accelerator.
Scores in the thesis: 22,042, 82 and 468.

Every other game config derives from this one. Keys that are not set here have the defaults in
repr_jax/config/schema.py.
"""

from ml_collections import ConfigDict

from repr_jax.config.conditions import make_default_conditions

_SHORT_CONSOLIDATION = {"ltm.steps": 5_000_000, "eval.ltm_points": 5}  # Section 4.3.
_ONLINE_EWC = {"memory.ewc.strength": 75}

CONDITIONS = {
    **make_default_conditions("std reh reh-limit reh-compressed repr pr dgdmn ewc"),
    "online-ewc": _ONLINE_EWC,
    "std-policy": _SHORT_CONSOLIDATION,
    "ewc-policy": _SHORT_CONSOLIDATION,
    "online-ewc-policy": _SHORT_CONSOLIDATION | _ONLINE_EWC,
    "progress-compress": _SHORT_CONSOLIDATION | _ONLINE_EWC,  # As online-ewc-policy: untuned.
    **make_default_conditions("joint reh-rev repr-rev"),
    "repr-policy": {"ltm.alpha": 0.05},  # Section 5.1.3.
    **make_default_conditions("ac-repr grim-repr reh-norm repr-norm grim-repr-norm"),
}


def get_config() -> ConfigDict:
    # Table 4.1.
    network = {"conv": ((32, 8, 4), (64, 4, 2), (64, 3, 1)), "dense": (512,), "init": "thesis"}
    # Table 4.4.
    replay_learning = {
        "envs": 16,
        "rollout": 1,
        "batch_size": 32,
        "replay_size": 200_000,
        "warmup_steps": 50_000,
        "update_every": 4,
        "optimiser": {
            "name": "rmsprop",
            "learning_rate": 0.00025,
            "beta1": 0.0,  # momentum
            "beta2": 0.99,  # decay
            "epsilon": 1e-6,
            "clip_norm": 10.0,
        },
    }
    off_policy = {
        **replay_learning,
        "discount": 0.99,
        "clip_rewards": True,
        "loss_reduction": "sum",  # Appendix B.
        "final_epsilon": 0.1,
        "exploration_steps": 1_000_000,
    }
    # Section 4.2.3.
    phase = {"steps": 20_000_000, "best_window": True, "window_steps": 250_000, "network": network}
    return ConfigDict(
        {
            "domain": "games",
            "condition": "repr",
            "base": "atari",
            "tasks": ("atari/road_runner", "atari/boxing", "atari/jamesbond"),
            "dual_memory": True,
            "env": {"sticky_actions": 0.0, "replace_invalid_actions": True},
            "stm": {
                **phase,
                "learner": "dqn",
                "init": "ltm",
                "dqn": {**off_policy, "target_every": 5_000},
                # Section 5.1.3 and Table 5.3.
                "actor_critic": {
                    **off_policy,
                    "policy_weight": 0.5,
                    "entropy": {"first_weight": 0.01, "final_weight": 0.001, "steps": 8_000_000},
                },
            },
            "ltm": {
                **phase,
                **replay_learning,
                "player": "ltm",
                "epsilon": 0.1,
                "states": "real",
                "copy_first": True,
                "target": "q",
                "value_weight": 0.8,  # Table 5.3.
                "statistics_steps": 32_000,  # Section 5.3.3: 1,000 batches.
                "weighting": "alpha",
                "alpha": 0.55,
            },
            "memory": {
                "kind": "pseudo",
                "pool_size": 250_000,
                # Section 4.2.4.
                "capacity": 600,
                "ewc": {"strength": 300.0, "decay": 0.99, "fisher_items": 3_200},
            },
            # Tables 4.2, 4.3 and 4.5.
            "generator": {
                "kind": "wgan",
                "steps": 100_000,  # 200,000 iterations, half of them the critic's.
                "batch_size": 100,
                "latents": 100,
                "init": "dcgan",
                "warm_start": False,
                "network": {"deconv": ((256, 5, 3), (256, 5, 2), (128, 5, 2), (64, 5, 1))},
                "critic": {"conv": ((64, 5, 3), (128, 5, 2), (256, 5, 2))},
                "pixel_noise": 10.0,
                "penalty_weight": 10.0,
                "drift_weight": 1e-6,
                "optimiser": {
                    "name": "adam",
                    "learning_rate": 0.001,
                    "beta1": 0.0,
                    "beta2": 0.99,
                    "epsilon": 1e-8,
                },
                # Section 5.3 and Table 5.4.
                "grim": {
                    "layer": 2,
                    "beta": 1000.0,
                    "noise": 0.33,
                    "critic": {"conv": ((64, 5, 1), (128, 5, 1), (256, 5, 1))},
                },
            },
            "eval": {
                "episodes": 30,
                "epsilon": 0.05,
                "max_steps": 4_500,  # Five minutes, as in Mnih et al. (2015).
                "stm_points": 20,  # Every million steps.
                "ltm_points": 20,
            },
            # Sections 4.2.4 and 5.4.1.
            "analysis": {
                "states": 20_000,
                "fisher_items": 3_200,
                "mmd_trials": 10,
                "mmd_items": 100,
            },
        }
    )
