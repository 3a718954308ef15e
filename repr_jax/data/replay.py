"""An experience replay buffer on the device that stores each frame once."""

import functools
import math
from typing import Self

import jax
import jax.numpy as jnp
from flax import struct

from repr_jax.data.items import PADDING_FRAME, Items, stack_frames
from repr_jax.data.specs import Spec
from repr_jax.utils.types import PRNGKey, PyTree


class ReplayBuffer(struct.PyTreeNode):
    """A ring buffer of time steps, each with one row per environment.

    An entry is addressed by (time, environment), with time counted from the first step added. A
    state is rebuilt from the newest frames of its step and of the `history - 1` steps before it.

    Attributes:
        frames: [rows, H, W, channels per frame]: the newest frame of each observation.
        first: [rows] bool. True where the observation is the first of an episode.
        data: A pytree of [rows, ...] arrays, such as actions and rewards.
        time: The index of the next time step to be added.
        envs: The number of environments E.
        history: The number of frames in a state.
    """

    frames: jax.Array
    first: jax.Array
    data: PyTree
    time: jax.Array
    envs: int = struct.field(pytree_node=False)
    history: int = struct.field(pytree_node=False)

    @classmethod
    def create(cls, spec: Spec, size: int, envs: int, example: PyTree) -> Self:
        """Allocates an empty buffer.

        Args:
            spec: The shape and dtype of an observation.
            size: The capacity in rows. It is rounded up to whole time steps, and to at least
                `spec.history + 1` of them.
            envs: The number of environments E.
            example: A pytree with the shapes and dtypes of one row's `data`.

        Returns:
            A buffer at time 0.
        """
        row_count = max(math.ceil(size / envs), spec.history + 1) * envs
        return cls(
            frames=jnp.zeros((row_count, *spec.frame_shape), spec.dtype),
            first=jnp.zeros(row_count, bool),
            data=jax.tree.map(lambda x: jnp.zeros((row_count, *x.shape), x.dtype), example),
            time=jnp.zeros((), int),
            envs=envs,
            history=spec.history,
        )

    @functools.partial(jax.jit, donate_argnums=0)
    def add(self, observations: jax.Array, first: jax.Array, data: PyTree) -> "ReplayBuffer":
        """Appends T time steps in place. `self` is donated, and cannot be used afterwards.

        Args:
            observations: [T, E, H, W, C].
            first: [T, E] bool. True where the observation is the first of an episode.
            data: A pytree of [T, E, ...] arrays.

        Returns:
            The updated buffer.
        """

        def add_step(replay: ReplayBuffer, step: PyTree) -> tuple[ReplayBuffer, None]:
            def write_rows(ring: jax.Array, rows: jax.Array) -> jax.Array:
                start = replay._get_row_index(replay.time, 0)
                return jax.lax.dynamic_update_slice_in_dim(ring, rows, start, axis=0)

            rings = (replay.frames, replay.first, replay.data)
            frames, first, data = jax.tree.map(write_rows, rings, step)
            return replay.replace(frames=frames, first=first, data=data, time=replay.time + 1), None

        newest_frames = observations[..., -self.frames.shape[-1] :]
        return jax.lax.scan(add_step, self, (newest_frames, first, data))[0]

    def sample(self, key: PRNGKey, count: int) -> tuple[jax.Array, PyTree]:
        """Samples [count, H, W, C] states and their `data`, uniformly with replacement."""
        return self._read_entries(*self._sample_indices(key, count, self.time))

    def sample_transitions(
        self, key: PRNGKey, count: int
    ) -> tuple[jax.Array, PyTree, jax.Array, jax.Array]:
        """Samples transitions uniformly, with replacement.

        Args:
            key: The key of the sample.
            count: The batch size B.

        Returns:
            [B, H, W, C] states, their `data`, [B, H, W, C] next states, and a [B] bool that is
            False where the next state is from the next episode.
        """
        time, env = self._sample_indices(key, count, self.time - 1)
        states, data = self._read_entries(time, env)
        next_states, _ = self._read_entries(time + 1, env)
        return states, data, next_states, ~self.first[self._get_row_index(time + 1, env)]

    def items(self, steps_added: int) -> Items:
        """Returns every state whose frames are all still in the buffer.

        Args:
            steps_added: `time * envs` as a Python int, since it determines array shapes.

        Returns:
            The states, oldest first.
        """
        time, capacity = steps_added // self.envs, self._time_capacity
        oldest_time = 0 if time <= capacity else time - capacity + self.history - 1
        times, envs = jnp.divmod(jnp.arange(oldest_time * self.envs, steps_added), self.envs)
        frames = self.frames if time >= capacity else self.frames[:steps_added]
        return Items(frames, self._get_stack_indices(times, envs))

    @property
    def _time_capacity(self) -> int:
        return len(self.frames) // self.envs

    def _get_row_index(self, time: jax.Array, env: jax.Array | int) -> jax.Array:
        return time % self._time_capacity * self.envs + env

    def _sample_indices(
        self, key: PRNGKey, count: int, stop_time: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Returns [count] times before `stop_time`, and [count] environment indices."""
        # After the ring wraps, the earlier frames of its oldest steps have been overwritten.
        capacity = self._time_capacity
        oldest_time = jnp.where(self.time <= capacity, 0, self.time - capacity + self.history - 1)
        offsets = jax.random.randint(key, (count,), 0, (stop_time - oldest_time) * self.envs)
        time_offsets, env = jnp.divmod(offsets, self.envs)
        return oldest_time + time_offsets, env

    def _read_entries(self, time: jax.Array, env: jax.Array) -> tuple[jax.Array, PyTree]:
        data = jax.tree.map(lambda ring: ring[self._get_row_index(time, env)], self.data)
        return stack_frames(self.frames, self._get_stack_indices(time, env)), data

    def _get_stack_indices(self, time: jax.Array, env: jax.Array) -> jax.Array:
        """Returns [B, history] rows, with `PADDING_FRAME` for frames of earlier episodes."""
        rows = self._get_row_index(time[:, None] + jnp.arange(1 - self.history, 1), env[:, None])
        first = self.first[rows].astype(int)
        later_episode_starts = first.sum(axis=1, keepdims=True) - first.cumsum(axis=1)
        return jnp.where(later_episode_starts > 0, PADDING_FRAME, rows)
