"""Runs the real TFDS builders on small files in the original formats. Nothing is downloaded."""

import gzip
import io
import os
import re
import socket
import subprocess
import sys
import tarfile

import numpy as np
import pytest
import scipy.io

from repr_jax import UserError
from repr_jax.datasets.images.pixels import ImageFormat
from repr_jax.datasets.images.tfds import read_tfds

LABELS = np.arange(40, dtype="uint8") % 10
# Makes TFDS accept the small files' checksums, in the subprocess that prepares a data set.
SITECUSTOMIZE = """
import os, pathlib, sys
if {"repr_jax.datasets.images.tfds_prepare", "--prepare"} & set(sys.orig_argv):
    from tensorflow_datasets.core.download import checksums
    from tensorflow_datasets.image_classification import mnist
    mnist._TRAIN_EXAMPLES = mnist._TEST_EXAMPLES = 40
    manual = pathlib.Path(os.environ["TFDS_DATA_DIR"], "downloads/manual")
    load = checksums.load_url_infos
    checksums.load_url_infos = lambda path: {
        url: checksums.compute_url_info(manual / info.filename)
        for url, info in load(path).items() if (manual / str(info.filename)).exists()
    }
"""
# Prepares several data sets in one such subprocess, because importing TensorFlow is slow.
PREPARE_SCRIPT = """
import sys
import tensorflow_datasets as tfds
from repr_jax.datasets.images.tfds_prepare import prepare_dataset
write_info = tfds.core.DatasetInfo.write_to_directory
def lose_race(info, *args, **kwargs):
    # A concurrent preparation finishes just before this one renames its directory.
    tfds.core.DatasetInfo.write_to_directory = write_info
    directories.append(prepare_dataset(info.name))
    write_info(info, *args, **kwargs)
for name in sys.argv[2:]:
    directories, tfds.core.DatasetInfo.write_to_directory = [], lose_race
    assert [prepare_dataset(name)] == directories
"""
READ_SCRIPT = """
import sys, numpy as np, repr_jax.api.training
from repr_jax.datasets.images import pixels, tfds
for name, size, channels in [("mnist", 28, 1), ("cifar10", 32, 3), ("svhn_cropped", 32, 3)]:
    splits = tfds.read_tfds(name, pixels.ImageFormat(size, channels))
    assert "tensorflow" not in sys.modules and set(splits) == {"train", "test"}
    np.savez(f"{sys.argv[1]}/{name}.npz", *splits["train"])
"""


def write_mnist(directory, images):
    for split in ("train", "t10k"):
        for name, header_size, array in (("images-idx3", 16, images), ("labels-idx1", 8, LABELS)):
            content = gzip.compress(bytes(header_size) + array.tobytes())
            (directory / f"{split}-{name}-ubyte.gz").write_bytes(content)


def write_cifar10(directory, images):
    rows = np.hstack([LABELS[:, None], np.moveaxis(images, 3, 1).reshape(40, -1)])
    files = {f"data_batch_{i + 1}.bin": part.tobytes() for i, part in enumerate(np.split(rows, 5))}
    files |= {"test_batch.bin": rows.tobytes(), "batches.meta.txt": b"0\n1\n2\n3\n4\n5\n6\n7\n8\n9"}
    with tarfile.open(directory / "cifar-10-binary.tar.gz", "w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(f"cifar-10-batches-bin/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def write_svhn(directory, images):
    arrays = {"X": np.moveaxis(images, 0, 3), "y": np.where(LABELS, LABELS, 10)[:, None]}
    for split in ("train", "test", "extra"):
        scipy.io.savemat(directory / f"{split}_32x32.mat", arrays)


@pytest.fixture(autouse=True)
def _block_network(tmp_path, monkeypatch):
    """Routes every request to a local proxy port that refuses connections."""
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("NO_GCE_CHECK", "true")
        monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
        yield


def sort_examples(images, labels):
    return sorted(zip(map(bytes, images), map(str, labels), strict=True))


@pytest.mark.slow
def test_prepare_and_read_without_tensorflow(tmp_path, monkeypatch):
    manual_directory = tmp_path / "downloads/manual"
    manual_directory.mkdir(parents=True)
    rng, expected_images = np.random.default_rng(0), {}
    for name, write_files, shape in (
        ("mnist", write_mnist, (28, 28, 1)),
        ("cifar10", write_cifar10, (32, 32, 3)),
        ("svhn_cropped", write_svhn, (32, 32, 3)),
    ):
        expected_images[name] = rng.integers(0, 256, (40, *shape), "uint8")
        write_files(manual_directory, expected_images[name])
    (tmp_path / "sitecustomize.py").write_text(SITECUSTOMIZE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    # mnist is left for `read_tfds` to prepare.
    prepare_arguments = ["--prepare", "cifar10", "svhn_cropped"]
    subprocess.run([sys.executable, "-c", PREPARE_SCRIPT, *prepare_arguments], check=True)
    command = [sys.executable, "-c", READ_SCRIPT, tmp_path]
    reader = subprocess.run(command, stderr=subprocess.PIPE, text=True)
    assert reader.returncode == 0, reader.stderr
    assert re.findall(r"Preparing tfds/(\w+)", reader.stderr) == ["mnist"]

    for name, images in expected_images.items():
        actual = np.load(tmp_path / f"{name}.npz").values()
        assert sort_examples(*actual) == sort_examples(images, LABELS), name
        (directory,) = (tmp_path / "array_record" / name).iterdir()
        assert (directory / "dataset_info.json").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("svhn_cropped", r"(?s)cannot be downloaded.*downloads/manual.*extra_32x32\.mat"),
        ("mnits", "no data set of that name"),
    ],
)
def test_prepare_errors(name, message):
    with pytest.raises(UserError, match=message):
        read_tfds(name, ImageFormat(32, 3))


def test_missing_tensorflow_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)  # Makes it unimportable.
    with pytest.raises(UserError, match=r"pip install 'repr-jax\[tfds\]'"):
        read_tfds("mnist", ImageFormat(28, 1))
