"""The agent's network: a DQN (Table 4.1), or an actor and a critic (Tables 5.1 and 5.2)."""

from typing import Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from repr_jax.config.network_kinds import LAYER_KEYS
from repr_jax.data.specs import Spec
from repr_jax.networks.convolution import Conv
from repr_jax.networks.dense import make_dense
from repr_jax.networks.dense_layers import LayerPath
from repr_jax.networks.plugins import ConfiguredNetwork, build_network_plugin
from repr_jax.utils.errors import UserError

_CENTRED_ROW_SCALE = 8
_SMALL_KERNEL_INIT = nn.initializers.truncated_normal(0.01)
_INITIALIZERS = {  # (kernel_init, bias_init) for each value of `network.init`.
    "thesis": (_SMALL_KERNEL_INIT, nn.initializers.constant(0.01)),
    "he": (nn.initializers.he_normal(), nn.initializers.zeros),
}


class AgentNetwork(ConfiguredNetwork):
    """A network with one output per action: a Q-value, or a policy logit.

    It sows the output of each hidden layer on the path to the actions, in order, as
    "activations" in the "intermediates" collection. An entry of `config.conv` and the residual
    blocks that follow it count as one hidden layer.

    Attributes:
        precision: The dtype of the hidden layers. Parameters and outputs are float32.
        centred: Whether inputs are centred on one task's mean; see `Model.with_input_centring`.
        actor_critic: Whether to append the state's value to the outputs. In the default network,
            the actor and the critic share only the convolutions.
    """

    precision: str = "float32"
    centred: bool = False
    actor_critic: bool = False

    @classmethod
    def from_config(
        cls,
        spec: Spec,
        config: FrozenConfigDict,
        precision: str = "float32",
        centred: bool = False,
        actor_critic: bool = False,
    ) -> Self:
        """Returns the network that `config.kind` names. See `build_network_plugin`."""
        output_count = spec.outputs + actor_critic
        plugin = build_network_plugin(config, spec.shape, spec.is_image, output_count, precision)
        if plugin:  # Two networks that differ only in unread keys must compare equal.
            config = FrozenConfigDict({k: v for k, v in config.items() if k not in LAYER_KEYS})
        return cls(spec, config, precision, centred, actor_critic, plugin=plugin)

    @property
    def output_size(self) -> int:
        """The number of actions, plus 1 for an actor-critic."""
        return self.spec.outputs + 1 if self.actor_critic else self.spec.outputs

    @nn.nowrap
    def get_value_head(self) -> tuple[LayerPath, slice]:
        """Returns the subtree of `params`, and its columns, that only estimate returns."""
        if self.actor_critic and not self.plugin:
            return ("critic",), slice(None)
        first_column = self.spec.outputs if self.actor_critic else 0
        return self.require_output_path("stm.init=trunk"), slice(first_column, None)

    @nn.compact
    def __call__(self, x: jax.Array, train: bool = False) -> jax.Array:
        """Maps [B, H, W, C] scaled states to [B, output_size]. Only a plug-in reads `train`."""
        if self.config.centre_rows:
            # An Atari background is constant along each row, and dominates small objects.
            # Subtracting row means removes it without statistics of any particular task.
            x = _CENTRED_ROW_SCALE * (x - x.mean(axis=2, keepdims=True))
        if self.plugin:
            return self.plugin(self, x, train)
        kernel_init, bias_init = _INITIALIZERS[self.config.init]
        for features, kernel_size, stride in self.config.conv:
            conv = Conv(
                features,
                kernel_size,
                stride,
                dtype=self.precision,
                kernel_init=kernel_init,
                bias_init=bias_init,
            )
            x = conv(x)
            for _ in range(self.config.residual_blocks):
                x = ResidualBlock(self.precision, kernel_init)(x)
            x = nn.relu(x)
            self.sow("intermediates", "activations", x)
        x = x.reshape(len(x), -1)
        outputs = _apply_head(self, x, self.spec.outputs)
        if not self.actor_critic:
            return outputs
        return jnp.hstack([outputs, _ValueHead(self.config, self.precision, name="critic")(x)])


class ResidualBlock(nn.Module):
    """The block of IMPALA's encoder (Espeholt et al., 2018), which keeps its input's shape.

    Its last kernel starts at zero, so the untrained block is the identity. The variance of the
    activations then does not grow with the depth, although there is no normalisation.
    """

    precision: str
    kernel_init: nn.initializers.Initializer

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Maps [B, H, W, C] pre-activations to [B, H, W, C] pre-activations."""
        branch = x
        for kernel_init in (self.kernel_init, nn.initializers.zeros):
            conv = Conv(x.shape[-1], 3, 1, "SAME", dtype=self.precision, kernel_init=kernel_init)
            branch = conv(nn.relu(branch))
        return x + branch


def check_convolutions(key: str, layers: tuple[tuple[int, int, int], ...], spec: Spec) -> None:
    """Raises `UserError` if a kernel of `layers`, the value of `key`, is larger than its input."""
    height, width, _ = spec.shape
    input_size = min(height, width)
    for _, kernel_size, stride in layers:
        if kernel_size > input_size:
            inputs = f"states of {height}x{width}" if spec.is_image else "vectors"
            raise UserError(
                f"{key} {layers} does not fit {inputs}."
                " Use a config made for these games: `repr-jax list` shows them."
            )
        input_size = (input_size - kernel_size) // stride + 1


class _ValueHead(nn.Module):
    config: FrozenConfigDict
    precision: str

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        return _apply_head(self, x, output_size=1)


def _apply_head(module: AgentNetwork | _ValueHead, x: jax.Array, output_size: int) -> jax.Array:
    """Applies the dense layers and the output layer, as submodules of `module`."""
    kernel_init, bias_init = _INITIALIZERS[module.config.init]
    dtype = module.precision
    for width in module.config.dense:
        x = make_dense(width, dtype=dtype, kernel_init=kernel_init, bias_init=bias_init)(x)
        if module.config.layer_norm:
            x = nn.LayerNorm(dtype=dtype)(x)
        x = nn.relu(x)
        module.sow("intermediates", "activations", x)
    # Outputs start small for every `init`, as bootstrapping from the maximum amplifies their noise.
    # They are float32, as bfloat16 would round off the differences between a state's Q-values.
    output_layer = make_dense(
        output_size,
        dtype=jnp.float32,
        kernel_init=_SMALL_KERNEL_INIT,
        bias_init=bias_init,
        name="output",
    )
    return output_layer(x)
