import jax
import numpy as np
import pytest

from repr_jax.utils.loops import run_steps

INPUTS = {"digit": np.array([1, 2, 3, 4]), "row": np.arange(8.0).reshape(4, 2)}


def append_digit(number, inputs):
    return 10 * number + inputs["digit"], inputs


@pytest.mark.parametrize(
    ("step_count", "expected_state", "expected_metrics"),
    [(None, 1234, {"digit": 2.5, "row": 3.5}), (2, 12, {"digit": 1.5, "row": 1.5})],
)
def test_static_step_count(step_count, expected_state, expected_metrics):
    run = jax.jit(lambda inputs: run_steps(append_digit, np.int32(0), inputs, step_count))
    assert run(INPUTS) == (expected_state, expected_metrics)


def test_traced_step_count_traces_step_once():
    traced_states = []

    def record_trace(number, inputs):
        traced_states.append(number)
        return append_digit(number, inputs)

    run = jax.jit(lambda step_count: run_steps(record_trace, np.int32(0), INPUTS, step_count))
    assert run(1) == (1, {"digit": 1, "row": 0.5})
    assert run(4) == (1234, {"digit": 2.5, "row": 3.5})
    assert len(traced_states) == 1
