import jax
import numpy as np
import pytest
from jax.tree_util import Partial

from repr_jax.losses.adversarial import (
    compute_gradient_penalty,
    critic_loss,
    discriminator_loss,
    generator_loss,
    non_saturating_loss,
)

WEIGHTS = np.array([[[1.0], [2.0]], [[2.0], [4.0]]])  # The norm over all axes is 5.
REAL, FAKE = np.ones((3, 2, 2, 1)), np.full((3, 2, 2, 1), -2.0)


def make_linear_critic(weights):
    return Partial(lambda weights, items: (items * weights).sum(axis=(1, 2, 3)), weights)


def test_gradient_penalty_norm_covers_all_item_axes(key):
    penalty = jax.jit(compute_gradient_penalty)(make_linear_critic(WEIGHTS), REAL, FAKE, key)
    assert penalty == pytest.approx(16)


def test_gradient_penalty_draws_one_weight_per_item(key):
    # The gradient of |x|^2 / 2 is x, whose norm is 2u at u times four ones. E(2u - 1)^2 is 1/3. It
    # would be 0.1 with a weight per value, and arbitrary with one weight per batch.
    real, critic_fn = np.ones((20_000, 4)), Partial(lambda x: (x**2).sum(axis=1) / 2)
    penalty = jax.jit(compute_gradient_penalty)(critic_fn, real, 0 * real, key)
    assert penalty == pytest.approx(1 / 3, abs=0.01)


def test_critic_loss(key):
    loss = jax.jit(critic_loss)(make_linear_critic(WEIGHTS), REAL, FAKE, key, 10, drift_weight=0.1)
    assert loss == pytest.approx((-18 - 9) + 10 * 16 + 0.1 * (9**2 + 18**2))


def test_zero_critic_has_finite_gradients(key):
    def compute_loss(weights):
        return critic_loss(make_linear_critic(weights), REAL, FAKE, key, 10, 1e-6)

    np.testing.assert_allclose(jax.jit(jax.grad(compute_loss))(np.zeros((2, 2, 1))), -3)


def test_generator_loss_weights_critics():
    scores = {"pixels": np.array([1.0, 3.0])}
    assert jax.jit(generator_loss)(scores, {"pixels": 1}) == -2
    scores["activations"] = np.array([0.5, 0.0])
    assert jax.jit(generator_loss)(scores, {"pixels": 1, "activations": 1000}) == -252


def test_discriminator_and_non_saturating_losses():
    real_logits, fake_logits = np.log([3.0]), np.log([1 / 4])  # Probabilities 3/4 and 1/5.
    loss = jax.jit(discriminator_loss)(real_logits, fake_logits)
    assert loss == pytest.approx(np.log(4 / 3) + np.log(5 / 4))
    assert jax.jit(non_saturating_loss)(fake_logits) == pytest.approx(np.log(5))
