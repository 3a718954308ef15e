"""Unrolls in the form in which a buffer stores them: each frame once, and binary ones as bits."""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from repr_jax.data.items import PADDING_FRAME, stack_frames
from repr_jax.data.specs import Spec
from repr_jax.data.transitions import Unrolls


class PackedUnrolls(NamedTuple):
    """N unrolls of T steps, with N as the leading axis.

    Attributes:
        frames: [N, T + history, size] flattened frames, with one bit per value if `spec.binary`.
        episode_done: [N, T] bool. True where the next observation starts a new episode.
        steps: The [N, T, ...] fields other than `observations`.
    """

    frames: jax.Array
    episode_done: jax.Array
    steps: Unrolls

    @classmethod
    def pack(cls, unrolls: Unrolls, episode_done: jax.Array, spec: Spec) -> Self:
        """Packs unrolls, given their [T, N] `episode_done` flags."""
        first_frames = jnp.stack(jnp.split(unrolls.observations[0], spec.history, axis=-1))
        newest_frames = unrolls.observations[1:, ..., -spec.frame_shape[-1] :]
        frames = jax.lax.collapse(jnp.concatenate([first_frames, newest_frames]), 2)
        frames = jnp.packbits(frames > 0, axis=-1) if spec.binary else frames
        steps = Unrolls(None, *unrolls[1:])  # type: ignore[arg-type]
        return _swap_leading_axes(cls(frames, episode_done, steps))

    def unpack(self, spec: Spec) -> Unrolls:
        """Inverts `pack`. A frame from before its observation's episode becomes zeros."""
        frames, episode_done, steps = _swap_leading_axes(self)
        length, count = episode_done.shape
        if spec.binary:
            bits = jnp.unpackbits(frames, axis=-1, count=math.prod(spec.frame_shape))
            frames = (255 * bits).astype(spec.dtype)
        if spec.history > 1:
            # [T + history, N] episode index of each frame, and [T + 1, history] frame times.
            episodes = jnp.pad(episode_done, ((spec.history, 0), (0, 0))).cumsum(axis=0)
            times = jnp.arange(length + 1)[:, None] + jnp.arange(spec.history)
            is_same_episode = episodes[times] == episodes[times[:, -1:]]
            indices = times[..., None] * count + jnp.arange(count)
            stacks = jnp.where(is_same_episode, indices, PADDING_FRAME).swapaxes(1, 2)
            frames = frames.reshape(-1, *spec.frame_shape)
            frames = stack_frames(frames, stacks.reshape(-1, spec.history))
        return steps._replace(observations=frames.reshape(length + 1, count, *spec.shape))


def _swap_leading_axes[Tree](tree: Tree) -> Tree:
    return jax.tree.map(lambda array: array.swapaxes(0, 1), tree)
