"""Experience replay with an asymmetric cross-entropy: ER-ACE (Caccia et al., 2022)."""

import jax
import jax.numpy as jnp

from repr_jax.losses.classification import MASKED_LOGIT, multi_head_nll_loss
from repr_jax.memories.er import ErHooks, ErMemory
from repr_jax.memories.protocols import ForwardPass
from repr_jax.utils.types import Metrics, PRNGKey


class ErAceHooks(ErHooks):
    """Leaves earlier classes out of the new batch's softmax, so that only replay trains them."""

    def compute_loss(
        self, loss: jax.Array, forward: ForwardPass, key: PRNGKey
    ) -> tuple[jax.Array, Metrics]:
        heads = self.ltm.network.heads
        outputs = jnp.arange(heads.outputs)
        is_present = (forward.targets == outputs).any(axis=0)
        is_unseen = outputs >= jnp.array([head.stop for head in heads.ranges])[self.ltm.task]
        logits = jnp.where(is_present | is_unseen, forward.outputs, MASKED_LOGIT)
        asymmetric_loss = multi_head_nll_loss(heads.compute_log_probs(logits), forward.targets)
        total, metrics = super().compute_loss(asymmetric_loss, forward, key)
        return jnp.where(self.ltm.task > 0, total, loss), metrics


class ErAceMemory(ErMemory):
    """`memory.kind=er_ace`. The first task is learnt without a mask or replay."""

    hooks_class = ErAceHooks
