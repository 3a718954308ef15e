import jax.numpy as jnp
import numpy as np
import pytest

from repr_jax.data.items import Items
from repr_jax.metrics.nearest_neighbours import compute_distance_ratio, measure_memorisation


def test_distance_ratio():
    training, held_out = np.array([[0.0], [10.0]]), np.array([[1.0], [8.0], [50.0]])
    assert compute_distance_ratio(training, training, held_out) == 0
    assert compute_distance_ratio(np.array([[3.0]]), training, held_out) == 1.5


def test_memorisation_finds_copies_and_excludes_query_group(key):
    # Group 0 has the values 0 and 3, and group 1 has 51 and 54.
    real_items = Items.from_array(jnp.array([0, 51, 3, 54] * 40, "uint8").reshape(-1, 1, 1, 1))
    pseudo_items = np.array([3] * 32 + [105] * 96 + [255] * 128, "uint8").reshape(-1, 1, 1, 1)
    metrics = measure_memorisation(pseudo_items, real_items, np.arange(160) % 2, 128, key)
    assert metrics["pseudo_distance"] == pytest.approx(51 / 255)
    assert metrics["pseudo_copies"] == 0.25
    assert 48 <= round(255 * metrics["held_out_distance"]) <= 51
    assert metrics["held_out_copies"] == 0
