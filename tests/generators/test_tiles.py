from functools import partial

import jax
import jax.numpy as jnp
import linear_models as linear
import numpy as np
import pytest

from repr_jax.generators.codebook import Codebook
from repr_jax.generators.tiles import TileTrainState, blur_images, tile_train_step

POSITION_COUNT, CODE_COUNT, PATCH_LENGTH = 2, 4, 3
PATCHES = np.random.default_rng(0).random((POSITION_COUNT, linear.BATCH_SIZE, PATCH_LENGTH))


def apply_constant_prior(logits, codes, codebook, frequencies):
    return jnp.broadcast_to(logits, (*codes.shape, CODE_COUNT))


train_step = jax.jit(
    partial(
        tile_train_step,
        apply_fn=apply_constant_prior,
        optimizer=linear.OPTIMIZER,
        is_real=np.arange(linear.BATCH_SIZE) < 2,
    )
)


def make_state():
    codebook = Codebook.create(POSITION_COUNT, CODE_COUNT, PATCH_LENGTH)
    logits = np.zeros(CODE_COUNT, np.float32)
    return TileTrainState.create(logits, linear.OPTIMIZER, codebook=codebook)


def test_first_step_assigns_all_patches_to_one_code(key):
    state, metrics = jax.device_get(train_step(make_state(), PATCHES, key, max_code_count=4))
    np.testing.assert_allclose(state.codebook.means[:, 0], PATCHES.mean(axis=1), rtol=1e-5)
    assert state.codebook.counts.tolist() == [[linear.BATCH_SIZE, 0, 0, 0]] * POSITION_COUNT
    assert state.codebook.real_counts.tolist() == [[2, 0, 0, 0]] * POSITION_COUNT
    gradients = POSITION_COUNT * (1 / CODE_COUNT - np.eye(CODE_COUNT)[0])
    np.testing.assert_allclose(state.params, -linear.LEARNING_RATE * gradients, rtol=1e-5)
    assert metrics["loss"] == pytest.approx(POSITION_COUNT * np.log(CODE_COUNT))


def test_each_step_starts_one_code_up_to_max_code_count(key):
    state, code_counts, errors = make_state(), [], []
    for _ in range(4):
        state, metrics = jax.device_get(train_step(state, PATCHES, key, max_code_count=3))
        code_counts.append(np.count_nonzero(state.codebook.counts, axis=1).tolist())
        errors.append(metrics["tile_error"])
    assert code_counts == [[1, 1], [2, 2], [3, 3], [3, 3]]
    assert errors[1] == pytest.approx(PATCHES.var(axis=1).mean(), rel=1e-4)


def test_blur_images():
    images = np.zeros((1, 3, 4, 1), "uint8")
    images[0, 1, 1] = 160
    expected = [[10, 20, 10, 0], [20, 40, 20, 0], [10, 20, 10, 0]]
    np.testing.assert_allclose(np.squeeze(jax.jit(blur_images)(images, 0.25)), expected)
