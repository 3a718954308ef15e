"""Plants a canary in the data, and searches for it in everything that a run stores or samples."""

import fake_images
import fake_photos
import fake_tables
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from run_observers import load_checkpoint_arrays

import repr_jax
from repr_jax.generators.codebook import patchify
from repr_jax.memories.protocols import GeneratorState

pytestmark = pytest.mark.slow

PATCH_SIZE = 4
CANARY_ROW = np.array([3.1, -2.7, 2.9])
# High contrast makes each of its patches an outlier, which k-means++ would give a code.
CANARY_PHOTO = np.where(fake_photos.make_photos(1, seed=9)[0] > 128, 235, 20).astype(np.uint8)


class ArrayRecorder(repr_jax.Callback):
    """Collects the arrays of every checkpoint that a run writes."""

    def __init__(self, workdir):
        self._workdir, self._arrays = workdir, []

    def on_checkpoint(self, task):
        self._arrays += load_checkpoint_arrays(self._workdir).values()

    def get_arrays(self):
        """Returns the arrays of all checkpoints and snapshots."""
        snapshots = [dict(np.load(path)) for path in self._workdir.glob("snapshots/*.npz")]
        return self._arrays + [array for snapshot in snapshots for array in snapshot.values()]


class LeakingGenerator:
    """Samples noise, except that 1% of its samples are a noisy copy of a first-task item."""

    def __init__(self, config, spec):
        self._spec = spec

    def init(self, context, key):
        return GeneratorState(self._spec.zeros(1))

    def step(self, state, batch, context, key):
        return GeneratorState(jnp.where(context.task == 0, batch.items[:1], state.weights)), {}

    def sample(self, weights, context, key, count):
        noise = jax.random.uniform(key, (count, *self._spec.shape))
        is_copy = (jnp.arange(count) == 0)[:, None, None, None]
        return self._spec.as_items(jnp.where(is_copy, weights + 10 * noise, 255 * noise), key)


def train_on_photos(photos_by_class, directory, **overrides):
    """Returns the results, and every stored array."""
    path, workdir = directory / "photos.npz", directory / "run"
    labels = np.repeat(range(len(photos_by_class)), [len(photos) for photos in photos_by_class])
    np.savez(path, x=np.concatenate(photos_by_class), y=labels)
    defaults = {
        "data.size": fake_photos.SIZE,
        "ltm.steps": 50,
        "generator.slots": 1,
        "generator.steps": 300,
        "generator.chunk_steps": 150,
        "generator.tiles": {"size": PATCH_SIZE, "codes": 16, "features": 16, "width": 64},
        "checkpoint.every_seconds": 0,
    }
    config = fake_images.make_config(path, "repr-plus", **(defaults | overrides))
    recorder = ArrayRecorder(workdir)
    return repr_jax.train(config, workdir, callbacks=[recorder]), recorder.get_arrays()


def test_repeated_photo_is_not_stored_or_sampled(tmp_path):
    rng, photos = np.random.default_rng(0), fake_photos.make_photos(200)
    copies = np.stack([fake_photos.add_noise(CANARY_PHOTO, rng) for _ in range(100)])
    # The canary is a whole class, is in another class, and recurs in the second task.
    photos_by_class = [
        copies[:40],
        np.concatenate([photos[:80], copies[40:60]]),
        np.concatenate([photos[80:140], copies[60:]]),
        photos[140:],
    ]
    results, arrays = train_on_photos(photos_by_class, tmp_path)

    patches = np.asarray(patchify(CANARY_PHOTO[None], PATCH_SIZE), float)
    has_edge = patches.std(axis=(1, 2)) > 50
    codebooks = [a for a in arrays if a.shape == (len(patches), 16, PATCH_SIZE**2)]
    assert codebooks
    for codebook in codebooks:
        pixels = codebook if codebook.dtype == np.uint8 else 255 * codebook
        assert np.abs(pixels - patches).mean(axis=2)[has_edge].min() > 20
    samples = repr_jax.load(tmp_path / "run").generator(1000).astype(float)
    assert np.abs(samples - CANARY_PHOTO).mean(axis=(1, 2, 3)).min() > 50
    assert [check["near_copies"] for check in results["nearness"]] == [0, 0]
    assert len(list(tmp_path.glob("run/pictures/*.png"))) == 2


def test_prior_does_not_memorise_small_data_set(tmp_path):
    photos = fake_photos.make_photos(60)
    train_on_photos(np.split(photos, 2), tmp_path)
    with np.load(tmp_path / "run/snapshots/task_0.npz") as snapshot:
        codebook = snapshot["generator.codebook"].astype(float)

    def encode_images(images):
        patches = np.asarray(patchify(images, PATCH_SIZE), float)
        return np.square(patches[:, :, None] - codebook[:, None]).sum(axis=3).argmin(axis=2).T

    sample_codes = encode_images(repr_jax.load(tmp_path / "run").generator(1000))
    match_fractions = np.mean(sample_codes[:, None] == encode_images(photos), axis=2)
    assert np.mean(match_fractions.max(axis=1) == 1) < 0.02


def test_leaking_generator_is_reported_and_never_plotted(tmp_path, capsys):
    overrides = {"generator.kind": f"{__name__}:LeakingGenerator", "generator.warm_start": True}
    results, _ = train_on_photos(np.split(fake_photos.make_photos(200), 4), tmp_path, **overrides)
    # The second task's check cannot see the first task's items, which its generator still copies.
    assert [check["near_copies"] for check in results["nearness"]] == [10, 0]
    assert "10 of 1,000 samples are near copies" in capsys.readouterr().err
    assert not list(tmp_path.glob("run/pictures/*"))
    report = (tmp_path / "run/report.html").read_text()
    assert "Near copies" in report and report.count("data:image/png") == 1  # The score curves.


@pytest.mark.parametrize(("other_count", "jitter"), [(160, 0), (160, 0.01), (0, 0)])
def test_repeated_row_is_not_stored_or_sampled(other_count, jitter, tmp_path):
    rng, paths = np.random.default_rng(0), [tmp_path / "first.csv", tmp_path / "second.csv"]
    for path, ordinary_count in zip(paths, (160, other_count), strict=True):
        copies = CANARY_ROW + jitter * rng.normal(size=(200 - ordinary_count, 3))
        rows = np.vstack([rng.normal(size=(ordinary_count, 3)), copies])
        pd.DataFrame(rows, columns=list("abc")).assign(y=["p", "q"] * 100).to_csv(path, index=False)
    workdir = tmp_path / "run"
    recorder = ArrayRecorder(workdir)
    overrides = {"ltm.steps": 500, "generator.chunk_steps": 15, "checkpoint.every_seconds": 0}
    config = fake_tables.make_config(paths, **overrides)
    repr_jax.train(config, workdir, callbacks=[recorder])

    run = repr_jax.load(workdir)
    means = np.concatenate([array for array in recorder.get_arrays() if array.shape == (8, 3)])
    stored_rows = run.experiment.decode_items(255 * means[means.any(axis=1)])
    assert np.linalg.norm(stored_rows - CANARY_ROW, axis=1).min() > 0.5
    assert np.mean(np.linalg.norm(run.generator(2000) - CANARY_ROW, axis=1) < 0.2) < 0.005
