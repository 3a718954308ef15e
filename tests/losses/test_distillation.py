import jax
import numpy as np
import pytest

from repr_jax.losses.distillation import (
    actor_critic_distillation_loss,
    policy_distillation_loss,
    value_distillation_loss,
)


def test_value_loss_sums_actions_and_averages_items():
    outputs, targets = np.array([[0.0, 2.0], [6.0, 8.0]]), np.array([[1.0, 0.0], [6.0, 5.0]])
    assert jax.jit(value_distillation_loss)(outputs, targets) == pytest.approx((1 + 4 + 9) / 2)


def test_policy_loss_uses_only_greedy_action():
    logits, q_values = np.log([[1.0, 3.0], [1.0, 7.0]]), np.array([[5.0, 5.1], [9.0, -9.0]])
    loss = jax.jit(policy_distillation_loss)(logits, q_values)
    assert loss == pytest.approx((np.log(4 / 3) + np.log(8)) / 2)


def test_actor_critic_loss_weights_value_and_policy():
    outputs = np.array([[0.0, np.log(3), 2.0]])
    targets = np.array([[0.6, 0.5, 5.0]])  # The largest entry is the value, not an action.
    loss = jax.jit(actor_critic_distillation_loss)(outputs, targets, 0.8)
    assert loss == pytest.approx(0.8 * 3**2 + 0.2 * np.log(4))
