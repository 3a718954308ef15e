"""Atari 2600 games from ale-py's vector emulator, preprocessed as in RePR, section 4.2.1."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from ale_py import ALEInterface, LoggerMode
from ale_py.vector_env import AtariVectorEnv
from ml_collections import FrozenConfigDict

from repr_jax.data.specs import Spec
from repr_jax.envs.host import INVALID_ACTION, GroupedVectorEnv, HostVectorEnv, TimeStep
from repr_jax.envs.protocols import Policy
from repr_jax.utils.types import PRNGKey

_SPEC = Spec(shape=(84, 84, 4), outputs=18, history=4)
_MAX_TRAINING_FRAMES = 108_000
_MAX_EVALUATION_FRAMES = 2**31 - 1  # No limit: the caller truncates at `eval.max_steps`.
_RENDER_OPTIONS = {"grayscale": False, "img_height": 210, "img_width": 160}
# Fixed, not derived from the machine's cores, because each group has its own random stream.
_MIN_TRAINING_GROUP_SIZE, _MAX_TRAINING_GROUPS, _EVALUATION_GROUPS = 32, 4, 2


@dataclasses.dataclass(frozen=True)
class AtariFactory:
    """The `EnvFactory` of an Atari game.

    Attributes:
        name: The ROM's name, such as "road_runner".
        config: The task's `env` config.
    """

    name: str
    config: FrozenConfigDict
    spec = _SPEC
    library = "ale-py"
    frame_rate = 15
    has_public_observations = True

    def make_vector_env(self, num_envs: int, training: bool) -> "AtariEnv | GroupedVectorEnv":
        """Constructs a vector environment. See `EnvFactory.make_vector_env`."""
        if training:
            group_count = min(num_envs // _MIN_TRAINING_GROUP_SIZE, _MAX_TRAINING_GROUPS)
        else:
            group_count = min(num_envs, _EVALUATION_GROUPS)
        if group_count <= 1:
            return AtariEnv(self, num_envs, training)
        sizes = [(num_envs + index) // group_count for index in range(group_count)]
        return GroupedVectorEnv(*(AtariEnv(self, size, training) for size in sizes))

    def render_episode(self, policy: Policy, key: PRNGKey) -> Iterator[np.ndarray]:
        """Yields the `[210, 160, 3]` RGB frames of one episode of `policy`."""
        return _RenderingAtariEnv(self, 1, training=False).render_episode(policy, key)


class AtariEnv(HostVectorEnv):
    """A `VectorEnv` over ale-py. In training, a lost life sets `terminated`."""

    def __init__(self, factory: AtariFactory, num_envs: int, training: bool) -> None:
        super().__init__(num_envs, training, _SPEC.history)
        self._factory = factory

    @functools.cached_property
    def _emulators(self) -> list[AtariVectorEnv]:
        if self._training:
            return [self._make_emulator(self._num_envs)]
        # ale-py steps a whole vector at once, so each env that can stop has a vector of size 1.
        return [self._make_emulator(1) for _ in range(self._num_envs)]

    @property
    def _active_emulators(self) -> list[AtariVectorEnv]:
        if self._training:
            return self._emulators
        return [self._emulators[index] for index in self._active_indices]

    def _make_emulator(self, num_envs: int, **options: Any) -> AtariVectorEnv:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        max_frames = _MAX_TRAINING_FRAMES if self._training else _MAX_EVALUATION_FRAMES
        return AtariVectorEnv(
            self._factory.name,
            num_envs,
            repeat_action_probability=self._factory.config.sticky_actions,
            full_action_space=not self._factory.config.replace_invalid_actions,
            max_num_frames_per_episode=max_frames,
            life_loss_info=self._training,
            stack_num=1,
            reward_clipping=False,
            use_fire_reset=False,
            autoreset_mode="SameStep",
            **options,
        )

    def _reset_envs(self, seeds: np.ndarray) -> tuple[np.ndarray, list[int]]:
        emulators = self._emulators
        with ThreadPoolExecutor() as executor:  # Seeding reloads the ROM, which is slow.
            results = executor.map(
                lambda emulator, emulator_seeds: emulator.reset(seed=emulator_seeds),
                emulators,
                seeds.reshape(len(emulators), -1),
            )
        frames, self._frame_numbers = _concatenate_results(results)
        action_set = [action.value for action in emulators[0].ale.get_action_set()]
        action_indices = [
            action_set.index(action) if action in action_set else INVALID_ACTION
            for action in range(_SPEC.outputs)
        ]
        return frames[:, 0, :, :, None], action_indices

    def _step_envs(self, actions: np.ndarray) -> TimeStep:
        emulators = self._active_emulators
        for emulator, batch in zip(emulators, actions.reshape(len(emulators), -1), strict=True):
            emulator.send(batch)
        frames, rewards, terminated, truncated, frame_numbers = _concatenate_results(
            emulator.recv() for emulator in emulators
        )
        # A lost life also sets `terminated`. Only a new episode resets the frame number.
        episode_done = truncated | (frame_numbers < self._frame_numbers[self._active_indices])
        self._frame_numbers[self._active_indices] = frame_numbers
        return TimeStep(frames[:, 0, :, :, None], rewards, terminated, episode_done)


class _RenderingAtariEnv(AtariEnv):
    """Renders in colour with a second emulator, which gets the same seed and actions."""

    def _reset_envs(self, seeds: np.ndarray) -> tuple[np.ndarray, list[int]]:
        self._render_emulator = self._make_emulator(1, **_RENDER_OPTIONS)
        self._rgb_frames: np.ndarray = self._render_emulator.reset(seed=seeds)[0]
        return super()._reset_envs(seeds)

    def _step_envs(self, actions: np.ndarray) -> TimeStep:
        self._rgb_frames = self._render_emulator.step(actions)[0]
        return super()._step_envs(actions)

    def _render_frame(self) -> np.ndarray:
        return self._rgb_frames[0, 0]


def _concatenate_results(results: Iterable[tuple[Any, ...]]) -> list[np.ndarray]:
    """Concatenates `reset` or `recv` results, with `info` reduced to its episode frame numbers."""
    rows = [(*arrays, info["episode_frame_number"]) for *arrays, info in results]
    return [np.concatenate(column) for column in zip(*rows, strict=True)]
