"""Construction of a memory or a generator from its built-in name, or from `my_package:MyClass`."""

import inspect
from typing import Any

import jax
from ml_collections import FrozenConfigDict

from repr_jax.config.parts import accepts_arguments, import_part
from repr_jax.config.schema import GENERATORS, MEMORIES
from repr_jax.data.specs import Spec
from repr_jax.memories.protocols import Context, Generator, Memory
from repr_jax.utils.errors import UserError
from repr_jax.utils.trees import count_bytes


def build_memory(config: FrozenConfigDict, spec: Spec) -> Memory:
    """Constructs `config.memory.kind`. Raises `UserError` if that is not a `Memory`."""
    return _build_plugin(Memory, config.memory.kind, MEMORIES, config, spec)


def build_generator(config: FrozenConfigDict, spec: Spec) -> Generator:
    """Constructs `config.generator.kind`. Raises `UserError` if that is not a `Generator`."""
    return _build_plugin(Generator, config.generator.kind, GENERATORS, config, spec)


def count_generator_bytes(config: FrozenConfigDict, spec: Spec, context: Context) -> int:
    """Returns the size of the weights that the config's generator carries between tasks."""
    state = jax.eval_shape(build_generator(config, spec).init, context, jax.random.key(0))
    return config.generator.slots * count_bytes(state.weights)


def _build_plugin(
    protocol: type, name: str, import_paths: dict[str, str], config: FrozenConfigDict, spec: Spec
) -> Any:
    kind = protocol.__name__.lower()
    plugin_class = import_part(kind, name, import_paths)
    methods = [method for method in vars(protocol) if not method.startswith("_")]
    is_factory = accepts_arguments(plugin_class, 2)  # A class, a function or a partial.
    plugin = plugin_class(config, spec) if is_factory else plugin_class
    if missing := [method for method in methods if not hasattr(plugin, method)]:
        raise UserError(f"{name!r} is not a {kind}: it lacks {', '.join(missing)}.")
    if not is_factory:
        raise UserError(f"{name!r} must be a class that takes (config, spec).")
    for method in methods:
        _, *parameters = inspect.signature(getattr(protocol, method)).parameters
        if not accepts_arguments(getattr(plugin, method), len(parameters)):
            raise UserError(f"The {method} method of {name!r} must take ({', '.join(parameters)}).")
    return plugin
