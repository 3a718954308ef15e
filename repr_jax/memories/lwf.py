"""Learning without Forgetting (Li and Hoiem, 2016)."""

from typing import cast

import jax
import jax.numpy as jnp
from flax import struct

from repr_jax.losses.classification import lwf_loss
from repr_jax.memories.baselines import NoMemory
from repr_jax.memories.protocols import Context, ForwardPass, Hooks
from repr_jax.memories.weighting import get_loss_weights
from repr_jax.networks.classifier_model import Classifier
from repr_jax.utils.types import Metrics, PRNGKey


class LwfHooks(Hooks):
    """Preserves the previous network's predictions of the old classes, on the new task's inputs.

    Attributes:
        previous: The classifier before the task.
        old_class_count: Scalar int. The outputs below this index are the old classes.
        weights: [2]. Of the new task's loss, and of the distillation loss.
    """

    previous: Classifier
    old_class_count: jax.Array
    weights: jax.Array
    temperature: float = struct.field(pytree_node=False)

    def compute_loss(
        self, loss: jax.Array, forward: ForwardPass, key: PRNGKey
    ) -> tuple[jax.Array, Metrics]:
        previous, heads = self.previous, self.previous.network.heads
        targets = previous.compute_logits(previous.params, forward.inputs)
        distillation = lwf_loss(
            forward.outputs, targets, self.old_class_count, heads.softmax_ranges, self.temperature
        )
        # The paper's loss has no factor of the squared temperature. Heads are averaged.
        distillation /= self.temperature**2 * (previous.task if heads.separate else 1)
        total = self.weights[0] * loss + self.weights[1] * distillation
        return total, {"new_task_loss": loss, "retention_loss": distillation}


class LwfMemory(NoMemory):
    """`memory.kind=lwf`. It stores nothing."""

    def make_hooks(self, state: None, context: Context, key: PRNGKey) -> LwfHooks | None:
        ltm, task = cast(Classifier, context.ltm), int(context.task)
        if task == 0:
            return None
        old_class_count = max(head.stop for head in ltm.network.heads.ranges[:task])
        weights = jnp.array(get_loss_weights(self.config.ltm, task))
        return LwfHooks(ltm, jnp.int32(old_class_count), weights, self.config.memory.temperature)
