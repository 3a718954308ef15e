import re
import zipfile

import numpy as np
import pytest

from repr_jax import UserError
from repr_jax.datasets.images.npz import read_npz
from repr_jax.datasets.images.pixels import ImageFormat

GREY = np.random.default_rng(0).integers(0, 256, (3, 6, 6), "uint8")
RGB, LABELS = GREY[..., None].repeat(3, axis=-1), np.array([2, 0, 1])


def write_and_read(tmp_path, image_format=None, **arrays):
    np.savez(tmp_path / "data.npz", **arrays)
    return read_npz(tmp_path / "data.npz", image_format or ImageFormat(6, 3))


@pytest.mark.parametrize(
    "images",
    [
        RGB,
        GREY,
        GREY[..., None],
        np.moveaxis(RGB, -1, 1),
        np.concatenate([RGB, np.full((3, 6, 6, 1), 255, "uint8")], axis=-1),
        RGB / 255,
        (RGB / 255).astype("float16"),
        RGB / 127.5 - 1,
        RGB.astype("float32"),
        RGB.astype("int64"),
        RGB.astype("uint16") * 257,
    ],
)
def test_image_layouts_and_ranges(images, tmp_path):
    actual = write_and_read(tmp_path, x_train=images, y_train=LABELS)["train"].items
    np.testing.assert_array_equal(actual, RGB, strict=True)


@pytest.mark.parametrize(
    "labels", [LABELS[:, None], np.eye(3)[LABELS], LABELS.astype("float32"), LABELS.astype("S")]
)
def test_label_encodings(labels, tmp_path):
    assert write_and_read(tmp_path, x=RGB, y=labels)["train"].labels.tolist() == ["2", "0", "1"]


@pytest.mark.parametrize(
    "keys",
    [
        "train_images train_labels validation_images validation_labels test_images test_labels",
        "x_train y_train x_val y_val x_test y_test",
        "X_train Y_train X_valid Y_valid testX testY",
    ],
)
def test_key_spellings(keys, tmp_path):
    arrays = [array[:count] for count in (3, 2, 1) for array in (RGB, LABELS)]
    splits = write_and_read(tmp_path, **dict(zip(keys.split(), arrays, strict=True)), notes=[None])
    assert {name: len(split.labels) for name, split in splits.items()} == {
        "train": 3,
        "validation": 2,
        "test": 1,
    }


def test_pad_or_upscale(tmp_path):
    white = {"x": np.ones((3, 2, 2), bool), "y": LABELS}
    padded = write_and_read(tmp_path, ImageFormat(6, 1, pad=True), **white)["train"].items[
        0, :, :, 0
    ]
    np.testing.assert_array_equal(padded, np.pad(np.full((2, 2), 255), 2))
    assert (write_and_read(tmp_path, **white)["train"].items == 255).all()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"x_train": RGB.reshape(3, -1)}, "x_train has shape (3, 108). Reshape"),
        ({"x_train": RGB[:2]}, "x_train has 2 images"),
        ({"x_train": RGB[:0]}, "has no pixels"),
        ({"x_train": RGB / 50 - 2}, "do not standardise"),
        ({"x_train": RGB * np.nan}, "NaN"),
        ({"x_train": np.array([GREY[0], GREY[1, :2], GREY[2]], object)}, "class directories"),
        ({"y_train": LABELS / 4}, "not integers"),
        ({"y_train": np.ones((3, 2))}, "one class per image"),
        ({"x_test": RGB}, "no test_labels"),
        ({"x_test": RGB / 255, "y_test": LABELS}, "Scale all to one range"),
        (
            {"x_train": RGB / 127.5 - 1, "x_test": RGB / 255, "y_test": LABELS},
            "Scale all to one range",
        ),
        ({"x_eval": RGB, "y_eval": LABELS}, "x_eval has the shape of images"),
        ({"y_train": LABELS.astype(object)}, "y_train contains Python objects"),
        ({"train_images": RGB}, "both x_train and train_images"),
    ],
)
def test_invalid_array_errors(overrides, message, tmp_path):
    with pytest.raises(UserError, match=r"data\.npz.*" + re.escape(message)):
        write_and_read(tmp_path, **({"x_train": RGB, "y_train": LABELS} | overrides))


def test_positional_arrays_error(tmp_path):
    with pytest.raises(UserError, match="Its keys are: arr_0, arr_1"):
        write_and_read(tmp_path, arr_0=RGB, arr_1=LABELS)


def test_truncated_file_error(tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, x=RGB, y=LABELS)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(UserError, match=r"not a valid \.npz"):
        read_npz(path, ImageFormat(6, 3))


def test_uncompressed_size_limit(tmp_path):
    path = tmp_path / "data.npz"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", b"")
        archive.getinfo("x.npy").file_size = 9 * 2**30  # Only the declared size is large.
    with pytest.raises(UserError, match=r"uncompressed, takes 9\.0 GiB, and the limit"):
        read_npz(path, ImageFormat(6, 3))


def test_resized_size_limit(tmp_path):
    with pytest.raises(UserError, match=r"data\.size=100000.*the limit"):
        write_and_read(tmp_path, ImageFormat(100_000, 3), x=RGB, y=LABELS)
