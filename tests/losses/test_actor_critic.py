import jax
import numpy as np
import pytest

from repr_jax.losses.actor_critic import actor_loss, value_loss

LOGITS = np.log([[1.0, 3.0], [1.0, 1.0]])
ACTIONS, ADVANTAGES = np.array([0, 1]), np.array([2.0, -4.0])
BOTH_VALID, FIRST_VALID = np.array([True, True]), np.array([True, False])


@pytest.mark.parametrize(
    ("valid_mask", "expected"), [(BOTH_VALID, (4 + 16) / 2), (FIRST_VALID, 4 / 2)]
)
def test_value_loss(valid_mask, expected):
    assert jax.jit(value_loss)(ADVANTAGES, valid_mask) == expected


def test_actor_loss_weights_policy_and_entropy_terms():
    policy_term = 2 * np.log(4) - 4 * np.log(2)
    entropy = np.log(4) / 4 + 3 / 4 * np.log(4 / 3) + np.log(2)
    loss = jax.jit(actor_loss)(LOGITS, ACTIONS, ADVANTAGES, BOTH_VALID, 0.5, 0.01)
    assert loss == pytest.approx((0.5 * policy_term - 0.01 * entropy) / 2, rel=1e-4)


def test_actor_loss_masks_transitions():
    loss = jax.jit(actor_loss)(LOGITS, ACTIONS, ADVANTAGES, FIRST_VALID, 0.5, 0.0)
    assert loss == pytest.approx(0.5 * 2 * np.log(4) / 2)


def test_actor_loss_gradient_stops_at_advantages():
    gradient_fn = jax.jit(jax.grad(actor_loss, (0, 2)))
    logit_gradients, advantage_gradients = gradient_fn(
        LOGITS, ACTIONS, ADVANTAGES, BOTH_VALID, 1, 0
    )
    np.testing.assert_allclose(logit_gradients, [[-0.75, 0.75], [-1, 1]], rtol=1e-6)
    np.testing.assert_array_equal(advantage_gradients, 0)
