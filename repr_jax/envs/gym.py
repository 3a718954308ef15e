"""Gymnasium environments with discrete actions, adapted to the `Spec` that a run's tasks share."""

import atexit
import contextlib
import dataclasses
import functools
import threading
import warnings
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from ml_collections import FrozenConfigDict

from repr_jax.config.env_options import decode_options
from repr_jax.data.specs import Spec
from repr_jax.envs.encodings import Encoding, can_downscale, choose_encoding
from repr_jax.envs.gym_adapter import ERROR_KEY, EnvAdapter, make_env
from repr_jax.envs.gym_checks import check_spaces, name_task_in_errors, sample_episodes
from repr_jax.envs.gym_workers import SubprocessVectorEnv, ignore_interrupts_in_worker
from repr_jax.envs.host import INVALID_ACTION, HostVectorEnv, TimeStep
from repr_jax.envs.observations import Encoder, ImageEncoder
from repr_jax.envs.protocols import Policy
from repr_jax.utils.errors import UserError
from repr_jax.utils.progress import log_message
from repr_jax.utils.types import PRNGKey

# Spare capacity, so that a task appended later is likely to fit the network.
_INPUT_SIZE_MULTIPLE = 8
_MIN_ACTION_COUNT = 4
_DEFAULT_FRAME_RATE = 30
_CLOSE_TIMEOUT_SECONDS = 1  # An interrupted step may never complete.


@dataclasses.dataclass(frozen=True, eq=False)
class GymFactory:
    """The `EnvFactory` of a Gymnasium environment.

    Attributes:
        name: The id for `gymnasium.make`.
        config: The task's `env` config.
        env_spec: The registration, which a subprocess may not have.
        encoding: Determines `encoder`. The run stores it.
        encoder: Converts observations to arrays of `spec.shape`.
        actions: The values of the `Discrete` action space.
        frame_rate: Environment steps per second of video.
        has_rgb_mode: Whether the environment has the `rgb_array` render mode.
        has_public_observations: True if Gymnasium or ale-py, not the user, defines the environment.
        spec: The environment's own spec, until `with_spec` replaces it with the run's.
        uses_subprocesses: Whether each copy of the environment runs in its own process.
    """

    name: str
    config: FrozenConfigDict
    env_spec: EnvSpec
    encoding: Encoding
    encoder: Encoder
    actions: range
    frame_rate: float
    has_rgb_mode: bool
    has_public_observations: bool
    spec: Spec
    uses_subprocesses: bool = False
    library = "gymnasium"

    @classmethod
    def from_id(
        cls,
        name: str,
        config: FrozenConfigDict,
        encoding: Encoding | None = None,
        prefers_image: bool = False,
    ) -> "GymFactory":
        """Constructs the factory from a temporary environment.

        Args:
            name: The id for `gymnasium.make`.
            config: The task's `env` config.
            encoding: The one that the run has stored. If None, the environment is reset and
                stepped, which checks it and gives the observations to choose an encoding from.
            prefers_image: See `choose_encoding`.

        Returns:
            A factory with the environment's own spec.

        Raises:
            UserError: If the environment fails, or a space or an observation is unsupported.
        """
        with make_env(name, name, decode_options(config)) as env, name_task_in_errors(name):
            actions = check_spaces(env)
            if encoding is None:
                episodes = sample_episodes(name, env, actions)
                encoding = choose_encoding(env.observation_space, episodes, prefers_image)
        assert encoding is not None and env.unwrapped.spec is not None
        encoder = encoding.make_encoder(env.observation_space)
        dtype = "uint8" if isinstance(encoder, ImageEncoder) else "float32"

        return cls(
            name=name,
            config=config,
            env_spec=gymnasium.spec(env.unwrapped.spec.id),
            encoding=encoding,
            encoder=encoder,
            actions=actions,
            frame_rate=env.metadata.get("render_fps") or _DEFAULT_FRAME_RATE,
            has_rgb_mode="rgb_array" in env.metadata.get("render_modes", ()),
            has_public_observations=type(env.unwrapped).__module__.startswith(
                ("gymnasium.", "ale_py.")
            ),
            spec=Spec(encoder.shape, len(actions), dtype=dtype),
        )

    def with_spec(self, spec: Spec, gym_config: FrozenConfigDict) -> "GymFactory":
        """Returns a copy that pads or downscales its observations, and pads its actions, to `spec`.

        Args:
            spec: The run's spec.
            gym_config: `config.gym`.

        Raises:
            UserError: If `spec` is of another observation type, or is too small.
        """
        if self.spec.is_image != spec.is_image:
            kinds = {True: "image", False: "vector"}
            raise UserError(
                f"gym/{self.name} has {kinds[self.spec.is_image]} observations and an earlier task"
                f" has {kinds[spec.is_image]} observations. One network cannot take both."
            )
        input_unit = "channels" if spec.is_image else "inputs"
        for unit, config_key, required, capacity in (
            (input_unit, "gym.inputs", self.spec.shape[2], spec.shape[2]),
            ("actions", "gym.actions", self.spec.outputs, spec.outputs),
        ):
            if required > capacity:
                raise UserError(
                    f"gym/{self.name} has {required} {unit}, but the network has only {capacity}."
                    f" Start a run with --config.{config_key}={required}."
                )
        if not self.encoding.is_lossy:
            self._check_downscaling(spec, gym_config.image_size)
        return dataclasses.replace(self, spec=spec, uses_subprocesses=gym_config.subprocesses)

    def make_vector_env(self, num_envs: int, training: bool) -> "GymEnv":
        """Constructs a vector environment. See `EnvFactory.make_vector_env`."""
        return GymEnv(self, num_envs, training)

    def render_episode(self, policy: Policy, key: PRNGKey) -> Iterator[np.ndarray]:
        """Yields the RGB frames of one episode of `policy`.

        Without an `rgb_array` render mode, the frames are the image observations.

        Raises:
            UserError: If there are neither, or rendering needs a package that is not installed.
        """
        return GymEnv(self, 1, training=False, render=True).render_episode(policy, key)

    def _check_downscaling(self, spec: Spec, image_size: int) -> None:
        """Allows only intensities to be downscaled, and only as far as `gym.image_size`."""
        size = self.spec.shape[:2]
        new_size = tuple(map(min, size, spec.shape[:2]))
        if new_size == size or not isinstance(self.encoder, ImageEncoder):
            return
        message = "gym/{} has {}x{} observations, and the network takes {}x{}".format(
            self.name, *size, *spec.shape[:2]
        )
        if new_size != tuple(min(side, image_size) for side in size):
            raise UserError(f"{message}. Start a new run that has this task in its tasks.")
        if not can_downscale(self.encoder):
            raise UserError(
                f"{message}. Downscaling would merge the cells of the grid. Start a run with"
                f" --config.gym.image_size={max(size)}."
            )
        log_message(f"{message}: they are downscaled to gym.image_size.")


def get_shared_spec(factories: Sequence[GymFactory], gym_config: FrozenConfigDict) -> Spec:
    """Computes the spec of the network that a sequence of tasks shares.

    Args:
        factories: The tasks. Those whose observation type (image or vector) differs from the
            first one's are ignored here, and rejected by `GymFactory.with_spec`.
        gym_config: `config.gym`. Its `image_size` limits the height and width, and its `inputs`
            and `actions` replace the computed sizes unless they are "auto".

    Returns:
        A spec that fits the largest observation and the largest action space.
    """
    first_spec = factories[0].spec
    specs = [factory.spec for factory in factories if factory.spec.is_image == first_spec.is_image]
    height, width, input_size = np.max([spec.shape for spec in specs], axis=0).tolist()
    if gym_config.inputs != "auto":
        input_size = gym_config.inputs
    elif not first_spec.is_image:
        input_size += -input_size % _INPUT_SIZE_MULTIPLE
    action_count = gym_config.actions
    if action_count == "auto":
        action_count = max(_MIN_ACTION_COUNT, *(spec.outputs for spec in specs))
    shape = (min(height, gym_config.image_size), min(width, gym_config.image_size), input_size)
    return Spec(shape, action_count, dtype=first_spec.dtype)


class GymEnv(HostVectorEnv):
    """A `VectorEnv` over a Gymnasium vector environment, with sticky actions.

    The environments are built, stepped and closed on the calling thread, since many hold a resource
    that is bound to a thread, such as a `sqlite3` connection or an OpenGL context.
    """

    def __init__(
        self, factory: GymFactory, num_envs: int, training: bool, render: bool = False
    ) -> None:
        super().__init__(num_envs, training)
        self._factory = factory
        self._render = render

    @functools.cached_property
    def _envs(self) -> SyncVectorEnv | AsyncVectorEnv:
        factory, is_single_episode = self._factory, not self._training
        name, env_spec, config = factory.name, factory.env_spec, factory.config
        encoder, actions = factory.encoder, factory.actions
        overrides = {"render_mode": "rgb_array"} if self._render and factory.has_rgb_mode else {}

        def make_adapter() -> EnvAdapter:  # Captures no `factory`, whose module imports JAX.
            ignore_interrupts_in_worker()
            env = make_env(name, env_spec, decode_options(config) | overrides)
            return EnvAdapter(env, encoder, actions, is_single_episode)

        env_fns = [make_adapter] * self._num_envs
        options: dict[str, Any] = {"copy": False, "autoreset_mode": AutoresetMode.SAME_STEP}
        envs: SyncVectorEnv | AsyncVectorEnv
        if factory.uses_subprocesses and not self._render:
            envs = SubprocessVectorEnv(env_fns, **options)
        else:
            envs = SyncVectorEnv(env_fns, **options)
        weakref.finalize(self, _close_envs, envs, threading.get_ident())
        return envs

    def _reset_envs(self, seeds: np.ndarray) -> tuple[np.ndarray, list[int]]:
        self._sticky_rng = np.random.default_rng(seeds)
        self._actions = np.zeros(self._num_envs, int)
        with self._report_worker_exit():
            arrays, info = self._envs.reset(seed=seeds.tolist())
        spec, action_count = self._factory.spec, len(self._factory.actions)
        action_indices = [
            action if action < action_count else INVALID_ACTION for action in range(spec.outputs)
        ]
        return self._encode_observations(arrays, info), action_indices

    def _step_envs(self, actions: np.ndarray) -> TimeStep:
        repeat = self._sticky_rng.random(self._num_envs) < self._factory.config.sticky_actions
        repeat &= ~self._first
        indices = self._active_indices
        self._actions[indices] = np.where(repeat[indices], self._actions[indices], actions)
        with self._report_worker_exit():
            arrays, rewards, terminated, truncated, info = self._envs.step(self._actions.tolist())
        observations = self._encode_observations(arrays[indices], info)
        episode_done = terminated | truncated
        return TimeStep(observations, rewards[indices], terminated[indices], episode_done[indices])

    @contextlib.contextmanager
    def _report_worker_exit(self) -> Iterator[None]:
        try:
            yield
        except (ConnectionError, EOFError) as error:
            raise UserError(
                f"gym/{self._factory.name}: a subprocess exited. The environment crashed, or the"
                " process was killed. Run the same command to resume."
            ) from error

    def _encode_observations(self, arrays: np.ndarray, info: dict[str, Any]) -> np.ndarray:
        with name_task_in_errors(self._factory.name):
            if ERROR_KEY in info:
                raise UserError(next(filter(None, info[ERROR_KEY])))
            return self._factory.encoder.encode_arrays(arrays, self._factory.spec)

    def _render_frame(self) -> np.ndarray:
        name, spec = self._factory.name, self._factory.spec
        if self._factory.has_rgb_mode:
            try:
                (frame,) = self._envs.call("render")
            except gymnasium.error.DependencyNotInstalled as error:
                raise UserError(f"Cannot render gym/{name}: {error}") from error
            return np.asarray(frame)
        if spec.is_image:
            return spec.to_rgb(self._frames[0])
        raise UserError(f"gym/{name} cannot be rendered: it has no rgb_array render mode.")


def _close_envs(envs: SyncVectorEnv | AsyncVectorEnv, thread_id: int) -> None:
    """Closes `envs` now on their own thread. The garbage collector may call this on any other."""
    if threading.get_ident() == thread_id:
        # Workers may have exited, or be in a step, about which Gymnasium warns.
        with contextlib.suppress(ConnectionError, EOFError), warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*while waiting for a pending call")
            envs.close(timeout=_CLOSE_TIMEOUT_SECONDS)
    elif thread_id == threading.main_thread().ident:
        atexit.register(_close_envs, envs, thread_id)
