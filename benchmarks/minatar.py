"""python -m benchmarks.minatar GAME STEPS SEEDS

Trains the teachers of configs/minatar.py with `stm.steps=STEPS`, and prints `score S` for each of
the comma-separated SEEDS. There is no workdir, and so no log or checkpoint.
"""

import functools
import os
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor

import jax

import repr_jax
from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.config.task_entries import read_task_entries
from repr_jax.envs.evaluation import evaluate_policy
from repr_jax.envs.registry import make_env_factory
from repr_jax.training.phases import run_phase
from repr_jax.training.teacher import derive_teacher_key, initialize_teacher, make_teacher_phase
from repr_jax.utils.lockstep import run_in_lockstep
from repr_jax.utils.prng import derive_key
from repr_jax.utils.process import configure_process

_MAX_EPISODE_STEPS = 1_000  # The time limit in gymnax, which other implementations use.


def score_teacher(game: str, steps: int, seed: int) -> float:
    """Trains one teacher, and returns its mean return over `eval.episodes` episodes."""
    tasks = [{"id": f"minatar/{game}", "stm.steps": steps}]
    ((task_id, _, config, _),) = read_task_entries(
        repr_jax.get_config("minatar", tasks=tasks, seed=seed)
    )
    env_factory, key = make_env_factory(task_id, config.env), derive_teacher_key(config, task_id)
    model = initialize_teacher(config, env_factory.spec, key)
    model = run_phase(make_teacher_phase(config, env_factory, model), key)
    policy, key = EpsilonGreedy(model, config.eval.epsilon), derive_key(key, "eval")
    return statistics.fmean(
        evaluate_policy(env_factory, policy, config.eval.episodes, _MAX_EPISODE_STEPS, key)
    )


def score_teachers(game: str, steps: int, seeds: list[int]) -> list[float]:
    """Returns each seed's score. As in a sweep, the seeds are mapped only on an accelerator."""
    if jax.default_backend() == "cpu":
        with ThreadPoolExecutor(os.cpu_count()) as executor:
            return list(executor.map(functools.partial(score_teacher, game, steps), seeds))
    scores = {}

    def record_score(seed: int) -> None:
        scores[seed] = score_teacher(game, steps, seed)

    for error in run_in_lockstep([functools.partial(record_score, seed) for seed in seeds]):
        if error:
            raise error
    return [scores[seed] for seed in seeds]


if __name__ == "__main__":
    configure_process()
    game, steps, seeds = sys.argv[1:]
    for score in score_teachers(game, int(steps), [int(seed) for seed in seeds.split(",")]):
        print("score", score)
