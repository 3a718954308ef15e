import numpy as np
import pytest
from PIL import ExifTags, Image

from repr_jax import UserError
from repr_jax.datasets.images.directories import read_class_directories
from repr_jax.datasets.images.pixels import ImageFormat

GREY = np.random.default_rng(0).integers(0, 256, (6, 6), "uint8")
GREY_IMAGE = Image.fromarray(GREY)


def save_images(root, *names, image=GREY_IMAGE, **options):
    for path in (root / name for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, **options)


def read_splits(root):
    return read_class_directories(root, ImageFormat(6, 3))


def make_exif_rotated_options():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return {"image": GREY_IMAGE.rotate(90), "exif": exif}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.png", {}),
        ("a.PNG", {"image": GREY_IMAGE.convert("RGB")}),
        ("a.png", {"image": GREY_IMAGE.convert("RGBA")}),
        ("a.png", {"image": GREY_IMAGE.convert("LA")}),
        ("a.gif", {"image": GREY_IMAGE.convert("P")}),
        ("a.TIF", {"image": GREY_IMAGE.convert("CMYK")}),
        ("a.png", {"image": Image.fromarray(GREY.astype("uint16") * 257)}),
        ("a.tiff", {"image": Image.fromarray((GREY.astype("uint16") * 257).astype(">u2"))}),
        ("a.pgm", {"image": Image.fromarray(GREY.astype("uint16") * 257)}),
        ("a.png", make_exif_rotated_options()),
        ("a.png", {"image": Image.fromarray(np.dstack([0 * GREY, 255 - GREY]))}),  # Alpha only.
        ("album/a.bmp", {}),
    ],
)
def test_image_modes_and_formats(name, options, tmp_path):
    save_images(tmp_path / "cat", name, **options)
    np.testing.assert_array_equal(read_splits(tmp_path)["train"].items, [np.dstack([GREY] * 3)])


def test_mixed_sizes_resized(tmp_path):
    save_images(tmp_path, "cat/wide.JPG", image=Image.new("L", (40, 9), 128))
    save_images(tmp_path, "dog/tiny.png", image=Image.new("RGB", (1, 2), (1, 2, 3)))
    images, labels = read_splits(tmp_path)["train"]
    assert (images[0] == 128).all() and (images[1] == (1, 2, 3)).all()
    assert labels.tolist() == ["cat", "dog"]


def test_system_files_ignored_and_other_files_logged(tmp_path, capsys):
    save_images(
        tmp_path, "cat/a.png", "cat/.ipynb_checkpoints/a.png", "__MACOSX/cat/a.png", "loose.png"
    )
    for name in (".DS_Store", "cat/.DS_Store", "cat/._a.png", "cat/Thumbs.db", "cat/b.heic"):
        (tmp_path / name).write_text("x")
    assert read_splits(tmp_path)["train"].labels.tolist() == ["cat"]
    log = capsys.readouterr().err
    assert "Skipped 2 files" in log and "b.heic" in log


def test_symlinked_subdirectory(tmp_path):
    save_images(tmp_path, "data/cat/1.png", "target/2.png")
    (tmp_path / "data/cat/more").symlink_to(tmp_path / "target")
    assert len(read_splits(tmp_path / "data")["train"].labels) == 2


def test_split_directories_and_class_named_train(tmp_path):
    save_images(
        tmp_path / "a", "Train/cat/1.png", "Train/cat/2.png", "val/cat/1.png", "test/cat/1.png"
    )
    counts = {name: len(split.labels) for name, split in read_splits(tmp_path / "a").items()}
    assert counts == {"train": 2, "validation": 1, "test": 1}
    save_images(tmp_path / "b", "bus/1.png", "train/1.png")
    assert read_splits(tmp_path / "b")["train"].labels.tolist() == ["bus", "train"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["1.png"], "has no class directories"),
        (["train/cat/1.png", "test/1.png"], "test has no class directories"),
        (["train/cat/1.png", "extra/cat/1.png"], "contains extra, train"),
        (
            [f"{split}_set/{name}/1.png" for split in ("training", "test") for name in "ab"],
            "which are the classes",
        ),
        (["cat/1.png", "dog/.hidden.png"], "dog has no images"),
    ],
)
def test_invalid_layout_errors(names, message, tmp_path):
    save_images(tmp_path, *names)
    with pytest.raises(UserError, match=message):
        read_splits(tmp_path)


@pytest.mark.parametrize("byte_count", [0, 60])
def test_truncated_image_error(byte_count, tmp_path):
    save_images(tmp_path, "cat/1.png", "cat/2.png")
    (tmp_path / "cat/2.png").write_bytes((tmp_path / "cat/1.png").read_bytes()[:byte_count])
    with pytest.raises(UserError, match=r"Cannot read the image .*2\.png"):
        read_splits(tmp_path)


def test_empty_held_out_directories_are_skipped(tmp_path):
    save_images(tmp_path, "train/cat/1.png", "train/dog/1.png", "val/cat/2.png")
    for name in ("val/dog", "test/cat"):
        (tmp_path / name).mkdir(parents=True)
    labels = {name: split.labels.tolist() for name, split in read_splits(tmp_path).items()}
    assert labels == {"train": ["cat", "dog"], "validation": ["cat"]}
