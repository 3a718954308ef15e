"""The compiled loops that run a chunk of train steps."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from repr_jax.utils.types import Metrics, PyTree


def run_steps[State](
    step_fn: Callable[[State, PyTree], tuple[State, Metrics]],
    state: State,
    inputs: PyTree,
    step_count: int | jax.Array | None = None,
) -> tuple[State, Metrics]:
    """Applies `step_fn` to successive slices of `inputs`. Call it under `jax.jit`.

    Args:
        step_fn: `(state, slice of inputs) -> (state, metrics)`.
        state: The initial state.
        inputs: A pytree of [T, ...] arrays, such as keys or batch indices.
        step_count: Runs only the first `step_count` of the T steps. It may be traced, so that
            chunks of different lengths share one compilation.

    Returns:
        The final state, and the mean of each metric over the steps run.
    """
    step_count = len(jax.tree.leaves(inputs)[0]) if step_count is None else step_count
    state, history = record_steps(step_fn, state, inputs, step_count)
    return state, jax.tree.map(lambda rows: rows.sum() / (step_count * rows[0].size), history)


def record_steps[State](
    step_fn: Callable[[State, PyTree], tuple[State, PyTree]],
    state: State,
    inputs: PyTree,
    step_count: int | jax.Array,
) -> tuple[State, PyTree]:
    """Loops as `run_steps` does, and returns [T, ...] float outputs, zero after `step_count`."""
    length = len(jax.tree.leaves(inputs)[0])

    @jax.jit(inline=True)  # So that `eval_shape` and the loop share one trace.
    def run_step(state: State, index: jax.Array) -> tuple[State, Metrics]:
        return step_fn(state, jax.tree.map(lambda array: jnp.asarray(array)[index], inputs))

    def run_and_record(index: jax.Array, carry: tuple[State, Metrics]) -> tuple[State, Metrics]:
        state, history = carry
        state, metrics = run_step(state, jnp.int32(index))
        return state, jax.tree.map(lambda rows, row: rows.at[index].set(row), history, metrics)

    _, metric_shapes = run_step.eval_shape(state, jnp.int32(0))
    history = jax.tree.map(lambda metric: jnp.zeros((length, *metric.shape)), metric_shapes)
    return jax.lax.fori_loop(0, step_count, run_and_record, (state, history))


def apply_if[State](
    predicate: jax.Array, function: Callable[[State], State], state: State
) -> State:
    """Returns `function(state)` if `predicate` is true, and otherwise `state`.

    It is a loop of zero or one iterations, which updates a replay buffer in place. `lax.cond` may
    copy it.
    """
    return jax.lax.fori_loop(0, predicate.astype(int), lambda _, state: function(state), state)
