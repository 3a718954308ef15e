"""Runs of several seeds in one process, whose compiled calls are mapped with `jax.vmap`.

Each run executes the ordinary training code in its own thread, and so keeps its own workdir. Only
one thread runs at a time. It pauses at each function decorated with `jit_over_seeds`, and once all
have paused, the calls that share a function, static arguments and shapes become one call.
"""

import dataclasses
import functools
import operator
import threading
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, cast

import jax
import jax.numpy as jnp

from repr_jax.utils.sharding import map_over_devices
from repr_jax.utils.types import PyTree

_thread_state = threading.local()


@dataclasses.dataclass(frozen=True)
class _Signature:
    """What calls must share to be mapped. `static_arguments` pairs each with its position."""

    function: Callable[..., PyTree]
    static_arguments: tuple[tuple[int, Hashable], ...]
    structure: jax.tree_util.PyTreeDef
    leaf_types: tuple[Hashable, ...]

    def apply(self, leaves: Sequence[jax.Array]) -> PyTree:
        arguments = jax.tree.unflatten(self.structure, leaves)
        for position, value in self.static_arguments:
            arguments.insert(position, value)
        return self.function(*arguments)


@dataclasses.dataclass
class _Call:
    signature: _Signature
    leaves: list[Any]
    result: Future[PyTree]


class _Group:
    """The threads of `run_in_lockstep`. The thread that is running holds `_condition`."""

    def __init__(self, size: int) -> None:
        self._size = self._unfinished_count = size
        self._condition = threading.Condition()
        self._calls: list[_Call] = []
        self._last_signature: _Signature | None = None

    def run_member(self, function: Callable[[], None]) -> None:
        _thread_state.group = self
        with self._condition:
            try:
                function()
            finally:
                self._unfinished_count -= 1
                self._condition.notify_all()

    def call(self, signature: _Signature, leaves: list[Any]) -> PyTree:
        call = _Call(signature, leaves, Future())
        self._calls.append(call)
        while not call.result.done():
            if len(self._calls) == self._unfinished_count:
                self._execute_calls()
                self._condition.notify_all()
            else:
                self._condition.wait()
        return call.result.result()

    def _execute_calls(self) -> None:
        """Continues the last function while any run calls it, so a run that is ahead waits."""
        signatures = [call.signature for call in self._calls]
        signature = self._last_signature
        if signature is None or signature not in signatures:
            signature = self._last_signature = max(signatures, key=signatures.count)
        calls = [call for call in self._calls if call.signature == signature]
        self._calls = [call for call in self._calls if call.signature != signature]
        # Repeating a call keeps the batch size constant, and so avoids a compilation.
        rows = [calls[index % len(calls)].leaves for index in range(self._size)]
        try:
            results = _call_mapped(
                signature, [_merge(leaves) for leaves in zip(*rows, strict=True)], self._size
            )
        except Exception as error:
            for call in calls:
                call.result.set_exception(error)
        else:
            for call, result in zip(calls, results, strict=False):
                call.result.set_result(result)


def run_in_lockstep(functions: Sequence[Callable[[], None]]) -> list[BaseException | None]:
    """Calls each function in its own thread, with their `jit_over_seeds` calls mapped together.

    Args:
        functions: Usually one run for each seed. One may finish or fail before the others.

    Returns:
        The exception that each raised, or None.
    """
    group = _Group(len(functions))
    with ThreadPoolExecutor(len(functions)) as executor:
        futures = [executor.submit(group.run_member, function) for function in functions]
    return [future.exception() for future in futures]


def jit_over_seeds[Function: Callable[..., Any]](
    *, static_argnums: tuple[int, ...] = (), donate_argnums: tuple[int, ...] = ()
) -> Callable[[Function], Function]:
    """Returns a decorator like `jax.jit`, for a pure function that takes only positional arguments.

    Inside `run_in_lockstep`, its calls are mapped over the runs, and nothing is donated.

    Args:
        static_argnums: As for `jax.jit`, in ascending order.
        donate_argnums: As for `jax.jit`.
    """

    def decorate(function: Function) -> Function:
        jitted = jax.jit(function, static_argnums=static_argnums, donate_argnums=donate_argnums)

        @functools.wraps(function)
        def call(*arguments: Any) -> PyTree:
            group: _Group | None = getattr(_thread_state, "group", None)
            if group is None:
                return jitted(*arguments)
            leaves, structure = jax.tree.flatten(
                [value for index, value in enumerate(arguments) if index not in static_argnums]
            )
            if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
                return jitted(*arguments)
            static_arguments = tuple((index, arguments[index]) for index in static_argnums)
            leaf_types = tuple((jnp.shape(leaf), jnp.result_type(leaf)) for leaf in leaves)
            return group.call(_Signature(function, static_arguments, structure, leaf_types), leaves)

        call.lower = jitted.lower  # type: ignore[attr-defined]
        return cast(Function, call)

    return decorate


def _merge(values: tuple[Any, ...]) -> Any:
    """Passes a Python scalar that all runs share once, so that a loop on it stays unbatched."""
    is_shared = all(isinstance(value, int | float) and value == values[0] for value in values)
    return values[0] if is_shared else values


@functools.partial(jax.jit, static_argnums=(0, 2))
def _call_mapped(signature: _Signature, leaves: list[Any], size: int) -> list[PyTree]:
    """Returns each run's result. A leaf is a tuple with a value for each run, or a shared value."""

    def apply_to_run(run_leaves: dict[int, jax.Array]) -> PyTree:
        return signature.apply([run_leaves.get(index, leaf) for index, leaf in enumerate(leaves)])

    stacked_leaves = {
        index: jnp.stack(leaf) for index, leaf in enumerate(leaves) if isinstance(leaf, tuple)
    }
    results = map_over_devices(apply_to_run, stacked_leaves)
    return [jax.tree.map(operator.itemgetter(index), results) for index in range(size)]
