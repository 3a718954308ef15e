import jax
import numpy as np
import pytest

from repr_jax.networks.rbm import Rbm

WEIGHTS = np.full((1, 1), np.log(3))
compute_cd1_gradient = jax.jit(Rbm.compute_cd1_gradient)


def test_cd1_gradient():
    # The hidden mean is sigmoid(ln 3) = 3/4, the reconstruction is sigmoid(0) = 1/2, and the
    # reconstruction's hidden mean is sigmoid(ln 3 / 2).
    rbm = Rbm(WEIGHTS, np.full(1, -0.75 * np.log(3)), np.zeros(1))
    negative_hidden = 3**0.5 / (1 + 3**0.5)
    actual = [leaf.item() for leaf in jax.tree.leaves(compute_cd1_gradient(rbm, np.ones((5, 1))))]
    expected = [0.75 - 0.5 * negative_hidden, 0.5, 0.75 - negative_hidden]
    assert actual == pytest.approx(expected, abs=1e-6)


def test_sampled_hidden_units_are_binary(key):
    # The hidden unit is 1 with probability 1/2. The reconstruction is then 3/4, and otherwise 1/2.
    rbm = Rbm(WEIGHTS, np.zeros(1), np.zeros(1))
    gradient = compute_cd1_gradient(rbm, np.zeros((40_000, 1)), key)
    assert gradient.visible_bias.item() == pytest.approx(-0.625, abs=0.003)
