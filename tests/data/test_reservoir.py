import jax
import jax.numpy as jnp
import numpy as np

from repr_jax.data.reservoir import Reservoir


def fill_reservoir(key, capacity, batch_count, batch_size):
    """Offers the integers from 1, each with its negative beside it."""
    values = jnp.arange(1, batch_count * batch_size + 1).reshape(batch_count, batch_size)

    def add_batch(reservoir, inputs):
        batch, batch_key = inputs
        return reservoir.add((batch, -batch), batch_key), None

    empty = Reservoir.create((values[0, 0], values[0, 0]), capacity)
    return jax.lax.scan(add_batch, empty, (values, jax.random.split(key, batch_count)))[0]


def test_partly_filled_reservoir_samples_only_stored_examples(key):
    reservoir = fill_reservoir(key, capacity=10, batch_count=2, batch_size=3)
    assert reservoir.size == 6
    assert set(np.asarray(reservoir.sample(key, 200)[0])) == {1, 2, 3, 4, 5, 6}


def test_every_example_is_equally_likely_with_batches_larger_than_capacity(key):
    keys = jax.random.split(key, 4000)
    values, negatives = jax.vmap(lambda k: fill_reservoir(k, 4, 2, 8))(keys).examples
    np.testing.assert_array_equal(values, -negatives)
    assert (np.diff(np.sort(values)) > 0).all()
    np.testing.assert_allclose(np.bincount(values.ravel())[1:] / len(keys), 4 / 16, atol=0.03)
