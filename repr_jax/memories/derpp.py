"""Dark experience replay: DER++ (Buzzega et al., 2020)."""

import jax
import jax.numpy as jnp

from repr_jax.data.reservoir import Reservoir
from repr_jax.memories.er import ErHooks, ErMemory, Examples
from repr_jax.memories.protocols import Context
from repr_jax.utils.types import PRNGKey


class DerppHooks(ErHooks):
    """Replays two batches: one against its stored logits, and one against its labels."""

    @property
    def replay_batch_size(self) -> int:
        return 2 * self.batch_size

    def compute_replay_loss(self, logits: jax.Array, examples: Examples) -> jax.Array:
        size, weights = self.batch_size, self.config.derpp
        logit_loss = jnp.mean((logits[:size] - examples["logits"][:size]) ** 2)
        labelled = {"labels": examples["labels"][size:]}
        label_loss = super().compute_replay_loss(logits[size:], labelled)
        return weights.logit_weight * logit_loss + weights.label_weight * label_loss


class DerppMemory(ErMemory):
    """`memory.kind=derpp`. An example has the logits of the update in which it was stored."""

    hooks_class = DerppHooks

    def make_example(self) -> Examples:
        return super().make_example() | {"logits": jnp.zeros(self.spec.outputs)}

    def make_hooks(self, state: Reservoir, context: Context, key: PRNGKey) -> ErHooks:
        """Classes that were added to the run since an example was stored get its lowest logit."""
        logits, capacity = state.examples["logits"], self.init(context, key).capacity
        if added_count := self.spec.outputs - logits.shape[1]:
            logits = jnp.pad(logits, [(0, 0), (0, max(added_count, 0))], mode="minimum")
            examples = state.examples | {"logits": logits[:, : self.spec.outputs]}
            state = state.replace(examples=jax.tree.map(lambda rows: rows[:capacity], examples))
        return super().make_hooks(state, context, key)
