"""The dense layers of any Flax network, found by tracing it."""

import collections
import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import flax.linen as nn
import jax
from flax import traverse_util
from flax.core.tracers import current_trace
from flax.linen.module import InterceptorContext
from jax.extend import core

from repr_jax.utils.types import ApplyFn, Params

type LayerPath = tuple[str, ...]
"""The keys that lead from a network's `params` to one layer's."""


class DenseCall(NamedTuple):
    """One call of an `nn.Dense`."""

    params: Params
    inputs: jax.Array
    outputs: jax.Array


class DenseLayers(NamedTuple):
    """The result of `find_dense_layers`.

    Attributes:
        paths: The path of each layer.
        output_path: The path of the layer whose outputs the network returns unchanged, if any.
    """

    paths: tuple[LayerPath, ...]
    output_path: LayerPath | None


@contextlib.contextmanager
def record_dense_calls() -> Iterator[dict[LayerPath, DenseCall]]:
    """Records the last call of each `nn.Dense` in a `with` block, by path.

    It omits calls under a nested JAX transformation, whose arrays are invalid outside it.
    """
    calls, trace = {}, current_trace()

    def record_call(
        method: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        context: InterceptorContext,
    ) -> Any:
        outputs, module = method(*args, **kwargs), context.module
        is_dense = type(module) is nn.Dense and context.method_name == "__call__"
        if is_dense and current_trace() == trace:
            (inputs,) = (*args, *kwargs.values())
            calls[module.path] = DenseCall(module.variables["params"], inputs, outputs)
        return outputs

    with nn.intercept_methods(record_call):
        yield calls


def find_dense_layers(apply_fn: ApplyFn, params: Params, inputs: Any) -> DenseLayers:
    """Finds the layers whose parameters are used only in one `row @ kernel + bias` per item.

    That excludes an `nn.Dense` that has no bias, is applied to several rows per item, is called
    twice, or whose parameters are tied or transformed, as by `nn.WeightNorm`.

    Args:
        apply_fn: `(params, inputs [B, ...]) -> outputs`, which applies a Flax module.
        params: Arrays or `jax.ShapeDtypeStruct`s.
        inputs: Likewise.
    """
    paths, output_paths = [], []

    def trace_network(params: Params, inputs: jax.Array) -> jax.Array:
        with record_dense_calls() as calls:
            outputs = apply_fn(params, inputs)
        leaves = traverse_util.flatten_dict(params)
        for path, call in calls.items():
            is_affine = call.params.keys() == {"kernel", "bias"} and all(
                leaf is leaves.get((*path, name)) for name, leaf in call.params.items()
            )
            if is_affine and call.inputs.shape[:-1] == (len(inputs),):
                paths.append(path)
                if call.outputs is outputs:
                    output_paths.append(path)
        return outputs

    jaxpr = jax.make_jaxpr(trace_network)(params, inputs).jaxpr
    use_counts = collections.Counter(
        atom for equation in jaxpr.eqns for atom in equation.invars if isinstance(atom, core.Var)
    )
    counts = jax.tree.unflatten(
        jax.tree.structure(params), [use_counts[variable] for variable in jaxpr.invars[:-1]]
    )
    paths = [path for path in paths if get_layer(counts, path) == {"kernel": 1, "bias": 1}]
    return DenseLayers(tuple(paths), next((path for path in paths if path in output_paths), None))


def get_layer(params: Params, path: LayerPath) -> Params:
    """Returns the subtree of `params` at `path`."""
    return get_layer(params[path[0]], path[1:]) if path else params


def replace_layer(params: Params, path: LayerPath, entries: Params) -> Params:
    """Returns a copy of `params` whose subtree at `path` is updated with `entries`."""
    if not path:
        return {**params, **entries}
    return {**params, path[0]: replace_layer(params[path[0]], path[1:], entries)}
