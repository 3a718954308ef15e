"""Checks of a Gymnasium environment before training: its spaces, its reset and its first steps."""

import contextlib
from collections.abc import Iterator

import gymnasium
import numpy as np

from repr_jax.envs.gym_adapter import ERROR_KEY, EnvAdapter
from repr_jax.envs.observations import (
    VectorEncoder,
    format_entry_path,
    get_discrete_values,
    is_custom_space,
    list_entries,
)
from repr_jax.utils.errors import UserError
from repr_jax.utils.progress import log_message

_MIN_SAMPLE_EPISODES = 8  # Some components, such as a goal, vary only between episodes.
_MIN_SAMPLE_STEPS, _MAX_SAMPLE_STEPS = 16, 512
_MAX_SAMPLE_VALUES = 2**22  # Limits the steps, and so the memory, for large observations.


@contextlib.contextmanager
def name_task_in_errors(name: str) -> Iterator[None]:
    """Prefixes the message of a `UserError` with gym/`name`."""
    try:
        yield
    except UserError as error:
        raise UserError(f"gym/{name}: {error}") from error


def check_spaces(env: gymnasium.Env) -> range:
    """Returns the environment's actions. Raises `UserError` if a space is unsupported."""
    for attribute in ("action_space", "observation_space"):
        if not isinstance(getattr(env, attribute, None), gymnasium.Space):
            raise UserError(f"{attribute} must be a space from gymnasium.spaces.")
    action_space = env.action_space
    if not isinstance(action_space, gymnasium.spaces.Discrete):
        raise UserError(f"it must have Discrete actions, got {action_space}.")
    entries = [
        entry for entry in list_entries(env.observation_space) if not is_custom_space(entry[1])
    ]
    if not entries:
        raise UserError(f"observation must have a numeric entry, got {env.observation_space}.")
    for path, space in entries:
        if not space.is_np_flattenable:
            raise UserError(f"{format_entry_path(path)} must be of a fixed size, got {space}.")
    return get_discrete_values(action_space)


def sample_episodes(name: str, env: gymnasium.Env, actions: range) -> list[np.ndarray]:
    """Runs a random policy with a fixed seed, and logs the entries that observations lose.

    Args:
        name: The environment's id.
        env: An environment whose spaces are supported.
        actions: The values of its action space.

    Returns:
        The `[T, D]` observations of each episode, from `VectorEncoder.to_array`. Long episodes are
        truncated.

    Raises:
        UserError: If a reset or a step fails, or returns an invalid observation or reward.
    """
    encoder = VectorEncoder(env.observation_space)
    adapter = EnvAdapter(env, encoder, actions)
    step_count = np.clip(
        _MAX_SAMPLE_VALUES // encoder.shape[2], _MIN_SAMPLE_STEPS, _MAX_SAMPLE_STEPS
    )
    max_episode_length = step_count // _MIN_SAMPLE_EPISODES

    def check_array(array: np.ndarray, info: dict[str, str]) -> np.ndarray:
        if ERROR_KEY in info:
            raise UserError(info[ERROR_KEY])
        encoder.scale_arrays(array[None])  # Raises for a value that is not finite.
        return array

    episodes = [[check_array(*adapter.reset(seed=0))]]
    for action in np.random.default_rng(0).integers(len(actions), size=step_count):
        array, _, terminated, truncated, info = adapter.step(action)
        check_array(array, info)
        if terminated or truncated or len(episodes[-1]) == max_episode_length:
            episodes.append([check_array(*adapter.reset())])
        else:
            episodes[-1].append(array)
    for path, space in list_entries(env.observation_space):
        if is_custom_space(space):
            log_message(
                f"gym/{name}: {format_entry_path(path)} is not an input of the network, since a"
                f" {type(space).__name__} has no numeric representation."
            )
    return [np.stack(episode) for episode in episodes]
