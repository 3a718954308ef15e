"""A network bound to its parameters and its input scaling."""

import functools
from typing import Self, cast

import jax
import jax.numpy as jnp
from flax import struct

from repr_jax.networks.agent import AgentNetwork
from repr_jax.networks.dense_layers import get_layer, replace_layer
from repr_jax.networks.plugins import ConfiguredNetwork
from repr_jax.networks.variables import make_rngs, merge_variables, split_variables
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import Params, PRNGKey, PyTree

_CENTRED_STD = 0.5
_VECTOR_OFFSET = 127.5  # The item value that encodes a zero in a vector observation.
_VECTOR_SCALE = 4 / _VECTOR_OFFSET


class Model[Network: ConfiguredNetwork](struct.PyTreeNode):
    """A callable pytree that maps items, with values in [0, 255], to a network's outputs.

    Attributes:
        network: The Flax module. It is static under `jit`.
        params: Its "params" collection, with each other collection, such as "batch_stats", as a
            top-level entry. Those entries get no gradient.
        input_offset: A scalar or [H, W, C], subtracted from each item.
        input_scale: A scalar that multiplies the difference.
    """

    network: Network = struct.field(pytree_node=False)
    params: Params
    input_offset: jax.Array
    input_scale: jax.Array

    @staticmethod
    @functools.partial(jax.jit, static_argnames="network")
    def create(network: AgentNetwork, key: PRNGKey) -> "Model[AgentNetwork]":
        """Initializes the parameters of `network`, and the input scaling for its `spec`."""
        shape = network.spec.shape
        params = merge_variables(network.init(key, jnp.zeros((1, *shape))))
        offset = jnp.zeros(shape if network.centred else ())
        if not network.spec.is_image:
            return Model(network, params, offset + _VECTOR_OFFSET, jnp.float32(_VECTOR_SCALE))
        return Model(network, params, offset, jnp.float32(1 / 255))

    @property
    def variables(self) -> dict[str, PyTree]:
        """`params` as Flax collections, for a module's `apply`."""
        return split_variables(self.params, self.network.collection_names)

    def __call__(self, items: jax.Array) -> jax.Array:
        """Maps [B, H, W, C] items to [B, outputs], in inference mode."""
        return cast(jax.Array, self.network.apply(self.variables, *self._prepare_inputs(items)))

    def apply(self, params: Params, items: jax.Array) -> jax.Array:
        """Calls the model with `params` instead of `self.params`: a train step's `apply_fn`."""
        return self.replace(params=params)(items)

    def apply_in_training(
        self, params: Params, items: jax.Array, key: PRNGKey
    ) -> tuple[jax.Array, dict[str, PyTree]]:
        """Calls the model in training mode: a train step's `train_fn`.

        Args:
            params: Replaces `self.params`.
            items: [B, H, W, C].
            key: The key of dropout.

        Returns:
            [B, outputs], and the new value of each collection in `params`, by name.
        """
        return self._apply_network_in_training(params, self._prepare_inputs(items), key)

    def apply_with_activations(self, items: jax.Array) -> tuple[jax.Array, list[jax.Array]]:
        """Applies the network, and collects the activations that it sows.

        Args:
            items: [B, H, W, C].

        Returns:
            The network's [B, outputs] outputs, and each hidden layer's [B, ...] activations.
        """
        outputs, variables = self.network.apply(
            self.variables, *self._prepare_inputs(items), mutable="intermediates"
        )
        return outputs, list(variables.get("intermediates", {}).get("activations", ()))

    def activations(self, items: jax.Array, layer: int) -> jax.Array:
        """Returns the float32 [B, ...] activations of hidden layer `layer`, counted from 1."""
        _, activations = self.apply_with_activations(items)
        if layer > len(activations):
            raise UserError(
                f"Cannot read hidden layer {layer} of the network {self.network.config.kind!r},"
                f" which sows {len(activations)}. Request an earlier layer, as with"
                ' generator.grim.layer, or call self.sow("intermediates", "activations", x) after'
                " each hidden layer in its top-level module."
            )
        return activations[layer - 1].astype(jnp.float32)

    def with_input_centring(self, items: jax.Array) -> Self:
        """Fits the input scaling to `items`, which removes a static background.

        Args:
            items: [N, H, W, C] states of one task.

        Returns:
            A model that scales `items` to a per-pixel mean of 0 and a standard deviation of 0.5.
        """
        mean = items.mean(axis=0, dtype=jnp.float32)
        std = jnp.maximum(jnp.std(items - mean), 1.0)
        return self.replace(input_offset=mean, input_scale=_CENTRED_STD / std)

    def reinitialize_value_head(self: "Model[AgentNetwork]", key: PRNGKey) -> "Model[AgentNetwork]":
        """Returns a model whose layers that estimate returns are reinitialized (section 5.2.1)."""
        path, columns = self.network.get_value_head()
        head = jax.tree.map(
            lambda trained, initial: (
                jnp.asarray(trained).at[..., columns].set(initial[..., columns])
            ),
            get_layer(self.params, path),
            get_layer(Model.create(self.network, key).params, path),
        )
        return self.replace(params=replace_layer(self.params, path, head))

    def _apply_network_in_training(
        self, params: Params, inputs: tuple[jax.Array, ...], key: PRNGKey, *other_collections: str
    ) -> tuple[jax.Array, dict[str, PyTree]]:
        outputs, collections = self.network.apply(
            self.replace(params=params).variables,
            *inputs,
            train=True,
            rngs=make_rngs(key),
            mutable=[*self.network.collection_names, *other_collections],
        )
        return outputs, dict(collections)

    def _prepare_inputs(self, items: jax.Array) -> tuple[jax.Array, ...]:
        """Returns the positional arguments of `network` for `items`."""
        return (self._scale_items(items),)

    def _scale_items(self, items: jax.Array) -> jax.Array:
        return (items - self.input_offset) * self.input_scale
