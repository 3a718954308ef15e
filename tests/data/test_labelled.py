import jax
import numpy as np
from jax.tree_util import Partial

from repr_jax.data.items import Items
from repr_jax.data.labelled import LabelledItems

ROWS = np.arange(5, dtype=np.float32)[:, None]
NEGATE = Partial(lambda rows: -rows)


def test_from_network_labels_every_item():
    pool = LabelledItems.from_network(NEGATE, Items.from_array(ROWS))
    np.testing.assert_array_equal(pool.items.frames, ROWS)
    np.testing.assert_array_equal(pool.targets, -ROWS)


def test_sample_is_uniform_and_pairs_inputs_with_targets(key):
    pool = LabelledItems.from_arrays(ROWS, -ROWS)
    sample = jax.jit(pool.sample, static_argnums=1)
    inputs, targets = jax.device_get(sample(key, 10_000))
    np.testing.assert_array_equal(targets, -inputs)
    np.testing.assert_allclose(
        np.bincount(inputs.ravel().astype(int)) / 10_000, [0.2] * 5, atol=0.02
    )
