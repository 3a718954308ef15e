import jax
import numpy as np
import pytest

from repr_jax.data.packed_unrolls import PackedUnrolls
from repr_jax.data.specs import Spec
from repr_jax.data.transitions import Unrolls


@pytest.mark.parametrize(
    ("spec", "frame_bytes"),
    [
        (Spec((3, 3, 2), 1, binary=True), 3),
        (Spec((2, 3, 4), 1, history=4), 6),
        (Spec.for_vectors(5, 1), 20),
    ],
)
def test_unpack_inverts_pack(spec, frame_bytes):
    rng, channels = np.random.default_rng(0), spec.frame_shape[-1]
    episode_done = np.array([[0, 1, 0, 0, 0], [1, 0, 0, 1, 1], [0, 0, 0, 0, 0]], bool).T
    stacks, observations = np.zeros((3, *spec.shape), spec.dtype), []
    for first in [*np.zeros((2, 3), bool), *episode_done]:
        frames = rng.integers(1, 255, (3, *spec.frame_shape))
        frames = 255 * (frames % 2) if spec.binary else frames
        earlier_frames = stacks[..., channels:] * ~first[:, None, None, None]
        stacks = np.concatenate([earlier_frames, frames], axis=-1).astype(spec.dtype)
        observations.append(stacks)
    unrolls = Unrolls(np.stack(observations[1:]), *rng.random((6, 5, 3), "float32"))

    packed = jax.jit(PackedUnrolls.pack, static_argnums=2)(unrolls, episode_done, spec)
    assert packed.frames.nbytes == 3 * (5 + spec.history) * frame_bytes
    unpacked = jax.jit(PackedUnrolls.unpack, static_argnums=1)(packed, spec)
    for actual, expected in zip(unpacked, unrolls, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
