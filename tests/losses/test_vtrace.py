import jax
import jax.numpy as jnp
import numpy as np
import pytest

from repr_jax.data.transitions import Unrolls
from repr_jax.losses.vtrace import compute_vtrace_targets, vtrace_loss

REWARDS, VALUES = jnp.array([1.0, 0.0, 2.0]), jnp.array([1.0, 2.0, 3.0, 4.0])


# With gamma = 0.5, the TD errors are 1, -0.5 and 1. Each target is equation 1's explicit sum.
@pytest.mark.parametrize(
    ("ratios", "discounts", "truncated", "expected"),
    [
        # On-policy, the targets are n-step returns: 1 + 0 + 0.25 * 2 + 0.125 * 4 for the first.
        ([1, 1, 1], [0.5, 0.5, 0.5], [0, 0, 0], [2, 2, 4]),
        ([3, 2, 9], [0.5, 0.5, 0.5], [0, 0, 0], [2, 2, 4]),
        # v0 = 1 + 0.5 * 1 + 0.5 * 0.5 * 1 * -0.5 + 0.25 * 0.5 * 1 * 0.25 * 1.
        ([0.5, 2, 0.25], [0.5, 0.5, 0.5], [0, 0, 0], [1.40625, 1.625, 3.25]),
        ([0, 0, 0], [0.5, 0.5, 0.5], [0, 0, 0], [1, 2, 3]),
        # Step 1 terminates: its target is its reward.
        ([1, 1, 1], [0.5, 0, 0.5], [0, 0, 0], [1, 0, 4]),
        # Step 0 is truncated: its target is its own value.
        ([1, 1, 1], [0.5, 0.5, 0.5], [1, 0, 0], [1, 2, 4]),
        # Step 2 is truncated: step 1 bootstraps from its value of 3.
        ([1, 1, 1], [0.5, 0.5, 0.5], [0, 0, 1], [1.75, 1.5, 3]),
    ],
)
def test_vtrace_targets(ratios, discounts, truncated, expected):
    targets, _ = compute_vtrace_targets(
        REWARDS, jnp.array(discounts), jnp.array(truncated, bool), VALUES, jnp.array(ratios, float)
    )
    np.testing.assert_allclose(targets, expected)


def test_advantages_bootstrap_from_next_target():
    ratios, truncated = jnp.array([0.5, 2, 0.25]), jnp.zeros(3, bool)
    _, advantages = compute_vtrace_targets(REWARDS, jnp.full(3, 0.5), truncated, VALUES, ratios)
    expected = [0.5 * (1 + 0.5 * 1.625 - 1), 0 + 0.5 * 3.25 - 2, 0.25 * (2 + 0.5 * 4 - 3)]
    np.testing.assert_allclose(advantages, expected)


def test_vtrace_loss_and_gradient():
    # One step. The policy is uniform, and the behaviour policy's probability was 0.8.
    outputs = jnp.array([[[0.0, 0.0, 1.0]], [[5.0, 7.0, 4.0]]])
    step = {"actions": 1, "rewards": 1.0, "discounts": 0.5, "truncated": False}
    step |= {"log_probs": np.log(0.8)}
    unrolls = Unrolls(None, outputs=None, **{k: jnp.full((1, 1), v) for k, v in step.items()})
    loss, gradient = jax.value_and_grad(vtrace_loss)(outputs, unrolls, 0.25, 0.1)
    advantage = 0.5 / 0.8 * (1 + 0.5 * 4 - 1)
    assert loss == pytest.approx((advantage - 0.1) * np.log(2) + 0.25 * advantage**2)
    expected = [[advantage / 2, -advantage / 2, -0.5 * advantage], [0, 0, 0]]
    np.testing.assert_allclose(gradient[:, 0], expected, atol=1e-6)
