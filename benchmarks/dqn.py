"""The published DQN protocol: its network, batches of 32, and an update every 4 steps.

Every implementation has a short warm-up, and then explores at the final rate.
"""

import itertools
import sys
from collections.abc import Callable
from typing import Any

_WARMUP_STEPS, _REPLAY_SIZE, _EPSILON, _PRINT_PERIOD = 1_024, 200_000, 0.1, 80


def train_repr_jax(game: str) -> None:
    """Trains the `atari` config's STM."""
    import jax

    from benchmarks.builders import build_teacher_phase

    overrides = {"warmup_steps": _WARMUP_STEPS, "exploration_steps": 1}
    phase = build_teacher_phase("atari:std", f"atari/{game}", stm={"dqn": overrides})
    key, chunk_steps = jax.random.key(0), 10 * _PRINT_PERIOD  # A real run's chunks are longer.
    state, _ = phase.run_chunk(phase.init(key), range(_WARMUP_STEPS), key)
    for step in itertools.count(_WARMUP_STEPS, chunk_steps):
        state, _ = phase.run_chunk(state, range(step, step + chunk_steps), key)
        print("steps", step + chunk_steps, flush=True)


def train_stable_baselines(game: str, env_count: str = "4", use_subprocesses: str = "") -> None:
    """Trains its DQN. More than four emulators, or subprocesses, are no faster."""
    from stable_baselines3 import DQN

    _train_peer(DQN, game, int(env_count), bool(use_subprocesses))


def train_sbx(game: str, env_count: str = "4", use_subprocesses: str = "") -> None:
    """Trains its DQN. With more emulators it loops over updates inside XLA, which is far slower."""
    from sbx import DQN

    _train_peer(DQN, game, int(env_count), bool(use_subprocesses))


def _train_peer(algorithm: Any, game: str, env_count: int, use_subprocesses: bool) -> None:
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

    vector_env_class = SubprocVecEnv if use_subprocesses else DummyVecEnv
    emulators = make_atari_env(
        f"ale_py:{game}NoFrameskip-v4", env_count, vec_env_cls=vector_env_class
    )
    agent = algorithm(
        "CnnPolicy",
        VecFrameStack(emulators, 4),
        buffer_size=_REPLAY_SIZE,
        learning_starts=_WARMUP_STEPS,
        batch_size=32,
        train_freq=max(4 // env_count, 1),
        gradient_steps=max(env_count // 4, 1),
        target_update_interval=5_000,
        exploration_initial_eps=_EPSILON,
        exploration_final_eps=_EPSILON,
    )

    def print_steps(*_: Any) -> bool:
        if agent.num_timesteps > _WARMUP_STEPS and agent.num_timesteps % _PRINT_PERIOD == 0:
            print("steps", agent.num_timesteps, flush=True)
        return True

    agent.learn(10**7, print_steps)


if __name__ == "__main__":
    sys.modules["tensorflow"] = None  # type: ignore[assignment]  # It would slow or break a peer.
    implementations: dict[str, Callable[..., None]] = {
        "repr_jax": train_repr_jax,
        "Stable-Baselines3": train_stable_baselines,
        "SBX": train_sbx,
    }
    implementations[sys.argv[1]](*sys.argv[2:])
