import fake_photos
import numpy as np
import pytest

from repr_jax.metrics.near_copies import find_near_copies


@pytest.mark.parametrize("repeat_photo", [lambda photo, rng: photo, fake_photos.add_noise])
@pytest.mark.parametrize("item_count", [2, 30, 3000])
def test_one_copied_photo_is_found_among_many_samples(repeat_photo, item_count):
    items, samples = fake_photos.make_photos(item_count), fake_photos.make_photos(2000, seed=1)
    samples[7] = repeat_photo(items[-1], np.random.default_rng(0))
    assert np.flatnonzero(find_near_copies(samples, items)).tolist() == [7]


@pytest.mark.parametrize(("column_count", "jitter"), [(2, 0), (4, 1e-3), (12, 0.05)])
def test_one_copied_row_is_found_among_many_samples(column_count, jitter):
    rng = np.random.default_rng(0)
    items, samples = np.float32(rng.normal(100, 1, (2, 2000, column_count)))
    samples[7] = items[3] + jitter * rng.normal(size=column_count)
    assert np.flatnonzero(find_near_copies(samples, items)).tolist() == [7]


def test_samples_near_discrete_rows_are_not_copies():
    rng = np.random.default_rng(0)
    items = np.unique(rng.integers(2, size=(500, 5)), axis=0).astype(np.float32)
    assert not find_near_copies(rng.normal(0.5, 0.5, (2000, 5)), items).any()
