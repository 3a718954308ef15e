"""The classifier network of Table 3.1."""

from collections.abc import Sequence
from typing import Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from ml_collections import FrozenConfigDict

from repr_jax.data.augmentation import get_crop_size
from repr_jax.data.specs import Spec
from repr_jax.networks.convolution import Conv, max_pool
from repr_jax.networks.dense import make_dense
from repr_jax.networks.heads import Heads
from repr_jax.networks.plugins import ConfiguredNetwork, build_network_plugin
from repr_jax.utils.types import PRNGKey

RBM_LAYER_NAME = "rbm"


class TaskGains(nn.Module):
    """A task-specific gain and bias for each unit (section 2.2.1)."""

    task_count: int

    @nn.compact
    def __call__(self, x: jax.Array, task: jax.Array) -> jax.Array:
        """Scales and shifts [..., units] inputs with the parameters of task index `task`."""
        gains = self.param("gains", nn.initializers.ones, (self.task_count, x.shape[-1]))
        biases = self.param("biases", nn.initializers.zeros, (self.task_count, x.shape[-1]))
        return x * gains[task].astype(x.dtype) + biases[task].astype(x.dtype)


class ClassifierNetwork(ConfiguredNetwork):
    """Convolutional blocks (for images only), dense layers and one or more softmax heads.

    It sows the output of each convolution and hidden dense layer, in order, as "activations" in
    the "intermediates" collection.

    Attributes:
        data_config: The `data` section, which `Classifier` reads to preprocess images.
        heads: The assignment of outputs to tasks.
        precision: The dtype of the hidden layers. Parameters and outputs are float32.
        rbm_units: If positive, the first layer is the hidden layer of an RBM with this many units.
            It gets no gradient; `Classifier.with_rbm_layer` sets its parameters.
    """

    data_config: FrozenConfigDict
    heads: Heads
    precision: str = "float32"
    rbm_units: int = 0

    @classmethod
    def from_config(
        cls, spec: Spec, config: FrozenConfigDict, heads: Heads, rbm_units: int = 0
    ) -> Self:
        """Returns the network that `config.ltm.network.kind` names. See `build_network_plugin`."""
        shape, network_config = spec.shape, config.ltm.network
        if spec.is_image:
            shape = (get_crop_size(config.data), get_crop_size(config.data), shape[-1])
        plugin = build_network_plugin(
            network_config, shape, spec.is_image, heads.capacity[0], config.precision
        )
        network = cls(
            spec, network_config, config.data, heads, config.precision, rbm_units, plugin=plugin
        )
        if config.ltm.margin:
            network.require_output_path("ltm.margin above 0")
        return network

    @nn.compact
    def __call__(self, x: jax.Array, task: jax.Array, train: bool = False) -> jax.Array:
        """Classifies a batch.

        Args:
            x: [B, H, W, C] cropped and scaled items.
            task: A scalar task index, used only if `config.task_gains` is set.
            train: Whether to run a plug-in in training mode.

        Returns:
            [B, outputs] logits.
        """
        if self.plugin:
            return self.plugin(self, x, train)[:, : self.heads.outputs]
        output_capacity, task_capacity = self.heads.capacity

        def apply_task_gains(x: jax.Array) -> jax.Array:
            return TaskGains(task_capacity)(x, task) if self.config.task_gains else x

        blocks = self.config.blocks if self.spec.is_image else ()
        # With Flax's default scale, activations would vanish through this many layers.
        kernel_init = nn.initializers.he_normal() if blocks else nn.initializers.lecun_normal()
        for block in blocks:
            for features in block:
                x = Conv(features, 3, 1, "SAME", dtype=self.precision, kernel_init=kernel_init)(x)
                x = nn.relu(apply_task_gains(x))
                self.sow("intermediates", "activations", x)
            x = max_pool(x)
        x = x.reshape(len(x), -1)
        if self.rbm_units:
            x = nn.sigmoid(make_dense(self.rbm_units, name=RBM_LAYER_NAME)(x))
            # A mean-field RBM's activations stay near 0.5, and vary too little for the next layer.
            x = nn.standardize(jax.lax.stop_gradient(x), axis=1)
        for width in self.config.dense:
            x = make_dense(width, dtype=self.precision, kernel_init=kernel_init)(x)
            x = nn.relu(apply_task_gains(x))
            self.sow("intermediates", "activations", x)
        x = make_dense(output_capacity, name="output", kernel_init=self._init_output_kernel)(x)
        return apply_task_gains(x)[:, : self.heads.outputs]

    @nn.nowrap
    def _init_output_kernel(
        self, key: PRNGKey, shape: Sequence[int], dtype: DTypeLike | None = None
    ) -> jax.Array:
        """Spare outputs start at zero and are in no softmax, so their number affects no result."""
        kernel = nn.initializers.truncated_normal(0.01)(key, (shape[0], self.spec.outputs), dtype)
        return jnp.pad(kernel, [(0, 0), (0, shape[1] - self.spec.outputs)])
