"""Progress & Compress (Schwarz et al., 2018). The STM is its active column."""

import contextlib
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
from flax import struct
from flax.core import FrozenDict

from repr_jax.memories.ewc import EwcState, OnlineEwcMemory
from repr_jax.memories.protocols import Context
from repr_jax.networks.convolution import Conv
from repr_jax.networks.dense import make_dense
from repr_jax.networks.model import Model
from repr_jax.utils.errors import UserError
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import Params, PRNGKey, PyTree

_MAX_ADAPTOR_WIDTH = 64


class Adaptor(nn.Module):
    """Computes `alpha * U(relu(V h + c))` from the input h of a layer of the knowledge base.

    Attributes:
        layer: U, an unbound copy of the active column's layer whose output receives the result.
    """

    layer: nn.Module

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        # V acts on the last axis, so it is a 1x1 convolution of a feature map.
        projection = make_dense(min(inputs.shape[-1], _MAX_ADAPTOR_WIDTH), name="projection")
        outputs = self.layer(nn.relu(projection(inputs)))
        gain = self.param("gain", nn.initializers.uniform(0.1), outputs.shape[-1:])
        return gain.astype(outputs.dtype) * outputs


class ActiveColumn(Model):
    """An STM whose layers also receive the features of a frozen knowledge base.

    Attributes:
        knowledge_base: The LTM. It is outside `params`, so no optimizer can change it.
        adaptors: By layer path. Their parameters are `params["adaptors"]`.
    """

    knowledge_base: Model
    adaptors: FrozenDict[str, Adaptor] = struct.field(pytree_node=False)

    def __call__(self, items: jax.Array) -> jax.Array:
        with self._connect_layers(self.params, items):
            return _copy_as(Model, self)(items)

    def apply_in_training(self, params: Params, items: jax.Array, key: PRNGKey) -> PyTree:
        with self._connect_layers(params, items):
            return _copy_as(Model, self).apply_in_training(params, items, key)

    def apply_with_activations(self, items: jax.Array) -> PyTree:
        with self._connect_layers(self.params, items):
            return _copy_as(Model, self).apply_with_activations(items)

    def _connect_layers(
        self, params: Params, items: jax.Array
    ) -> contextlib.AbstractContextManager:
        """Returns a context in which each adaptor's output is added to its layer's."""
        calls = _record_layer_calls(self.knowledge_base, items)
        laterals = {
            path: adaptor.apply({"params": params["adaptors"][path]}, calls[path].inputs)
            for path, adaptor in self.adaptors.items()
        }
        return _intercept_layers(lambda path, call: call.outputs + laterals.get(path, 0))


class ProgressCompressMemory(OnlineEwcMemory):
    """`memory.kind=progress_compress`: online EWC, and an STM with lateral connections."""

    def init(self, context: Context, key: PRNGKey) -> EwcState:
        if self.spec.labelled:
            raise UserError("memory.kind=progress_compress is for games: it needs an STM.")
        return super().init(context, key)

    def make_stm(self, state: EwcState, context: Context, stm: Model, key: PRNGKey) -> Model:
        return _make_active_column(stm, context.ltm, self.spec.zeros(1), key)


@jax.jit
def _make_active_column(stm: Model, ltm: Model, items: jax.Array, key: PRNGKey) -> ActiveColumn:
    """Connects the layers that have the same path and output grid in both networks."""
    stm_calls, adaptors, params = _record_layer_calls(stm, items), {}, {}
    # The first layer's input is the observation, which the STM already has.
    for path, call in list(_record_layer_calls(ltm, items).items())[1:]:
        if path in stm_calls and stm_calls[path].inputs.shape[:-1] == call.inputs.shape[:-1]:
            adaptors[path] = Adaptor(stm_calls[path].layer.clone(name=None))
            params[path] = adaptors[path].init(derive_key(key, path), call.inputs)["params"]
    if not adaptors:
        raise UserError(
            "memory.kind=progress_compress needs a dense or convolutional layer, after the LTM's"
            " first, that has the same name in stm.network and ltm.network."
        )
    column = stm.replace(params=stm.params | {"adaptors": params})
    return _copy_as(ActiveColumn, column, knowledge_base=ltm, adaptors=FrozenDict(adaptors))


def _copy_as[M: Model](model_class: type[M], model: Model, **extra_fields: Any) -> M:
    fields = {field.name: getattr(model, field.name) for field in dataclasses.fields(Model)}
    return model_class(**fields, **extra_fields)


class _LayerCall(NamedTuple):
    layer: nn.Module
    inputs: jax.Array
    outputs: jax.Array


def _record_layer_calls(model: Model, items: jax.Array) -> dict[str, _LayerCall]:
    calls: dict[str, _LayerCall] = {}

    def record_call(path: str, call: _LayerCall) -> jax.Array:
        calls[path] = call
        return call.outputs

    with _intercept_layers(record_call):
        model(items)
    return calls


def _intercept_layers(
    get_outputs: Callable[[str, _LayerCall], jax.Array],
) -> contextlib.AbstractContextManager:
    """Replaces each dense or convolutional layer's output with `get_outputs(path, call)`."""

    def intercept_method(method: Callable, args: tuple, kwargs: dict, context: Any) -> Any:
        layer, outputs = context.module, method(*args, **kwargs)
        if context.method_name == "__call__" and isinstance(layer, nn.Dense | nn.Conv | Conv):
            return get_outputs("/".join(layer.path), _LayerCall(layer, args[0], outputs))
        return outputs

    return nn.intercept_methods(intercept_method)
