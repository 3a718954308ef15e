"""Construction of an `EnvFactory` from a task id."""

from collections.abc import Callable

from ml_collections import FrozenConfigDict

from repr_jax.config.task_ids import GYM_PREFIX, REGISTERED_TASK_IDS
from repr_jax.envs.protocols import EnvFactory

_CONSTRUCTORS: dict[str, Callable[[FrozenConfigDict], EnvFactory]] = {}


def register_env(task_id: str, constructor: Callable[[FrozenConfigDict], EnvFactory]) -> None:
    """Makes `task_id` a valid entry of `config.tasks` in this process.

    Args:
        task_id: `FAMILY/NAME`. The tasks of one run must be of one family and share a `Spec`.
            Teachers are cached by the id and by the source of the factory's module. So, as in
            Gymnasium, give each variant or version of an environment its own id.
        constructor: Maps a task's `env` config to its `EnvFactory`.
    """
    _CONSTRUCTORS[task_id] = constructor
    REGISTERED_TASK_IDS.add(task_id)


def is_gym_task(task_id: str) -> bool:
    """Returns whether a canonical task id names an environment for `gymnasium.make`."""
    return task_id.startswith(GYM_PREFIX) and task_id not in _CONSTRUCTORS


def make_env_factory(task_id: str, env_config: FrozenConfigDict) -> EnvFactory:
    """Returns the factory for a canonical task id. Imports only the emulator that it needs."""
    if task_id in _CONSTRUCTORS:
        return _CONSTRUCTORS[task_id](env_config)
    family, name = task_id.split("/", 1)
    if is_gym_task(task_id):
        from repr_jax.envs.gym import GymFactory

        return GymFactory.from_id(name, env_config)
    if family == "atari":
        from repr_jax.envs.atari import AtariFactory

        return AtariFactory(name, env_config)
    from repr_jax.envs.minatar.factory import MinAtarFactory

    return MinAtarFactory(name, env_config)
