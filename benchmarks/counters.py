"""Counts of dispatches and transfers, which are the same on a CPU as on an accelerator.

JAX's profiler records no transfer sizes on a CPU, so this module wraps JAX's private functions.
"""

import contextlib
import dataclasses
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from unittest import mock

import jax
from jax._src import array, dispatch, pjit
from jax._src.interpreters import pxla


@dataclasses.dataclass(frozen=True)
class DeviceTraffic:
    """The events of a `record_device_traffic` block, in order.

    Attributes:
        dispatches: The name of each compiled call, eager operations included.
        host_to_device: The bytes of each NumPy array or Python scalar that was passed to
            `jax.device_put`, or to a compiled call that uses it.
        device_to_host: The bytes of each `jax.Array` that the host read. An array counts once,
            since JAX caches its host copy.
    """

    dispatches: list[str] = dataclasses.field(default_factory=list)
    host_to_device: list[int] = dataclasses.field(default_factory=list)
    device_to_host: list[int] = dataclasses.field(default_factory=list)


@contextlib.contextmanager
def record_device_traffic() -> Iterator[DeviceTraffic]:
    """Records the dispatches and transfers of all threads. Calls are much slower meanwhile.

    Run the code once beforehand, so that tracing is not recorded. Host callbacks, and calls of an
    ahead-of-time compiled function, are not recorded.
    """
    traffic = DeviceTraffic()
    read_arrays = weakref.WeakValueDictionary[int, jax.Array]()

    def record_host_values(values: Iterable[Any]) -> None:
        types = [jax.typeof(value) for value in values if not isinstance(value, jax.Array)]
        traffic.host_to_device.extend(aval.size * aval.dtype.itemsize for aval in types)

    def record_dispatch(executable: pxla.ExecuteReplicated, *arguments: Any) -> None:
        traffic.dispatches.append(executable.name)
        record_host_values(arguments[index] for index in sorted(executable.kept_var_idx))

    def record_device_put(*values: Any) -> None:
        record_host_values(values)

    def record_read(value: jax.Array, *_: Any) -> None:
        if id(value) not in read_arrays:
            read_arrays[id(value)] = value
            traffic.device_to_host.append(value.nbytes)

    array_class: Any = array.ArrayImpl
    execute = _add_hook(pxla.ExecuteReplicated.__call__, record_dispatch)
    device_put = _add_hook(dispatch._batched_device_put_impl, record_device_put)
    with (
        # With no fast-path data, `jax.jit` dispatches every call through Python.
        mock.patch.object(pjit, "_get_fastpath_data", lambda *_, **__: None),
        mock.patch.object(pxla.ExecuteReplicated, "__call__", execute),
        mock.patch.object(dispatch, "_batched_device_put_impl", device_put),
        mock.patch.object(
            array_class, "_value", property(_add_hook(array_class._value.fget, record_read))
        ),
        # NumPy reads a CPU array through the buffer protocol.
        mock.patch.object(
            array_class, "__buffer__", _add_hook(array_class.__buffer__, record_read)
        ),
    ):
        _clear_dispatch_caches()
        try:
            yield traffic
        finally:
            _clear_dispatch_caches()


def _add_hook(function: Callable[..., Any], hook: Callable[..., None]) -> Callable[..., Any]:
    """Returns `function`, preceded by a call of `hook` with its positional arguments."""

    def call_with_hook(*args: Any, **kwargs: Any) -> Any:
        hook(*args)
        return function(*args, **kwargs)

    return call_with_hook


def _clear_dispatch_caches() -> None:
    """Unlike `jax.clear_caches`, this keeps the traces and the compiled code."""
    pjit._cpp_pjit_cache_fun_only.clear()
    pjit._cpp_pjit_cache_explicit_attributes.clear()
