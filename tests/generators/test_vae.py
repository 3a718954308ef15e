from functools import partial

import jax
import linear_models as linear
import numpy as np
from scipy import special

from repr_jax.agents.train_state import TrainState
from repr_jax.generators.vae import vae_train_step


def apply_constant(params, images, key):
    return params["logits"], params["means"], params["log_variances"]


def test_train_step_matches_numpy(key):
    rng = np.random.default_rng(0)
    images, (logits, means, log_variances) = rng.random((2, 3)), linear.sample_normal(rng, 3, 2, 3)
    params = {"logits": logits, "means": means, "log_variances": log_variances}
    train_step = partial(vae_train_step, apply_fn=apply_constant, optimizer=linear.OPTIMIZER)
    state, metrics = jax.jit(train_step)(TrainState.create(params, linear.OPTIMIZER), images, key)

    gradients = {
        "logits": special.expit(logits) - images,
        "means": means,
        "log_variances": (np.exp(log_variances) - 1) / 2,
    }
    linear.assert_trees_close(state.params, linear.apply_sgd(params, (1 / images.size, gradients)))
    assert (state.step, list(metrics)) == (1, ["loss"])
