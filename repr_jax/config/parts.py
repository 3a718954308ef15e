"""A part that a config names: a built-in one, a user's `module:name`, or a Python object."""

import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from typing import Any

from repr_jax.config.objects import get_object, is_object_name
from repr_jax.utils.errors import UserError

UNTRUSTED_PREFIX = "<untrusted>"
"""Marks a name in a stored config that the user has not trusted, so that importing it fails."""

_imported_parts: dict[str, object] = {}


def import_part(description: str, name: str, import_paths: Mapping[str, str]) -> Any:
    """Returns the object that `name` refers to.

    Args:
        description: What the part is, such as "memory", for the error message.
        name: A key of `import_paths`, `module:name`, or a name from `register_object`.
        import_paths: The `module:name` of each built-in part.

    Raises:
        UserError: If it cannot be imported, or is not trusted.
    """
    if name.startswith(UNTRUSTED_PREFIX):
        raise make_untrusted_error(name)
    if is_object_name(name):
        return get_object(name)
    try:
        if name in import_paths:
            return pkgutil.resolve_name(import_paths[name])
        part = _resolve_within_package(name)
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        message = f"Cannot import the {description} {name!r}: {error}."
        if isinstance(error, ImportError):
            message += " Install it, or put its directory on PYTHONPATH."
        raise UserError(message) from error
    _clear_outdated_traces(name, part)
    return part


def accepts_arguments(function: Callable[..., object], argument_count: int) -> bool:
    """Returns whether `function` can be called with this many positional arguments."""
    try:
        inspect.signature(function).bind(*[None] * argument_count)
    except TypeError:
        return False
    return True


def get_package_name(import_path: str) -> str:
    """Returns the top-level package of a module or of a `module:name` import path."""
    return import_path.removeprefix(UNTRUSTED_PREFIX).partition(":")[0].partition(".")[0]


def make_untrusted_error(name: str) -> UserError:
    """Returns the error for an import that only a workdir names."""
    package = get_package_name(name)
    return UserError(
        f"This requires importing {name.removeprefix(UNTRUSTED_PREFIX)}, which only the workdir's"
        f" config names. If you trust that code, pass --trust={package}, or trust={package!r} from"
        " Python."
    )


def _resolve_within_package(name: str) -> Any:
    """Refuses `package:os.system`, which a stored config could name once `package` is trusted."""
    module_name, _, attribute_path = name.partition(":")
    part = pkgutil.resolve_name(f"{module_name}:")
    for attribute in attribute_path.split("."):
        if attribute.startswith("__"):
            raise ValueError(f"{attribute} is a special attribute")
        part = getattr(part, attribute)
        if inspect.ismodule(part) and get_package_name(part.__name__) != get_package_name(name):
            raise ValueError(f"{attribute} is the module {part.__name__}, of another package")
    return part


def _clear_outdated_traces(name: str, part: object) -> None:
    """JAX caches a step by its config, in which a reloaded or redefined part has the same name."""
    is_redefined = _imported_parts.get(name, part) is not part and not inspect.ismethod(part)
    if is_redefined and (jax := sys.modules.get("jax")):  # This package does not import JAX.
        jax.clear_caches()
    _imported_parts[name] = part
