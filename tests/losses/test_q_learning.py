import jax
import numpy as np
import pytest

from repr_jax.losses.q_learning import (
    compute_q_lambda_targets,
    compute_td_targets,
    scale_rewards,
    squared_td_loss,
)


def test_scale_rewards():
    rewards = np.array([0, 2, -1, 100, 1000, -250.0])
    np.testing.assert_allclose(jax.jit(scale_rewards)(rewards, 100), [0, 1, -1, 1, 10, -2.5])


def test_td_targets_bootstrap_unless_terminated():
    rewards, terminated = np.array([1.0, -1.0]), np.array([False, True])
    next_q_values = np.array([[1.0, 4.0], [9.0, 2.0]])
    targets = jax.jit(compute_td_targets)(rewards, terminated, next_q_values, 0.5)
    np.testing.assert_allclose(targets, [1 + 0.5 * 4, -1])


def test_squared_td_loss_masks_transitions():
    loss, gradients = jax.jit(jax.value_and_grad(squared_td_loss))(
        np.array([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]),
        actions=np.array([1, 0, 0]),
        targets=np.array([5.0, 2.0, 99.0]),
        valid_mask=np.array([True, True, False]),
    )
    assert loss == pytest.approx((3**2 + 1**2) / 3)
    np.testing.assert_allclose(gradients, [[0, -2], [2 / 3, 0], [0, 0]], rtol=1e-6)


@pytest.mark.parametrize(
    ("middle_step", "trace_decay", "expected"),
    [
        ("ongoing", 0.0, [11, 17, 23]),
        ("ongoing", 0.5, [9.8125, 15.25, 23]),
        ("ongoing", 1.0, [7.75, 13.5, 23]),
        ("terminated", 0.0, [11, 2, 23]),
        ("terminated", 0.5, [6.5, 2, 23]),
        ("terminated", 1.0, [2, 2, 23]),
        ("truncated", 0.0, [11, 20, 23]),
        ("truncated", 0.5, [11, 20, 23]),
        ("truncated", 1.0, [11, 20, 23]),
    ],
)
def test_q_lambda_targets(middle_step, trace_decay, expected):
    targets = jax.jit(compute_q_lambda_targets)(
        rewards=np.array([1.0, 2.0, 3.0]),
        terminated=np.array([False, middle_step == "terminated", False]),
        truncated=np.array([False, middle_step == "truncated", False]),
        values=np.array([10.0, 20.0, 30.0, 40.0]),
        discount=0.5,
        trace_decay=trace_decay,
    )
    np.testing.assert_allclose(targets, expected)
