"""The rehearsal loss, which preserves the LTM's outputs, or the true labels, on a pool of items."""

import functools

import jax
from flax import struct
from ml_collections import FrozenConfigDict

from repr_jax.agents.distillation import rehearsal_loss
from repr_jax.data.items import Items
from repr_jax.data.labelled import LabelledBatch, LabelledItems
from repr_jax.losses.classification import NO_LABEL, compute_head_kl_losses, multi_head_nll_loss
from repr_jax.losses.distillation import (
    SupervisedLoss,
    actor_critic_distillation_loss,
    policy_distillation_loss,
    value_distillation_loss,
)
from repr_jax.memories.class_labels import (
    compute_validation_loss,
    label_items,
    take_augmented_batch,
)
from repr_jax.memories.protocols import Context, Retention
from repr_jax.networks.classifier_model import Classifier
from repr_jax.networks.model import Model
from repr_jax.utils.sharding import shard_batch
from repr_jax.utils.types import Params, PRNGKey


def make_rehearsal_loss(items: Items, context: Context, config: FrozenConfigDict) -> Retention:
    """Returns the retention loss on `items`. Those with no labels are labelled by `context.ltm`."""
    ltm = context.ltm
    if not isinstance(ltm, Classifier):
        return AgentRehearsalLoss(ltm, LabelledItems.from_network(ltm, items), config.ltm)
    if items.validation is None:
        items = items.split_validation(config.data.validation_share)
    pool = label_items(items, ltm, range(context.task + 1))
    temperature = config.ltm.temperature if items.labels is None else 0
    return ClassifierRehearsalLoss(ltm, pool, config.ltm.batch_size, temperature)


def select_distillation_loss(ltm_config: FrozenConfigDict, ltm: Model) -> SupervisedLoss:
    """Returns the loss that an agent's LTM uses for both distillation and rehearsal."""
    if ltm.network.actor_critic:
        value_weight = ltm_config.value_weight
        return functools.partial(actor_critic_distillation_loss, value_weight=value_weight)
    return policy_distillation_loss if ltm_config.target == "policy" else value_distillation_loss


class AgentRehearsalLoss(struct.PyTreeNode):
    """`rehearsal_loss` (equations 4.3 and 5.6), bound to a network and a pool."""

    ltm: Model
    pool: LabelledItems
    ltm_config: FrozenConfigDict = struct.field(pytree_node=False)

    def __call__(self, params: Params, key: PRNGKey) -> jax.Array:
        return rehearsal_loss(
            params,
            key,
            apply_fn=lambda params, items: self.ltm.apply(params, shard_batch(items)),
            pool=self.pool,
            batch_size=self.ltm_config.batch_size,
            loss_fn=select_distillation_loss(self.ltm_config, self.ltm),
        )

    @property
    def shares_forward_pass(self) -> bool:
        return bool(self.ltm.network.collection_names)

    def sample_batch(self, key: PRNGKey) -> LabelledBatch:
        return LabelledBatch(*shard_batch(self.pool.sample(key, self.ltm_config.batch_size)))

    def compute_loss(self, outputs: jax.Array, batch: LabelledBatch) -> jax.Array:
        return select_distillation_loss(self.ltm_config, self.ltm)(outputs, batch.targets)


class ClassifierRehearsalLoss(struct.PyTreeNode):
    """Equation 3.3 or, if `temperature` > 0, distillation from `ltm` on the same views."""

    ltm: Classifier
    pool: LabelledItems
    replay_batch_size: int = struct.field(pytree_node=False)
    temperature: float = struct.field(pytree_node=False)

    def __call__(self, params: Params, key: PRNGKey) -> jax.Array:
        batch = self.sample_batch(key)
        return self.compute_loss(self.ltm.compute_logits(params, batch.inputs), batch)

    @property
    def shares_forward_pass(self) -> bool:
        return bool(self.ltm.network.collection_names)

    def sample_batch(self, key: PRNGKey) -> LabelledBatch:
        sample_key, augmentation_key = jax.random.split(key)
        indices = self.pool.sample_indices(sample_key, self.replay_batch_size)
        return take_augmented_batch(self.ltm, self.pool, indices, augmentation_key)

    def compute_loss(self, outputs: jax.Array, batch: LabelledBatch) -> jax.Array:
        (views, labels), log_probs = batch, self.ltm.network.heads.compute_log_probs(outputs)
        if not self.temperature:
            return multi_head_nll_loss(log_probs, labels)
        previous_log_probs = self.ltm.apply_to_views(self.ltm.params, views)
        heads = self.ltm.network.heads.softmax_ranges
        losses = compute_head_kl_losses(log_probs, previous_log_probs, heads, self.temperature)
        return losses.mean(where=labels[0] != NO_LABEL)

    def compute_validation_loss(self, ltm: Classifier) -> float:
        """Returns the cross-entropy of `ltm` on the pool's validation items."""
        return compute_validation_loss(ltm, self.pool)
