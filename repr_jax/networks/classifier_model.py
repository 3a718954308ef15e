"""A classifier network bound to its parameters."""

import functools
from typing import Self, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import traverse_util

from repr_jax.data.augmentation import augment_images, crop_centre, standardise_images
from repr_jax.data.batching import apply_in_batches
from repr_jax.data.items import Items
from repr_jax.losses.classification import MASKED_LOGIT
from repr_jax.networks.classifier import RBM_LAYER_NAME, ClassifierNetwork, TaskGains
from repr_jax.networks.dense_layers import get_layer, replace_layer
from repr_jax.networks.model import Model
from repr_jax.networks.rbm import Rbm
from repr_jax.networks.variables import merge_variables
from repr_jax.utils.types import Params, PRNGKey, PyTree

_PREDICT_BATCH_SIZE = 250


class Classifier(Model[ClassifierNetwork]):
    """A model that maps items to log-probabilities. It centre-crops images.

    Attributes:
        task: A scalar task index, which selects the task gains and, if heads are separate, the
            head. `with_task_index` sets it.
    """

    task: jax.Array

    @staticmethod
    @functools.partial(jax.jit, static_argnames="network")
    def create(network: ClassifierNetwork, key: PRNGKey) -> "Classifier":
        """Initializes the parameters of `network`, with a task index of 0."""
        task = jnp.int32(0)
        params = merge_variables(
            network.init(key, _crop_items(network, network.spec.zeros(1)), task)
        )
        return Classifier(network, params, jnp.zeros(()), jnp.float32(1 / 255), task)

    def __call__(self, items: jax.Array) -> jax.Array:
        """Classifies a batch.

        Args:
            items: [B, H, W, C] uncropped items.

        Returns:
            [B, outputs] log-probabilities. If heads are separate, the outputs of every task other
            than `task` are `MASKED_LOGIT`.
        """
        return self._mask_other_heads(self._apply_all_heads(items))

    def apply_in_training(
        self, params: Params, items: jax.Array, key: PRNGKey
    ) -> tuple[jax.Array, dict[str, PyTree]]:
        """Returns the log-probabilities of `__call__` in training mode, and the collections."""
        logits, collections = super().apply_in_training(params, items, key)
        return self._mask_other_heads(self.network.heads.compute_log_probs(logits)), collections

    def with_task_index(self, task: int) -> Self:
        """Returns a classifier that uses the head and the task gains of `task`."""
        return self.replace(task=jnp.int32(task))

    def with_rbm_layer(self, rbm: Rbm) -> Self:
        """Returns a classifier whose first layer has the weights and hidden bias of `rbm`."""
        layer = {"kernel": rbm.weights, "bias": rbm.hidden_bias}
        return self.replace(params={**self.params, RBM_LAYER_NAME: layer})

    def apply_logit_margin(self, margin: float) -> Self:
        """Subtracts `margin`, in nats, from the output biases of the current task's classes.

        It has no effect if no earlier task has outputs before this task's.
        """
        head = self.network.heads.ranges[int(self.task)]
        if not (margin and head.start):
            return self
        path = self.network.require_output_path("ltm.margin above 0")
        bias = get_layer(self.params, path)["bias"].at[head.start : head.stop].add(-margin)
        return self.replace(params=replace_layer(self.params, path, {"bias": bias}))

    def augment(self, items: jax.Array, flip_mask: jax.Array, key: PRNGKey) -> jax.Array:
        """Samples a training view of each image. Rows of a table are unchanged.

        Args:
            items: [B, H, W, C] uncropped items.
            flip_mask: [B] bool. True where an image may be flipped horizontally.
            key: The key of the augmentation.

        Returns:
            [B, H', W', C] views, for `apply_to_views`.
        """
        if not self.network.spec.is_image:
            return items
        return augment_images(items, flip_mask, self.network.data_config, key)

    def apply_to_views(self, params: Params, views: jax.Array) -> jax.Array:
        """Classifies views that are already cropped.

        Args:
            params: The parameters to use instead of `self.params`.
            views: [B, H', W', C], from `augment`.

        Returns:
            [B, outputs] log-probabilities of every head, with none masked.
        """
        return self.network.heads.compute_log_probs(self.compute_logits(params, views))

    def compute_logits(self, params: Params, views: jax.Array) -> jax.Array:
        """Maps views to [B, outputs] logits in inference mode: a train step's `apply_fn`."""
        variables = self.replace(params=params).variables
        return cast(jax.Array, self.network.apply(variables, self._scale_items(views), self.task))

    def compute_training_logits(
        self, params: Params, views: jax.Array, key: PRNGKey
    ) -> tuple[jax.Array, dict[str, PyTree]]:
        """Maps views to logits in training mode: a train step's `train_fn`.

        The collections that it returns include "intermediates".
        """
        inputs = (self._scale_items(views), self.task)
        return self._apply_network_in_training(params, inputs, key, "intermediates")

    def predict(self, items: Items | jax.Array | np.ndarray, all_heads: bool = False) -> np.ndarray:
        """Classifies any number of items, in batches of a fixed size.

        Args:
            items: N uncropped items.
            all_heads: Whether to leave the heads of other tasks unmasked.

        Returns:
            [N, outputs] log-probabilities.
        """
        apply_fn = jax.tree_util.Partial(Classifier._apply_all_heads, self) if all_heads else self
        return apply_in_batches(apply_fn, items, _PREDICT_BATCH_SIZE)

    def count_task_bytes(self, task_count: int) -> int:
        """Returns the size of the task-specific gains and biases of `task_count` tasks."""
        return sum(
            leaf[:task_count].nbytes
            for path, leaf in traverse_util.flatten_dict(self.params).items()
            if path[0].startswith(TaskGains.__name__)
        )

    def _apply_all_heads(self, items: jax.Array) -> jax.Array:
        return self.network.heads.compute_log_probs(super().__call__(items))

    def _mask_other_heads(self, log_probs: jax.Array) -> jax.Array:
        heads = self.network.heads
        if not heads.separate:
            return log_probs
        output_tasks = np.repeat(range(len(heads.ranges)), [len(head) for head in heads.ranges])
        return jnp.where(self.task == output_tasks, log_probs, MASKED_LOGIT)

    def _prepare_inputs(self, items: jax.Array) -> tuple[jax.Array, ...]:
        return self._scale_items(_crop_items(self.network, items)), self.task

    def _scale_items(self, items: jax.Array) -> jax.Array:
        if self.network.spec.is_image and self.network.data_config.standardise:
            return standardise_images(items)
        return super()._scale_items(items)


def _crop_items(network: ClassifierNetwork, items: jax.Array) -> jax.Array:
    return crop_centre(items, network.data_config) if network.spec.is_image else items
