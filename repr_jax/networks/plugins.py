"""The Flax module that `network.kind` names: its construction, and its checks by tracing."""

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from repr_jax.config.network_kinds import DEFAULT_NETWORK, NETWORKS
from repr_jax.config.parts import import_part
from repr_jax.data.specs import Spec
from repr_jax.networks.dense_layers import LayerPath, find_dense_layers
from repr_jax.networks.variables import make_rngs, merge_variables, split_variables
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import Params, PRNGKey, PyTree

# The parameters of `__call__` that select the mode, and the value of each in training mode.
_MODE_PARAMETERS = {"train": True, "training": True, "is_training": True, "deterministic": False}
_TRACE_BATCH_SIZE = 3


@dataclasses.dataclass(frozen=True)
class NetworkPlugin:
    """A checked module. It is compared by `factory`, since a module need not be hashable.

    Attributes:
        kind: The value of `network.kind`.
        factory: The class or function that `kind` names. A notebook can redefine it.
        module: The result of `factory`, unbound.
        flattens_inputs: Whether items are vectors, which `module` receives as [B, size].
        collection_names: The module's variable collections other than "params".
        output_path: The dense layer whose outputs the module returns unchanged, if there is one.
    """

    kind: str
    factory: Callable[..., nn.Module]
    module: nn.Module = dataclasses.field(compare=False)
    flattens_inputs: bool
    collection_names: tuple[str, ...] = ()
    output_path: LayerPath | None = None

    def __call__(self, parent: nn.Module, x: jax.Array, train: bool) -> jax.Array:
        """Maps [B, H, W, C] to float32 [B, outputs], with the variables in `parent`'s scope."""
        module = self.module.copy(parent=parent, name="plugin")
        nn.share_scope(parent, module)
        parameters = inspect.signature(module.__call__).parameters
        mode = {name: value == train for name, value in _MODE_PARAMETERS.items()}
        with jax.default_matmul_precision("highest"):
            outputs = module(
                x.reshape(len(x), -1) if self.flattens_inputs else x,
                **{name: value for name, value in mode.items() if name in parameters},
            )
        if not isinstance(outputs, jax.Array) or not jnp.issubdtype(outputs.dtype, jnp.floating):
            raise UserError(
                f"The network {self.kind!r} must return one floating-point array, not"
                f" {_describe_tree(outputs)}."
            )
        return outputs.astype(jnp.float32)


class ConfiguredNetwork(nn.Module):
    """The base of the networks that a `Model` binds.

    Attributes:
        spec: The shape of an item, and the number of actions or classes.
        config: The `stm.network` or `ltm.network` section.
        plugin: Replaces the default layers, unless it is None.
    """

    spec: Spec
    config: FrozenConfigDict
    _: dataclasses.KW_ONLY
    plugin: NetworkPlugin | None = None

    @property
    def collection_names(self) -> tuple[str, ...]:
        """The variable collections other than "params", such as "batch_stats"."""
        return self.plugin.collection_names if self.plugin else ()

    @property
    def output_path(self) -> LayerPath | None:
        """The dense layer that computes the outputs, or None if they are computed otherwise."""
        return self.plugin.output_path if self.plugin else ("output",)

    @nn.nowrap
    def require_output_path(self, setting: str) -> LayerPath:
        """Returns `output_path`. If it is None, raises a `UserError` that names `setting`."""
        if self.output_path is not None:
            return self.output_path
        raise UserError(
            f"{setting} modifies the output layer, so the network {self.config.kind!r} must return"
            " the unchanged outputs of an nn.Dense that has a bias and is called once."
        )


def build_network_plugin(
    config: FrozenConfigDict,
    item_shape: tuple[int, ...],
    is_image: bool,
    output_count: int,
    precision: str,
) -> NetworkPlugin | None:
    """Imports, constructs and checks the module of a `network` section.

    Args:
        config: The `stm.network` or `ltm.network` section.
        item_shape: (H, W, C) of one preprocessed item.
        is_image: False if items are vectors.
        output_count: The number of outputs that the module must have.
        precision: The value of the `precision` key.

    Returns:
        The plug-in, or None for the default kind.

    Raises:
        UserError: If the module cannot be imported or traced, or has the wrong signature or shape.
    """
    if config.kind == DEFAULT_NETWORK:
        return None
    factory = import_part("network", config.kind, NETWORKS)
    if isinstance(factory, nn.Module):
        factory = _InstanceFactory(id(factory), factory)
    if not callable(factory):
        raise UserError(
            f"The network {config.kind!r} must be a Flax module, or a class or a function that"
            f" takes the output count, not an instance of {type(factory).__name__}."
        )
    options = config.get("options", FrozenConfigDict())
    return _build_plugin(
        config.kind, factory, options, item_shape, is_image, output_count, precision
    )


@functools.cache
def _build_plugin(
    kind: str,
    factory: Callable[..., nn.Module],
    options: FrozenConfigDict,
    item_shape: tuple[int, ...],
    is_image: bool,
    output_count: int,
    precision: str,
) -> NetworkPlugin:
    def construct_plugin(precision: str) -> NetworkPlugin:
        module = _construct_module(kind, factory, output_count, options.to_dict(), precision)
        return NetworkPlugin(kind, factory, module, flattens_inputs=not is_image)

    plugin = construct_plugin(precision)
    inputs = jax.ShapeDtypeStruct((_TRACE_BATCH_SIZE, *item_shape), jnp.float32)
    params, collection_names = _trace_plugin(plugin, inputs, output_count)
    # In float32, a cast of the last layer's outputs to float32 is the identity.
    network = _PluginNetwork(plugin=construct_plugin("float32"))
    layers = find_dense_layers(
        lambda params, x: network.apply(split_variables(params, collection_names), x),
        params,
        inputs,
    )
    return dataclasses.replace(
        plugin, collection_names=collection_names, output_path=layers.output_path
    )


@dataclasses.dataclass(frozen=True)
class _InstanceFactory:
    """Returns a module that already has its output count. It is compared by the module's id."""

    module_id: int
    module: nn.Module = dataclasses.field(compare=False)

    def __call__(self, output_count: int) -> nn.Module:
        return self.module


class _PluginNetwork(nn.Module):
    plugin: NetworkPlugin

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        return self.plugin(self, x, train)


def _construct_module(
    kind: str,
    factory: Callable[..., nn.Module],
    output_count: int,
    options: dict[str, Any],
    precision: str,
) -> nn.Module:
    with _convert_errors(kind, f"be constructed from the output count and the options {options}"):
        if "dtype" in inspect.signature(factory).parameters:
            options = {"dtype": jnp.dtype(precision), **options}
        elif precision != "float32":
            raise UserError(
                f"precision={precision} needs the network {kind!r} to take a dtype argument. Add"
                " one, or set precision=float32."
            )
        module = factory(output_count, **options)
    if not isinstance(module, nn.Module):
        raise UserError(
            f"The network {kind!r} must construct a flax.linen.Module, not {type(module).__name__}."
        )
    return module


def _trace_plugin(
    plugin: NetworkPlugin, inputs: jax.ShapeDtypeStruct, output_count: int
) -> tuple[Params, tuple[str, ...]]:
    """Checks `init` and both modes. Returns abstract `Model.params`, and the collections' names."""
    network, kind, key = _PluginNetwork(plugin=plugin), plugin.kind, jax.random.key(0)
    shape = (inputs.shape[0], inputs.shape[-1]) if plugin.flattens_inputs else inputs.shape
    call = f"be called as module(x) or module(x, train=...), with x of shape {shape}"
    with _convert_errors(kind, call):
        variables = nn.meta.unbox(jax.eval_shape(network.init, key, inputs))
    _check_variables(kind, variables)
    collections = {name: value for name, value in variables.items() if name != "params"}

    def apply_in_training(variables: PyTree, x: jax.Array, key: PRNGKey) -> PyTree:
        return network.apply(variables, x, True, rngs=make_rngs(key), mutable=list(collections))

    with _convert_errors(kind, "run in inference mode, which has no PRNG key and updates no state"):
        outputs = jax.eval_shape(network.apply, variables, inputs)
    with _convert_errors(kind, "run in training mode"):
        train_outputs, new_collections = jax.eval_shape(apply_in_training, variables, inputs, key)
    expected_shape = (inputs.shape[0], output_count)
    for actual in (outputs, train_outputs):
        if actual.shape != expected_shape:
            raise UserError(
                f"The network {kind!r} must return shape {expected_shape} for inputs of shape"
                f" {shape}, not {actual.shape}. Its first argument is the output count."
            )
    for name, collection in collections.items():
        expected, actual = _describe_tree(collection), _describe_tree(new_collections[name])
        if actual != expected:
            raise UserError(
                f"The collection {name!r} of the network {kind!r} must keep its shapes and dtypes"
                f" in training mode: expected {expected}, got {actual}."
            )
    return merge_variables(variables), tuple(collections)


def _check_variables(kind: str, variables: PyTree) -> None:
    if not variables.get("params"):
        raise UserError(f"The network {kind!r} has no parameters.")
    if names := variables["params"].keys() & {"hooks", *variables}:
        raise UserError(
            f"The network {kind!r} has a layer with the reserved name {min(names)!r}. Rename it."
        )
    for path, leaf in jax.tree.leaves_with_path(variables):
        if leaf.dtype != jnp.float32:
            name = jax.tree_util.keystr(path, simple=True, separator=".")
            raise UserError(
                f"The variables of the network {kind!r} must be float32, and {name} is"
                f" {leaf.dtype}."
            )


@contextlib.contextmanager
def _convert_errors(kind: str, action: str) -> Iterator[None]:
    """Raises any exception of the user's code as a `UserError` that names the network."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise UserError(f"The network {kind!r} cannot {action}. {cause}") from error


def _describe_tree(tree: PyTree) -> str:
    """Formats a pytree with each array as its dtype and shape, such as `float32[2, 10]`."""

    def describe_leaf(leaf: Any) -> str:
        return f"{leaf.dtype}{list(leaf.shape)}" if hasattr(leaf, "dtype") else repr(leaf)

    return str(jax.tree.map(describe_leaf, tree)).replace("'", "")
