"""One Gymnasium environment, validated and adapted for a vector environment. Imports no JAX."""

import math
import traceback
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from repr_jax.envs.observations import Encoder
from repr_jax.utils.errors import UserError

ERROR_KEY = "error"
_OLD_API_MESSAGE = (
    "it has the old Gym API. In Gymnasium, reset(*, seed=None, options=None) returns (observation,"
    " info), and step(action) returns (observation, reward, terminated, truncated, info)."
)
# What Gymnasium's own wrappers raise on calling an environment of the old API.
_OLD_API_SYMPTOMS = (
    "reset() got an unexpected keyword argument",
    "values to unpack (expected 5, got 4)",
)


def make_env(name: str, env_id: str | EnvSpec, options: Mapping[str, Any]) -> gymnasium.Env:
    """Calls `gymnasium.make(env_id, **options)`. Raises a `UserError` that names gym/`name`."""
    try:
        return gymnasium.make(env_id, **{"disable_env_checker": True, **options})
    except Exception as error:
        message = f"Cannot make gym/{name}: {type(error).__name__}: {error}"
        if isinstance(error, ImportError | gymnasium.error.UnregisteredEnv):
            message += " Name a custom environment gym/MODULE:ID, with MODULE on PYTHONPATH."
        raise UserError(message) from error


class EnvAdapter(gymnasium.Env):
    """Gives an environment array observations, float rewards and zero-based actions.

    Its `info` is empty, since batching infos is slow and they may not be picklable. A failure is
    reported as `info[ERROR_KEY]`, because `AsyncVectorEnv` logs a traceback for each exception.
    A terminal observation is not converted: the autoreset replaces it, and no learner reads it.
    """

    def __init__(
        self, env: gymnasium.Env, encoder: Encoder, actions: range, is_single_episode: bool = False
    ) -> None:
        """With `is_single_episode`, `env` is idle after an episode until the next seeded reset."""
        self.observation_space = encoder.array_space
        self.action_space = gymnasium.spaces.Discrete(len(actions))
        self._env, self._encoder, self._actions = env, encoder, actions
        self._is_single_episode = is_single_episode
        self._is_idle = False
        self._array = np.zeros_like(encoder.array_space.low)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, str]]:
        self._is_idle = self._is_single_episode and seed is None
        if self._is_idle:
            return self._array, {}
        try:
            result = self._env.reset(seed=seed)
            if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
                raise UserError(_OLD_API_MESSAGE)
            self._array = self._encoder.to_array(result[0])
        except Exception as error:
            return self._array, {ERROR_KEY: _format_error("reset", error)}
        return self._array, {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, str]]:
        if self._is_idle:
            return self._array, 0.0, False, False, {}
        try:
            observation, reward, terminated, truncated, _ = self._env.step(self._actions[action])
            if not (terminated or truncated):
                self._array = self._encoder.to_array(observation)
            return self._array, _to_float_reward(reward), bool(terminated), bool(truncated), {}
        except Exception as error:
            return self._array, 0.0, False, False, {ERROR_KEY: _format_error("step", error)}

    def render(self) -> Any:
        return self._env.render()

    def close(self) -> None:
        self._env.close()


def _to_float_reward(reward: Any) -> float:
    try:
        value = float(reward if isinstance(reward, (float, int)) else np.asarray(reward).item())
    except (TypeError, ValueError):
        value = math.nan
    if not math.isfinite(value):
        raise UserError(f"the reward must be one finite number, got {reward!r}.")
    return value


def _format_error(method: str, error: Exception) -> str:
    if isinstance(error, UserError):
        return str(error)
    if any(symptom in str(error) for symptom in _OLD_API_SYMPTOMS):
        return _OLD_API_MESSAGE
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{method} raised {error!r} at {frame.filename}, line {frame.lineno}."
