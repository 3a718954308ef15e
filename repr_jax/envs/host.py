"""Rollout collection for environments that run on the host, outside JAX: ale-py and Gymnasium.

A step is one compiled call. It takes each environment's newest frame and returns its action. The
frame stacks, the step counter and the key stay on the device.
"""

import abc
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from repr_jax.data.transitions import Rollout
from repr_jax.envs.protocols import Policy
from repr_jax.utils.jax_contexts import JaxThreadPool
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import PRNGKey, PyTree

INVALID_ACTION = -1

type _RolloutFields = dict[str, PyTree]
"""Some of the fields of a `Rollout`, by name."""


class TimeStep(NamedTuple):
    """The result of one step of N environments."""

    frames: np.ndarray  # [N, H, W, C]. From the next episode where `episode_done` is True.
    rewards: np.ndarray  # [N]
    terminated: np.ndarray  # [N] bool
    episode_done: np.ndarray  # [N] bool


class _PolicyStep(NamedTuple):
    """The result of the policy for B environments, on the device."""

    observations: jax.Array  # [B, H, W, history * C]
    actions: jax.Array  # [B]
    outputs: jax.Array  # [B, A]
    env_actions: jax.Array  # [B] indices into the environment's action set.
    step_count: jax.Array  # In this rollout, including this step.


class HostVectorEnv(abc.ABC):
    """A `VectorEnv` over stateful environments, which step on the thread that waits for a rollout.

    Not every such environment can be serialised, so the checkpointed state is None. The first
    `collect_rollout` seeds and resets the environments from its key. After a resume, `first` is
    therefore True at step 0, which tells a replay buffer that the earlier episodes were truncated.

    An observation is the last `history` frames, with zeros for those before the episode. With
    `training=False`, an environment is removed from `_active_indices`, and is not stepped again,
    once its episode is done.
    """

    def __init__(self, num_envs: int, training: bool, history: int = 1) -> None:
        self._num_envs = num_envs
        self._training = training
        self._history = history
        self._frames: PyTree = None  # The newest frame of each active environment.

    @abc.abstractmethod
    def _reset_envs(self, seeds: np.ndarray) -> tuple[np.ndarray, list[int]]:
        """Seeds and resets every environment.

        Args:
            seeds: `[num_envs]` integers.

        Returns:
            The first frames `[num_envs, H, W, C]`, and for each network action its index in the
            environment's action set, or `INVALID_ACTION`.
        """

    @abc.abstractmethod
    def _step_envs(self, actions: np.ndarray) -> TimeStep:
        """Steps the environments in `_active_indices`, with one action for each."""

    def _render_frame(self) -> np.ndarray:
        """Returns the current RGB frame of environment 0."""
        raise NotImplementedError

    def init(self, key: PRNGKey) -> None:  # noqa: B027
        """Returns None: no state is checkpointed."""

    def collect_rollout(
        self, state: None, policy: Policy, key: PRNGKey, num_steps: int
    ) -> Callable[[], tuple[None, Rollout]]:
        """Queues the first forward pass of a rollout. See `VectorEnv.collect_rollout`."""
        if self._frames is None:
            self._reset_state(derive_key(key, "seeds"))
        first_step = self._run_policy(policy, key, self._zero)
        return functools.partial(self._finish_rollout, policy, key, num_steps, first_step)

    def render_episode(self, policy: Policy, key: PRNGKey) -> Iterator[np.ndarray]:
        """Resets the environments and yields the RGB frames of environment 0's first episode."""
        self._reset_state(derive_key(key, "seeds"))
        for step in itertools.count():
            yield self._render_frame()
            if self._apply_actions(self._run_policy(policy, key, step))["episode_done"][0]:
                return

    def _reset_state(self, key: PRNGKey) -> None:
        # A single integer seeds consecutive streams, which would overlap between adjacent seeds.
        seeds = jax.random.randint(key, (self._num_envs,), 0, np.iinfo(np.int32).max)
        frames, action_indices = self._reset_envs(np.asarray(seeds))
        self._frames = frames
        self._stacks, self._action_indices, self._zero = jax.device_put(
            (np.zeros_like(np.tile(frames, self._history)), np.array(action_indices), np.int32(0))
        )
        self._active_indices = np.arange(self._num_envs)
        self._first = np.ones(self._num_envs, bool)
        self._scores = np.zeros(self._num_envs, np.float32)

    def _run_policy(self, policy: Policy, key: PRNGKey, step: ArrayLike) -> _PolicyStep | None:
        """Queues the policy for the active environments, if there are any, and does not wait."""
        if not len(self._active_indices):
            return None
        frames, first = self._frames, self._first
        if len(self._active_indices) < self._num_envs:
            rows = self._get_batch_rows()
            frames, first = frames[rows], first[self._active_indices[rows]]
        result = _select_actions(
            policy, self._stacks, frames, first, self._action_indices, key, step
        )
        result.env_actions.copy_to_host_async()
        self._stacks = result.observations
        return result

    def _get_batch_rows(self) -> np.ndarray:
        """Repeats the active environments up to a power of two, which limits recompilation."""
        active_count = len(self._active_indices)
        return np.arange(min(1 << (active_count - 1).bit_length(), self._num_envs)) % active_count

    def _apply_actions(self, policy_step: _PolicyStep | None) -> _RolloutFields:
        """Steps the environments, and returns `[num_envs]` fields. An inactive one has reward 0."""
        rewards = np.zeros(self._num_envs, np.float32)
        terminated, episode_done = np.zeros((2, self._num_envs), bool)
        if policy_step is not None:
            indices = self._active_indices
            timestep = self._step_envs(np.asarray(policy_step.env_actions)[: len(indices)])
            rewards[indices] = timestep.rewards
            terminated[indices] = timestep.terminated
            episode_done[indices] = timestep.episode_done
            self._frames = timestep.frames
            if not self._training and episode_done.any():
                self._keep_envs(np.flatnonzero(~episode_done[indices]))
        self._scores = np.where(self._first, 0, self._scores) + rewards
        first, self._first = self._first, episode_done
        return {
            "first": first,
            "rewards": rewards,
            "terminated": terminated,
            "episode_done": episode_done,
            "scores": self._scores,
        }

    def _keep_envs(self, rows: np.ndarray) -> None:
        """Deactivates the active environments that are not in `rows`."""
        self._active_indices, self._frames = self._active_indices[rows], self._frames[rows]
        if len(rows):
            self._stacks = _take_rows(self._stacks, rows[self._get_batch_rows()])

    def _finish_rollout(
        self, policy: Policy, key: PRNGKey, num_steps: int, policy_step: _PolicyStep | None
    ) -> tuple[None, Rollout]:
        policy_steps, env_steps = [], []
        for step in range(num_steps):
            if step > 0 and policy_step is not None:
                policy_step = self._run_policy(policy, key, policy_step.step_count)
            if self._training:
                policy_steps.append(policy_step)
            env_steps.append(self._apply_actions(policy_step))
        fields: _RolloutFields = {
            name: np.stack([fields[name] for fields in env_steps]) for name in env_steps[0]
        }
        if self._training:
            # The frames come back as a device array, so the next rollout does not transfer them.
            policy_fields, self._frames = _stack_steps(policy_steps, self._frames, self._first)
        else:
            names = ("observations", "actions", "outputs", "last_observations")
            policy_fields = dict.fromkeys(names)
        return None, Rollout(**fields, **policy_fields)


class GroupedVectorEnv:
    """A `VectorEnv` with a thread per group, so that some step while others wait for the policy."""

    def __init__(self, *groups: HostVectorEnv) -> None:
        self._groups = groups
        self._executor = JaxThreadPool(len(groups), "actor")

    def init(self, key: PRNGKey) -> None:
        """Returns None: no state is checkpointed."""

    def collect_rollout(
        self, state: None, policy: Policy, key: PRNGKey, num_steps: int
    ) -> Callable[[], tuple[None, Rollout]]:
        """Starts a rollout in each group. See `VectorEnv.collect_rollout`."""
        keys = _derive_group_keys(key, len(self._groups))
        futures = [
            self._executor.submit(group.collect_rollout(None, policy, group_key, num_steps))
            for group, group_key in zip(self._groups, keys, strict=True)
        ]
        return lambda: (None, _join_rollouts([future.result()[1] for future in futures]))


def _join_rollouts(rollouts: list[Rollout]) -> Rollout:
    """Concatenates the environments, and leaves each field on the host or on the device."""
    fields = {name: [vars(rollout)[name] for rollout in rollouts] for name in vars(rollouts[0])}
    device_fields = {name: rows for name, rows in fields.items() if isinstance(rows[0], jax.Array)}
    joined = _join_device_fields(device_fields) if device_fields else {}
    joined |= {
        name: np.hstack(rows) for name, rows in fields.items() if isinstance(rows[0], np.ndarray)
    }
    return rollouts[0].replace(**joined)


@jax.jit
def _join_device_fields(fields: dict[str, list[jax.Array]]) -> _RolloutFields:
    return {
        name: jnp.concatenate(arrays, axis=0 if name == "last_observations" else 1)
        for name, arrays in fields.items()
    }


@functools.partial(jax.jit, static_argnums=1)
def _derive_group_keys(key: PRNGKey, group_count: int) -> list[PRNGKey]:
    return [derive_key(key, index) for index in range(group_count)]


def _push_frames(stacks: jax.Array, frames: jax.Array, first: jax.Array) -> jax.Array:
    """Drops each stack's oldest frame and appends a new one. A first frame follows zeros."""
    earlier_frames = jnp.where(first[:, None, None, None], 0, stacks[..., frames.shape[-1] :])
    return jnp.concatenate([earlier_frames, frames], axis=-1)


def _to_env_actions(actions: jax.Array, action_indices: jax.Array, key: PRNGKey) -> jax.Array:
    """Maps network actions to action-set indices, replacing invalid ones uniformly at random."""
    indices = action_indices[actions]
    replacements = jax.random.randint(key, actions.shape, 0, action_indices.max() + 1)
    return jnp.where(indices == INVALID_ACTION, replacements, indices)


@jax.jit
def _select_actions(
    policy: Policy,
    stacks: jax.Array,
    frames: jax.Array,
    first: jax.Array,
    action_indices: jax.Array,
    key: PRNGKey,
    step: jax.Array,
) -> _PolicyStep:
    policy_key, replacement_key = jax.random.split(jax.random.fold_in(key, step))
    observations = _push_frames(stacks, frames, first)
    actions, outputs = policy(observations, policy_key)
    env_actions = _to_env_actions(actions, action_indices, replacement_key)
    return _PolicyStep(observations, actions, outputs, env_actions, step + 1)


@jax.jit
def _take_rows(stacks: jax.Array, rows: jax.Array) -> jax.Array:
    return stacks[rows]


@jax.jit
def _stack_steps(
    steps: list[_PolicyStep], last_frames: jax.Array, last_first: jax.Array
) -> tuple[_RolloutFields, jax.Array]:
    stacked = jax.tree.map(lambda *arrays: jnp.stack(arrays), *steps)
    fields = {
        "observations": stacked.observations,
        "actions": stacked.actions,
        "outputs": stacked.outputs,
        "last_observations": _push_frames(steps[-1].observations, last_frames, last_first),
    }
    return fields, jnp.copy(last_frames)
