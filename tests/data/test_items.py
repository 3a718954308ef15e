import jax
import numpy as np

from repr_jax.data.items import PADDING_FRAME, Items


def make_frames(*values):
    return np.array(values, "uint8").reshape(-1, 1, 1, 1)


def test_extend_preserves_items():
    first = Items(make_frames(1, 2), np.array([[PADDING_FRAME, 0], [0, 1]]))
    second = Items(make_frames(7, 8, 9), np.array([[PADDING_FRAME, 0], [1, 2]]))
    actual = jax.jit(lambda: first.extend(second).take(np.arange(4)))()
    np.testing.assert_array_equal(np.squeeze(actual), [[0, 1], [1, 2], [0, 7], [8, 9]])


def test_take_from_array_of_other_rank():
    rows = np.arange(6).reshape(3, 2)
    actual = jax.jit(Items.take)(Items.from_array(rows), np.array([2, 0]))
    np.testing.assert_array_equal(actual, [[4, 5], [0, 1]])
