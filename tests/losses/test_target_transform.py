from functools import partial

import jax
import numpy as np
import pytest

from repr_jax.losses.target_transform import TargetTransform

Q_VALUES = np.array([[0.0, 2.0], [6.0, 8.0]])  # Mean 4, variance 10, and advantages -1 and 1.


@partial(jax.jit, static_argnums=0)
def fit_and_transform(kind, q_values):
    return TargetTransform.from_q_values(kind, q_values)(q_values)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("q", 3 * Q_VALUES),
        ("policy", 3 * Q_VALUES),
        ("standardised_q", np.array([[-4, -2], [2, 4]]) / np.sqrt(10)),
        ("advantage", [[-1, 1], [-1, 1]]),
    ],
)
def test_targets(kind, expected):
    np.testing.assert_allclose(fit_and_transform(kind, 3 * Q_VALUES), expected, rtol=1e-6)


@pytest.mark.parametrize("kind", ["standardised_q", "advantage"])
def test_constant_q_values_give_finite_targets(kind):
    np.testing.assert_array_equal(fit_and_transform(kind, np.ones_like(Q_VALUES)), 0)


@pytest.mark.parametrize("kind", ["q", "standardised_q", "advantage"])
def test_folded_layer_outputs_targets(kind):
    inputs, kernel, (bias, *_) = np.random.default_rng(0).normal(size=(3, 5, 5))

    @jax.jit
    def fold_transform(layer, q_values):
        transform = TargetTransform.from_q_values(kind, q_values)
        return transform.fold_into_layer(layer), transform(q_values)

    layer, targets = jax.device_get(
        fold_transform({"kernel": kernel, "bias": bias}, inputs @ kernel + bias)
    )
    np.testing.assert_allclose(inputs @ layer["kernel"] + layer["bias"], targets, atol=1e-5)
