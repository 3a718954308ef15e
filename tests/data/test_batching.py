import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

from repr_jax.data.batching import apply_in_batches, pad_rows
from repr_jax.data.items import Items

ROWS = np.arange(16, dtype=np.float32).reshape(8, 2)


@pytest.mark.parametrize("convert", [np.asarray, jnp.asarray, Items.from_array])
def test_apply_in_batches_traces_once_for_any_count(convert):
    traced_shapes = []

    def scale_rows(factor, rows):
        traced_shapes.append(rows.shape)
        return factor * rows

    for count in (3, 5, 8):
        outputs = apply_in_batches(Partial(scale_rows, 2.0), convert(ROWS[:count]), batch_size=4)
        np.testing.assert_array_equal(outputs, 2 * ROWS[:count], strict=True)
    assert traced_shapes == [(4, 2)]


def test_pad_rows_pads_only_shorter_arrays():
    short, long = pad_rows((ROWS[:2], ROWS), 3)
    np.testing.assert_array_equal(short, [[0, 1], [2, 3], [0, 0]])
    np.testing.assert_array_equal(long, ROWS)
