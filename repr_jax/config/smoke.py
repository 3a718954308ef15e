"""`--smoke`: the same networks and phases, with minimal budgets."""

from repr_jax.utils.types import FlatConfig

_COMMON_LIMITS = {
    "memory.pool_size": 8,
    "memory.ewc.fisher_items": 4,
    "generator.steps": 2,
    "generator.chunk_steps": 1,
    "generator.batch_size": 4,
    "generator.rbm.most_draws": 10,
}
_GAME_LIMITS = {
    "stm.steps": 256,
    "stm.chunk_steps": 128,
    "stm.window_steps": 128,
    **{
        f"stm.{learner}.{key}": limit
        for learner in ("dqn", "actor_critic")
        for key, limit in {"envs": 2, "rollout": 8, "warmup_steps": 192}.items()
    },
    "stm.dqn.target_every": 32,
    "stm.pqn.envs": 4,
    "stm.pqn.rollout": 8,
    "stm.pqn.batch_size": 32,
    "memory.capacity": 1_000,
    "memory.clear.unroll_length": 1,  # It must divide the rollout, whether or not that is capped.
    "ltm.steps": 128,
    "ltm.chunk_steps": 64,
    "ltm.window_steps": 64,
    "ltm.envs": 2,
    "ltm.rollout": 8,
    "ltm.batch_size": 32,
    "ltm.warmup_steps": 96,
    "ltm.statistics_steps": 64,
    "eval.episodes": 1,
    "eval.max_steps": 50,
    "eval.stm_points": 1,
    "eval.ltm_points": 2,
    "analysis.states": 64,
    "analysis.fisher_items": 4,
    "analysis.mmd_trials": 2,
    "analysis.mmd_items": 8,
}
_DATASET_LIMITS = {
    "data.max_items": 400,
    "data.max_test_items": 200,
    "ltm.steps": 2,
    "ltm.epochs": 0,  # So that ltm.steps applies.
    "ltm.chunk_steps": 1,
    "ltm.batch_size": 4,
    "memory.batch_size": 4,
    "ltm.validate_every": 1,
    "data.synthetic_rows": 100,
    "study.mixture_steps": 2,
    "study.trials": 2,
    "study.permutations": 19,
}


def shrink_budgets(flat_config: FlatConfig, domain: str) -> FlatConfig:
    """Caps each budget in `flat_config` at its limit. A keyword such as "all" exceeds any limit."""
    limits = _COMMON_LIMITS | (_GAME_LIMITS if domain == "games" else _DATASET_LIMITS)
    capped = dict(flat_config)
    for key, value in flat_config.items():
        if value == "generator":  # As a `memory.capacity`, it is already small.
            continue
        if key in limits and (isinstance(value, str) or value > limits[key]):
            capped[key] = limits[key]
    return capped
