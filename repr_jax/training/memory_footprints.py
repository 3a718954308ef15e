"""The footprints of a memory and its hooks: as it declares them, or from traces of its methods."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from repr_jax.agents.hooks import Hooks
from repr_jax.memories.footprints import MemoryFootprint, Workload
from repr_jax.memories.generator_footprints import SAMPLING_BATCH_SIZE
from repr_jax.memories.plugins import build_memory
from repr_jax.memories.protocols import Context
from repr_jax.training.experiment import Experiment
from repr_jax.utils.errors import UserError
from repr_jax.utils.footprint import Footprint
from repr_jax.utils.trees import count_bytes
from repr_jax.utils.types import PRNGKey, PyTree
from repr_jax.utils.workspace import estimate_workspace

MEMORY_KEY = "memory.capacity, memory.options or ltm.network"


def estimate_memory_footprint(experiment: Experiment, workload: Workload) -> MemoryFootprint:
    """Returns the memory's `estimate_bytes` or, if it has none, the size of its initial state.

    Raises:
        UserError: If `estimate_bytes` returns neither a size nor a `MemoryFootprint`.
    """
    if hasattr(experiment.memory, "estimate_bytes"):
        size = experiment.memory.estimate_bytes(workload)
    else:
        size = count_bytes(_trace_memory(experiment, workload.context, lambda _, state, *__: state))
    if isinstance(size, MemoryFootprint):
        return size
    if not (isinstance(size, numbers.Real) and 0 <= float(size) < math.inf):
        raise UserError(
            f"The estimate_bytes method of {experiment.config.memory.kind!r} must return a number"
            f" of bytes or a MemoryFootprint, not {size!r}."
        )

    def sample(memory: Any, state: PyTree, context: Context, key: PRNGKey) -> PyTree:
        return memory.recall(state, context, key, SAMPLING_BATCH_SIZE)

    workspace = None
    if experiment.has_generator:
        workspace = _trace_memory(experiment, workload.context, sample, estimate_workspace)
    stored_bytes = workload.get_stored_bytes(workload.visit_count)
    state = Footprint({MEMORY_KEY: max(float(size), stored_bytes)})
    return MemoryFootprint(state, state, recall=Footprint(buffers={MEMORY_KEY: workspace or 0}))


def trace_hooks(experiment: Experiment, workload: Workload) -> Hooks:
    """Returns the shapes of the larger of the first and the last visit's hooks, or empty hooks."""
    if not experiment.has_hooks:
        return Hooks()

    def trace_visit(visit: int) -> Hooks | None:
        def make_hooks(memory: Any, state: PyTree, context: Context, key: PRNGKey) -> Hooks | None:
            context = context.replace(update_count=experiment.config.ltm.steps)
            return memory.make_hooks(state, context.replace(**indices), key)

        indices = {"task": jnp.int32(visit), "distinct_task": jnp.int32(visit)}
        return _trace_memory(experiment, workload.context, make_hooks)

    results = map(trace_visit, {0, workload.visit_count - 1})
    hooks = (result for result in results if isinstance(result, Hooks))
    return max(hooks, key=count_bytes, default=Hooks())


def _trace_memory(
    experiment: Experiment,
    context: Context,
    function: Callable[[Any, PyTree, Context, PRNGKey], PyTree],
    trace: Callable[..., Any] = jax.eval_shape,
) -> Any:
    """Traces `function(memory, initial state, context, key)`. Returns None if that fails."""
    memory = build_memory(experiment.config, experiment.spec)  # It may keep tracers as attributes.

    def call(ltm: PyTree, key: PRNGKey) -> PyTree:
        traced_context = context.replace(ltm=ltm)
        return function(memory, memory.init(traced_context, key), traced_context, key)

    try:
        return trace(call, context.ltm, jax.random.key(0))
    except Exception:  # The methods may need values. `Experiment.check_parts` reports any fault.
        return None
