"""The optional members by which a memory tells a run what it provides and what it needs.

- `generates = True`: `recall` returns new samples, from any state. Snapshots then hold the state,
  and the run checks the samples for copies of real items.
- `uses_items = False`: `remember` does not read its `items`, which may then be empty.
- `get_task_params(state, params, task) -> params`: the LTM's parameters for scoring or playing
  the distinct task at index `task`, which may not be learnt yet. Snapshots then hold the state.
- `estimate_bytes(workload) -> float | MemoryFootprint`: see `memories.footprints`.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
from ml_collections import FrozenConfigDict

from repr_jax.config.parts import accepts_arguments
from repr_jax.data.specs import Spec
from repr_jax.memories.generator_checks import describe_tree
from repr_jax.memories.protocols import Context, Memory
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import PyTree

_FLAG_DEFAULTS = {"generates": False, "uses_items": True}
_METHOD_PARAMETERS = {
    "get_task_params": ("state", "params", "task"),
    "estimate_bytes": ("workload",),
}
_SAMPLE_COUNT = 2


class Declarations(NamedTuple):
    """What a memory declares, with the default for each member that it lacks."""

    generates: bool
    uses_items: bool
    has_task_params: bool


def get_declarations(memory: Memory) -> Declarations:
    """Reads the optional members of `memory`."""
    flags = {name: getattr(memory, name, default) for name, default in _FLAG_DEFAULTS.items()}
    return Declarations(**flags, has_task_params=hasattr(memory, "get_task_params"))


def check_members(memory: Memory, name: str) -> None:
    """Raises `UserError` if an optional member of the memory called `name` has the wrong type."""
    for flag, default in _FLAG_DEFAULTS.items():
        if not isinstance(value := getattr(memory, flag, default), bool):
            raise UserError(f"The {flag} attribute of {name!r} must be a bool, not {value!r}.")
    for method, parameters in _METHOD_PARAMETERS.items():
        if hasattr(memory, method) and not accepts_arguments(
            getattr(memory, method), len(parameters)
        ):
            raise UserError(f"The {method} method of {name!r} must take ({', '.join(parameters)}).")


def check_declarations(
    memory: Memory, state: PyTree, config: FrozenConfigDict, spec: Spec, context: Context
) -> None:
    """Checks that a memory provides what it declares.

    Args:
        memory: The memory of `config`.
        state: The result of its `init`.
        config: The run's config.
        spec: The items that it must generate.
        context: Has the untrained LTM.

    Raises:
        UserError: If a method returns the wrong structure, shape or dtype.
    """

    def check_result(method: str, expected: PyTree, reason: str, *arguments: PyTree) -> None:
        actual = _evaluate_shapes(lambda: getattr(memory, method)(state, *arguments))
        if describe_tree(actual) != describe_tree(expected):
            raise UserError(
                f"The {method} method of {config.memory.kind!r} must return"
                f" {describe_tree(expected)} {reason}, not {describe_tree(actual)}."
            )

    declarations, params = get_declarations(memory), context.ltm.params
    if declarations.generates:
        reason = f"for count={_SAMPLE_COUNT} and the initial state, since generates is True"
        key = jax.random.key(0)
        check_result("recall", spec.zeros(_SAMPLE_COUNT), reason, context, key, _SAMPLE_COUNT)
    if declarations.has_task_params:
        check_result("get_task_params", params, "like its params argument", params, 0)


def _evaluate_shapes(function: Callable[[], PyTree]) -> PyTree:
    """Traces `function` or, since a memory's methods may use NumPy, calls it."""
    try:
        return jax.eval_shape(function)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
        return function()
