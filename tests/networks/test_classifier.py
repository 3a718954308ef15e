import fake_envs
import fake_images
import jax
import numpy as np
import pytest

import repr_jax
from repr_jax.networks.fisher import compute_fisher_diagonal


@pytest.mark.parametrize(("condition", "outputs"), [("pseudo-rec", 30), ("online-ewc-c10", 10)])
def test_published_classifier_matches_table_3_1(condition, outputs):
    config = repr_jax.get_config(f"images:{condition}")
    params = jax.eval_shape(lambda: fake_images.make_classifier(config, (10, 10, 10))).params
    assert [layer["kernel"].shape for layer in params.values()] == [
        *[(3, 3, 3, 128), (3, 3, 128, 128), (3, 3, 128, 256), (3, 3, 256, 256)],
        *[(6 * 6 * 256, 512), (512, 384), (384, outputs)],
    ]


def test_task_index_masks_other_heads():
    config = fake_images.make_config("any.npz", **{"data.scenario": "task"})
    model = fake_images.make_classifier(config)
    model = fake_envs.with_layer(model, bias=np.log([9, 9, 1, 3, 9, 9])).with_task_index(1)
    blank = np.zeros((1, 10, 10, 1), "uint8")
    probabilities = np.exp(model.predict(blank))
    np.testing.assert_allclose(probabilities, [[0, 0, 0.25, 0.75, 0, 0]], rtol=1e-6)
    fisher = compute_fisher_diagonal(model, blank, softmax=True)["output"]["bias"]
    np.testing.assert_allclose(fisher, [0, 0, 3 / 16, 3 / 16, 0, 0], atol=1e-6)
