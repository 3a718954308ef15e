"""A hash of a Python object's code and values, which is equal in every process that defines it.

A pickle cannot serve: its bytes depend on file names, line numbers, object ids and set order.
"""

import copyreg
import dataclasses
import dis
import functools
import hashlib
import inspect
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

_PICKLE_PROTOCOL = 4
_SCALAR_TYPES = (type(None), bool, int, float, complex, str)
_LIBRARY_PACKAGES = {"repr_jax", *sys.stdlib_module_names}
_LIBRARY_DIRECTORIES = {"site-packages", "dist-packages"}
_FLAX_RUNTIME_ATTRIBUTES = {"_id", "_state", "_parent_ref"}


class UnhashableObjectError(Exception):
    """An object refers to a value with no comparable state, such as an open file or a lock."""


def hash_object(value: object) -> str:
    """Hashes an object with the closures, defaults, base classes and globals that it refers to.

    The user's own classes and functions are hashed by their bytecode, and those of installed
    libraries by their names.

    Returns:
        12 hexadecimal digits.

    Raises:
        UnhashableObjectError: If it refers to a value that cannot be pickled.
    """
    try:
        return _ObjectHasher().hash_value(value).hex()[:12]
    except RecursionError:
        raise UnhashableObjectError("values that are nested too deeply") from None


def find_import_path(value: object) -> str | None:
    """Returns the shortest `module:name` by which another process can import `value`, if any."""
    module_name = getattr(value, "__module__", None)
    qualified_name = getattr(value, "__qualname__", None)
    if not isinstance(module_name, str) or not isinstance(qualified_name, str):
        return None
    packages = module_name.split(".")
    for depth in range(1, len(packages) + 1):
        name = ".".join(packages[:depth])
        module = sys.modules.get(name)
        if name == "__main__" or getattr(module, "__spec__", None) is None:
            continue
        attributes = qualified_name.split(".")
        found = functools.reduce(
            lambda owner, key: inspect.getattr_static(owner, key, None), attributes, module
        )
        if found is value:
            return f"{name}:{qualified_name}"
    return None


def is_library_module(name: str) -> bool:
    """Returns whether a module is in Python, in this package or in an installed distribution."""
    if name == "__main__":
        return False
    path = Path(getattr(sys.modules.get(name), "__file__", None) or "")
    is_installed = not _LIBRARY_DIRECTORIES.isdisjoint(path.parts)
    return is_installed or name.partition(".")[0] in _LIBRARY_PACKAGES


class _ObjectHasher:
    """Hashes a graph of objects depth first."""

    def __init__(self) -> None:
        # By id. An entry holds its object, so that the id of a temporary one is not reused.
        self._digests: dict[int, tuple[object, bytes]] = {}
        self._depth = 0

    def hash_value(self, value: Any) -> bytes:
        if type(value) in _SCALAR_TYPES:
            return hashlib.sha256(repr(value).encode()).digest()
        if type(value) is bytes:
            return hashlib.sha256(b"bytes " + value).digest()
        if id(value) not in self._digests:
            self._digests[id(value)] = value, f"cycle to depth {self._depth}".encode()
            self._depth += 1
            digest = hashlib.sha256(type(value).__qualname__.encode())
            for component in self._list_components(value):
                digest.update(self.hash_value(component))
            self._depth -= 1
            self._digests[id(value)] = value, digest.digest()
        return self._digests[id(value)][1]

    def _list_components(self, value: Any) -> Iterable[object]:
        """Returns the values that determine how `value` behaves."""
        if type(value) in (list, tuple):
            return value
        if type(value) in (dict, types.MappingProxyType):
            return list(value.items())
        if type(value) in (set, frozenset):
            return sorted(map(self.hash_value, value))
        if isinstance(value, types.ModuleType):
            return [value.__name__]
        if isinstance(value, types.CodeType):
            return _list_code_components(value)
        if (import_path := find_import_path(value)) and is_library_module(value.__module__):
            return [import_path]
        if isinstance(value, type):
            return _list_class_components(value)
        if isinstance(value, types.FunctionType):
            return _list_function_components(value)
        return _list_instance_components(value)


def _list_code_components(code: types.CodeType) -> list[object]:
    signature = code.co_argcount, code.co_kwonlyargcount, code.co_varnames
    return [signature, code.co_code, code.co_consts, code.co_names, code.co_exceptiontable]


def _list_class_components(cls: type) -> list[object]:
    # Python stores line numbers and caches in a class, and Flax the addresses in its docstring.
    attributes = {
        name: value
        for name, value in sorted(vars(cls).items())
        if name != "_abc_impl" and (not name.startswith("__") or _is_method(name, value))
    }
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    return [cls.__name__, cls.__bases__, attributes, [dict(field.metadata) for field in fields]]


def _is_method(name: str, value: object) -> bool:
    is_function = callable(value) or isinstance(value, classmethod)
    return is_function and not name.startswith("__annotate")


def _list_function_components(function: types.FunctionType) -> Iterator[object]:
    code, namespace = function.__code__, function.__globals__
    yield from (code, function.__defaults__, function.__kwdefaults__, vars(function))
    variables = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            variables[name] = cell.cell_contents
        except ValueError:  # The enclosing function has not assigned it yet.
            continue
    if is_library_module(namespace.get("__name__", "")):
        yield variables
        return
    codes = list(_walk_code(code))
    variables |= {
        instruction.argval: namespace[instruction.argval]
        for nested_code in codes
        for instruction in dis.get_instructions(nested_code)
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME") and instruction.argval in namespace
    }
    yield variables
    attribute_names = sorted({name for nested_code in codes for name in nested_code.co_names})
    yield from _list_module_attributes(variables.values(), attribute_names, set())


def _walk_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _walk_code(constant)


def _list_module_attributes(
    values: Iterable[object], names: list[str], visited: set[str]
) -> Iterator[object]:
    """Yields the attributes in `names` of those `values` that are modules of the user's own."""
    for module in values:
        if isinstance(module, types.ModuleType) and not is_library_module(module.__name__):
            if module.__name__ in visited:
                continue
            visited.add(module.__name__)
            attributes = [vars(module)[name] for name in names if name in vars(module)]
            yield from attributes
            yield from _list_module_attributes(attributes, names, visited)


def _list_instance_components(value: Any) -> list[object]:
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, types.MemberDescriptorType | types.GetSetDescriptorType):
        return [value.__name__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    attributes = getattr(value, "__dict__", {})
    is_wrapper = "__wrapped__" in attributes and is_library_module(type(value).__module__)
    if is_wrapper and not isinstance(value, functools.partial):  # Such as that of `jax.jit`.
        return [item for _, item in sorted(attributes.items()) if callable(item)]
    if dataclasses.is_dataclass(value):
        names = {field.name for field in dataclasses.fields(value)}
        names |= attributes.keys() - _FLAX_RUNTIME_ATTRIBUTES
        return [type(value), {name: getattr(value, name, None) for name in sorted(names)}]
    try:
        reduce = copyreg.dispatch_table.get(type(value))
        reduced = reduce(value) if reduce else value.__reduce_ex__(_PICKLE_PROTOCOL)
    except Exception as error:
        raise UnhashableObjectError(f"a value of type {type(value).__name__}") from error
    if isinstance(reduced, str):  # The name of a global.
        return [getattr(value, "__module__", None), reduced]
    return [list(item) if isinstance(item, Iterator) else item for item in reduced]
