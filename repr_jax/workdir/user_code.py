"""User code that a config names, parts and Gymnasium environments: its hashes, and trust in it."""

import hashlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from ml_collections import ConfigDict

from repr_jax.config.object_hashes import UnhashableObjectError, hash_object
from repr_jax.config.objects import get_object, is_object_name, is_registered, register_object
from repr_jax.config.optimizer_keys import remove_optimizers
from repr_jax.config.part_keys import PART_KEYS, list_custom_parts, replace_parts
from repr_jax.config.parts import UNTRUSTED_PREFIX, get_package_name, make_untrusted_error
from repr_jax.config.schema import flatten_config
from repr_jax.config.sources import load_config_source
from repr_jax.config.task_entries import split_task_entries
from repr_jax.config.task_ids import GYM_PREFIX
from repr_jax.utils.errors import UserError
from repr_jax.utils.progress import log_message
from repr_jax.utils.types import FlatConfig

# A public name of optax's three namespaces. No such function has a side effect, whereas a longer
# path could import any of its modules, or reach those that it imports.
_OPTAX_NAME = re.compile(r"optax(:|[.:](contrib|schedules)[.:])[A-Za-z]\w*")


def list_user_imports(config: FlatConfig) -> list[str]:
    """Returns the names of the config's parts and environments that are the user's own code."""
    names = [name for name in list_custom_parts(config) if not _OPTAX_NAME.fullmatch(name)]
    for task_id, _, _ in split_task_entries(config.get("tasks", ())):
        if task_id.startswith(GYM_PREFIX) and ":" in task_id:
            names.append(task_id.removeprefix(GYM_PREFIX))
    return names


def hash_user_packages(names: Iterable[str]) -> dict[str, str]:
    """Hashes the Python files of each top-level package, without importing it.

    Args:
        names: From `list_user_imports`. An object is skipped, since its name has its hash, and so
            is an untrusted part, which cannot run.

    Returns:
        A 12-digit hexadecimal hash per package name.

    Raises:
        UserError: If a package is not on the import path.
    """
    names_by_package: dict[str, list[str]] = {}
    for name in sorted(set(names)):
        if not is_object_name(name) and not name.startswith(UNTRUSTED_PREFIX):
            names_by_package.setdefault(get_package_name(name), []).append(name)
    return {package: _hash_package(package, names) for package, names in names_by_package.items()}


def resolve_trust(trust: object) -> list[str]:
    """Converts a `trust` argument to names, and registers the objects in it.

    Args:
        trust: A module's name, a Python object, a config or the path of a config file, which is
            executed; or several of those.

    Returns:
        The names of the modules and parts.
    """
    if isinstance(trust, os.PathLike):
        trust = os.fspath(trust)
    if isinstance(trust, str) and not trust.endswith(".py"):
        return [trust]
    if isinstance(trust, str | ConfigDict):
        source = load_config_source(trust)
        configs = map(flatten_config, (source.flat_config, *source.user_conditions.values()))
        parts = [config[key] for config in configs for key in config.keys() & PART_KEYS]
        return resolve_trust([part for part in parts if not isinstance(part, str) or ":" in part])
    if callable(trust) or hasattr(trust, "init"):
        return [register_object("trust", trust)]
    if not isinstance(trust, Iterable) or isinstance(trust, bytes):
        raise UserError(f"trust must be modules, parts or config files, not {trust!r}.")
    return [name for element in trust for name in resolve_trust(element)]


def is_trusted(name: str, trusted_names: Iterable[str]) -> bool:
    """Returns whether a name from a stored config or a teacher file may be imported.

    Args:
        name: A built-in name, a `module:name` or the name of an object.
        trusted_names: Modules or parts. Each one with an import path covers its top-level package.
    """
    if ":" not in name or _OPTAX_NAME.fullmatch(name) or is_registered(name):
        return True
    packages = [
        get_package_name(other)
        for other in trusted_names
        if not is_object_name(other) and not _OPTAX_NAME.fullmatch(other)
    ]
    return not is_object_name(name) and get_package_name(name) in packages


def check_trusted(name: str, trusted_names: Iterable[str]) -> None:
    """Refuses an import that only a workdir names, since the workdir may be another user's.

    Raises:
        UserError: Unless `is_trusted(name, trusted_names)`.
    """
    if is_trusted(name, trusted_names):
        return
    if is_object_name(name):
        get_object(name)  # Its error says how to supply the object.
    raise make_untrusted_error(name)


def substitute_edited_objects(config: FlatConfig, trusted_names: list[str]) -> FlatConfig:
    """Replaces each missing object by the only trusted one that has its class or function name.

    Its hash differs after an edit, a move to a module or an upgrade of Python.
    """
    stored_names = list_custom_parts(config)
    replacements: dict[str, object] = {}
    for name in stored_names:
        candidates = {
            other
            for other in trusted_names
            if other not in stored_names and _get_short_name(other) == _get_short_name(name)
        }
        if is_object_name(name) and not is_registered(name) and len(candidates) == 1:
            replacements[name] = candidates.pop()
            log_message(f"The run was trained with {name}. Using {replacements[name]} instead.")
    return replace_parts(config, replacements)


def restrict_config(config: FlatConfig, trusted_names: list[str]) -> FlatConfig:
    """Returns a stored config as inference may use it.

    It has no optimizer of the user's own, which inference does not need. `import_part` refuses
    each untrusted part, so only the parts that are used need trust.
    """
    config = remove_optimizers(config)
    untrusted_names: dict[str, object] = {
        name: UNTRUSTED_PREFIX + name
        for name in list_custom_parts(config)
        if not is_object_name(name) and not is_trusted(name, trusted_names)
    }
    return replace_parts(config, untrusted_names)


def _get_short_name(name: str) -> str:
    return name.partition(":")[2].partition("@")[0]


def _hash_package(package: str, names: list[str]) -> str:
    # A script, or a module that was built in memory, has no spec. A notebook has no file either.
    module = sys.modules.get(package)
    if module and (package == "__main__" or module.__spec__ is None):
        return _hash_loaded_module(module, names)
    spec = importlib.util.find_spec(package) if package else None
    if spec is None:
        raise UserError(f"Cannot find {package!r}. Install it, or add its directory to PYTHONPATH.")
    directories = spec.submodule_search_locations or ()
    paths = sorted(path for directory in directories for path in Path(directory).rglob("*.py"))
    return _hash_files(paths or [Path(spec.origin or "")])  # The latter is a single-file module.


def _hash_loaded_module(module: ModuleType, names: list[str]) -> str:
    namespace = vars(module)
    path = Path(namespace.get("__file__", ""))
    if path.is_file():
        return _hash_files([path])
    try:
        return hash_object([namespace.get(_get_short_name(n).partition(".")[0]) for n in names])
    except UnhashableObjectError:
        return _hash_files([])


def _hash_files(paths: Iterable[Path]) -> str:
    source = b"\0".join(path.read_bytes() for path in paths if path.is_file())
    return hashlib.sha256(source).hexdigest()[:12]
