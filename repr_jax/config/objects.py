"""Parts that are given as Python objects. A config holds only a name for each.

An object that another process can import has the name `module:name`. Any other has the name
`module:name@HASH`, with the hash of its code and values, and exists only in this process's
registry. Compiled steps, cached teachers and workdirs all compare configs, and so that hash.
"""

import functools
import sys

from repr_jax.config.object_hashes import (
    UnhashableObjectError,
    find_import_path,
    hash_object,
    is_library_module,
)
from repr_jax.utils.errors import UserError

CONFIG_FILE_MODULE = "__config__"
"""The `__name__` under which a user's config file runs."""

_registry: dict[str, object] = {}


def register_object(key: str, value: object) -> str:
    """Returns the name of `value`, by which this process can then retrieve it.

    Args:
        key: Where it was given, such as "memory.kind", for the error message.
        value: A class, a function or an instance.

    Raises:
        UserError: If it cannot be imported, and refers to a value that cannot be hashed.
    """
    import_path = find_import_path(value)
    # After `importlib.reload`, the import path is already the name of the previous object.
    if import_path and _registry.setdefault(import_path, value) is value:
        return import_path
    label = _format_label(value)
    try:
        name = f"{label}@{hash_object(value)}"
    except UnhashableObjectError as error:
        raise UserError(
            f"{key} is {label}, which refers to {error}, so it cannot be compared between runs."
            " Remove that reference, or define the part at the top level of a module."
        ) from None
    _registry[name] = value
    return name


def restore_objects(objects: dict[str, object]) -> None:
    """Registers objects under the names that another process gave them."""
    _registry.update(objects)


def get_object(name: str) -> object:
    """Returns the object that `register_object` gave this name.

    Raises:
        UserError: If this process has not registered it.
    """
    if name in _registry:
        return _registry[name]
    if name.startswith(f"{CONFIG_FILE_MODULE}:"):
        remedy = "Name its config file: --trust=FILE.py, or trust='FILE.py' from Python."
    else:
        remedy = (
            "Pass the object as trust=[...] to load, evaluate or analyse. To resume the run, rerun"
            " the code that started it."
        )
    raise UserError(f"{name} is a Python object that this process cannot import. {remedy}")


def is_registered(name: str) -> bool:
    """Returns whether this process was given an object with this name."""
    return name in _registry


def is_object_name(name: str) -> bool:
    """Returns whether `name` is that of an object with no import path."""
    return "@" in name


def _format_label(value: object) -> str:
    """Returns `module:name`, followed by `()` if `value` is the result of calling that name."""
    if isinstance(value, functools.partial):
        return _format_label(value.func)
    if import_path := find_import_path(value):
        return import_path
    qualified_name = getattr(value, "__qualname__", None)
    if not isinstance(qualified_name, str):
        return f"{_format_label(type(value))}()"
    module_name = str(getattr(value, "__module__", None))
    outer_name, is_local, _ = qualified_name.partition(".<locals>")
    factory_path = find_import_path(getattr(sys.modules.get(module_name), outer_name, None))
    if is_local and factory_path and is_library_module(module_name):  # Such as an optax schedule.
        return f"{factory_path}()"
    return f"{module_name}:{qualified_name.rpartition('<locals>.')[2]}"
