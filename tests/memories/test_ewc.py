import fake_envs
import jax
import numpy as np
import pytest

from repr_jax.data.items import Items
from repr_jax.data.specs import Spec
from repr_jax.memories.ewc import EwcMemory, EwcPenalty, EwcState, OnlineEwcMemory
from repr_jax.memories.protocols import Context

SPEC = Spec((1, 1, 1), outputs=1)
STRENGTH = 10
CONFIG = fake_envs.make_shared_config(
    **{"ltm.target": "q", "memory.ewc.strength": STRENGTH, "memory.ewc.decay": 0.5}
)


def make_linear_model(bias, slope):
    return fake_envs.with_layer(fake_envs.make_model(SPEC, dense=()), bias=[bias], kernel=[[slope]])


def remember_tasks(memory, tasks, key):
    """Returns the state after `tasks`, and its penalty at a bias of 0 and a slope of 1.

    A task is a trained model and one input x, so the Fisher diagonal of (bias, slope) is (1, x^2).
    """
    state = memory.init(Context(0, make_linear_model(0, 0)), key)
    for model, x in tasks:
        items = Items.from_array(np.full((1, *SPEC.shape), 255.0 * x))
        state = jax.jit(memory.remember)(state, Context(0, model), items, None, key)
    penalty = jax.jit(memory.retention)(state, Context(0, model), key)
    return state, jax.jit(EwcPenalty.__call__)(penalty, make_linear_model(0, 1).params, key)


def test_ewc_sums_penalties_of_all_tasks(key):
    tasks = [(make_linear_model(1, 2), 2), (make_linear_model(3, -1), 3)]
    state, penalty = remember_tasks(EwcMemory(CONFIG, SPEC), tasks, key)
    expected = 1 * (0 - 1) ** 2 + 4 * (1 - 2) ** 2 + 1 * (0 - 3) ** 2 + 9 * (1 + 1) ** 2
    assert penalty == pytest.approx(STRENGTH / 2 * expected, rel=1e-4)
    assert state.weights.shape == (2, 2)


def test_online_ewc_decays_normalized_fishers_around_newest_params(key):
    # The Fisher diagonals (1, 4) and (1, 1/4) are normalized to (0, 1) and (1, 0).
    tasks = [(make_linear_model(1, 2), 2), (make_linear_model(3, -1), 0.5)]
    state, penalty = remember_tasks(OnlineEwcMemory(CONFIG, SPEC), tasks, key)
    np.testing.assert_allclose(state.fishers, [[1, 0.5]], rtol=1e-5)
    expected = 1 * (0 - 3) ** 2 + 0.5 * (1 + 1) ** 2
    assert penalty == pytest.approx(STRENGTH / 2 * expected, rel=1e-4)


def test_constant_fisher_gives_zero_gradients(key):
    @jax.jit
    @jax.grad
    def compute_gradients(params, old_state, new_state):
        state = OnlineEwcMemory(CONFIG, SPEC).merge_states(old_state, new_state)
        return EwcPenalty.from_state(state, STRENGTH, params)(params, key)

    empty_state, constant_state = EwcState(*np.ones((2, 0, 2))), EwcState(*np.ones((2, 1, 2)))
    np.testing.assert_array_equal(compute_gradients(np.zeros(2), empty_state, constant_state), 0)
