import fake_photos
import numpy as np
import pytest

from repr_jax.data.near_duplicates import select_distinct_items


def select_distinct_rows(rows):
    return select_distinct_items(np.float32(rows)[:, None, None])


@pytest.mark.parametrize(
    "repeat_photo",
    [
        lambda photo, rng: photo,
        fake_photos.reencode_photo,
        fake_photos.add_noise,
        fake_photos.change_exposure,
        fake_photos.shift_photo,
        fake_photos.reshoot_photo,
    ],
)
@pytest.mark.parametrize(("other_count", "copy_count"), [(0, 20), (40, 20), (600, 400)])
def test_repeated_photo_counts_once(repeat_photo, other_count, copy_count):
    *others, photo = fake_photos.make_photos(other_count + 1, size=32)
    rng = np.random.default_rng(0)
    copies = [repeat_photo(photo, rng) for _ in range(copy_count)]
    indices = select_distinct_items(np.stack([*others, *copies]))
    assert indices[:-1].tolist() == list(range(other_count))


def test_each_pair_of_photos_counts_once():
    photos, rng = fake_photos.make_photos(100, size=32), np.random.default_rng(0)
    copies = [fake_photos.reencode_photo(photo, rng) for photo in photos]
    indices = select_distinct_items(np.stack([*photos, *copies]))
    assert sorted(indices % 100) == list(range(100))


def test_dense_class_is_not_merged():
    # Each image is near many others, but no set of them is isolated from the rest.
    bases = fake_photos.make_photos(5).astype(float) - 128
    weights = np.random.default_rng(0).normal([1, 0, 0, 0, 0], 0.15, (1500, 5))
    images = np.uint8(128 + 0.5 * np.tensordot(weights, bases, 1))
    assert len(select_distinct_items(images)) > 0.9 * len(images)


@pytest.mark.parametrize("shape", [(1, 8, 8, 1), (3, 1, 1, 3), (3, 5, 40, 3)])
def test_blank_images_count_once(shape):
    assert select_distinct_items(np.zeros(shape, np.uint8)).tolist() == [0]


@pytest.mark.parametrize("jitter", [0, 1e-3, 0.03])
@pytest.mark.parametrize(("other_count", "copy_count"), [(100, 20), (600, 400)])
def test_repeated_row_counts_once(jitter, other_count, copy_count):
    rng = np.random.default_rng(0)
    copies = 1.5 + jitter * rng.normal(size=(copy_count, 4))
    rows = np.vstack([rng.normal(size=(other_count, 4)), copies]) * [1, 10, 100, 1e4]
    indices = select_distinct_rows(rows)
    assert indices[:-1].tolist() == list(range(other_count))


@pytest.mark.parametrize("column_count", [1, 2, 4, 30])
def test_ordinary_rows_are_kept_despite_outlier(column_count):
    rows = np.random.default_rng(0).normal(size=(2000, column_count))
    rows[0] = 1e6
    assert len(select_distinct_rows(rows)) > 0.99 * len(rows)


def test_rows_of_different_categories_are_distinct():
    rows = np.tile(np.eye(12), (50, 1))
    assert select_distinct_rows(rows).tolist() == list(range(12))


@pytest.mark.parametrize("varying_column", [0, 2])
def test_record_that_varies_in_one_column_counts_once(varying_column):
    rows = np.random.default_rng(0).normal(size=(130, 3))
    rows[100:] = np.where(np.arange(3) == varying_column, rows[100:], 0.5)
    assert select_distinct_rows(rows)[:-1].tolist() == list(range(100))


def test_rows_that_share_only_zeros_are_distinct():
    rows = np.random.default_rng(0).lognormal(size=(300, 3))
    rows[200:, 1:] = 0
    assert np.sum(select_distinct_rows(rows) >= 200) > 50


def test_rows_of_a_grid_are_distinct():
    rows = np.indices((6, 6, 6)).reshape(3, -1).T
    assert len(select_distinct_rows(rows)) == len(rows)
