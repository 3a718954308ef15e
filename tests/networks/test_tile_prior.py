import itertools

import jax
import numpy as np
import pytest
from scipy import special

from repr_jax.networks.tile_prior import TilePrior

CODE_COUNT, SAMPLE_COUNT = 3, 20_000


@pytest.mark.parametrize("grid", [(2, 2), (3, 1)])
def test_samples_follow_normalized_distribution(grid, key):
    prior, tile_count = TilePrior(grid, 4, 8), grid[0] * grid[1]
    all_codes = np.array(list(itertools.product(range(CODE_COUNT), repeat=tile_count))).T
    codebook = np.random.default_rng(0).standard_normal((tile_count, CODE_COUNT, 2), np.float32)
    frequencies = np.tile(np.float32([0.6, 0, 0.4]), (tile_count, 1))

    @jax.jit
    def score_and_sample(all_codes, codebook, frequencies, key):
        logits, params = prior.init_with_output(key, all_codes, codebook, frequencies)
        return logits, prior.apply(
            params, codebook, frequencies, key, SAMPLE_COUNT, method="sample"
        )

    logits, samples = jax.device_get(score_and_sample(all_codes, codebook, frequencies, key))
    log_probs = np.take_along_axis(special.log_softmax(logits, axis=2), all_codes[..., None], 2)
    probabilities = np.exp(log_probs.sum(axis=(0, 2)))
    assert probabilities.sum() == pytest.approx(1, abs=1e-4)
    assert (samples != 1).all()
    indices = np.ravel_multi_index(tuple(samples), (CODE_COUNT,) * tile_count)
    counts = np.bincount(indices, minlength=len(probabilities))
    np.testing.assert_allclose(counts / SAMPLE_COUNT, probabilities, atol=0.015)
