"""A model that skips the zero channels with which a game's observations are padded to its spec."""

from typing import cast

import jax
import jax.numpy as jnp
from flax import struct

from repr_jax.networks.agent import AgentNetwork
from repr_jax.networks.model import Model

_FIRST_LAYER = "Conv_0"


class _PaddedInputModel(Model[AgentNetwork]):
    """Convolves only the first `channel_count` channels of its items."""

    channel_count: int = struct.field(pytree_node=False)

    def __call__(self, items: jax.Array) -> jax.Array:
        count, layer = self.channel_count, self.params[_FIRST_LAYER]
        # Every padded input has the same scaled value, so their contribution is a bias.
        padding_value = self._scale_items(jnp.zeros(()))
        layer = {
            "kernel": layer["kernel"][:, :, :count],
            "bias": layer["bias"] + padding_value * layer["kernel"][:, :, count:].sum((0, 1, 2)),
        }
        # Without the barrier, XLA's CPU backend repeats the slice for each tap of the kernel.
        inputs = jax.lax.optimization_barrier(self._scale_items(items[..., :count]))
        outputs = self.network.apply({"params": {**self.params, _FIRST_LAYER: layer}}, inputs)
        return cast(jax.Array, outputs)


def skip_padded_channels(model: Model[AgentNetwork], channel_count: int | None) -> Model:
    """Returns a model with the same parameters, which is faster on zero-padded items.

    Args:
        model: An agent.
        channel_count: The number of leading channels that may be nonzero. None means all.

    Returns:
        A model whose outputs and gradients on such items are those of `model`, to rounding. It is
        `model` itself if there is no padding, no convolution, or any centring of the inputs, or if
        it is of a subclass, which may have its own forward pass.
    """
    if type(model) is not Model:
        return model
    network = model.network
    is_centred = network.centred or network.config.centre_rows
    if channel_count in (None, network.spec.shape[-1]) or not network.config.conv or is_centred:
        return model
    return _PaddedInputModel(
        network, model.params, model.input_offset, model.input_scale, channel_count
    )
