"""Averaged gradient episodic memory: A-GEM (Chaudhry et al., 2019)."""

import jax
import jax.numpy as jnp
import optax

from repr_jax.memories.exemplars import ExemplarBuffer, ExemplarMemory
from repr_jax.memories.protocols import Context, ForwardPass, Hooks, Retention
from repr_jax.networks.model import Model
from repr_jax.utils.types import Params, PRNGKey

# Once the buffer is fitted, its gradient is rounding noise, whose direction must not constrain.
_EPSILON = 1e-7


def project_gradients(gradients: Params, reference: Params) -> Params:
    """Returns the nearest gradients whose inner product with `reference` is not negative."""
    product = jnp.minimum(optax.tree.vdot(gradients, reference), 0)
    squared_norm = optax.tree.vdot(reference, reference)
    return optax.tree.add_scale(gradients, -product / (squared_norm + _EPSILON), reference)


class AgemHooks(Hooks):
    """Removes the part of each gradient that would increase the loss on a batch from the buffer."""

    buffer_loss: Retention

    @property
    def replay_batch_size(self) -> int:
        return getattr(self.buffer_loss, "replay_batch_size", 0)

    def compute_validation_loss(self, loss: float, ltm: Model) -> float:
        return loss + self.buffer_loss.compute_validation_loss(ltm)  # type: ignore[attr-defined]

    def transform_gradients(self, gradients: Params, forward: ForwardPass, key: PRNGKey) -> Params:
        return project_gradients(gradients, jax.grad(self.buffer_loss)(forward.params, key))


class AgemMemory(ExemplarMemory):
    """`memory.kind=agem`. It has the buffer of `memory.kind=limited`, and adds no loss."""

    def make_hooks(self, state: ExemplarBuffer, context: Context, key: PRNGKey) -> Hooks | None:
        if context.task == 0:
            return None
        return AgemHooks(super().retention(state, context.replace(task=context.task - 1), key))

    def retention(self, state: ExemplarBuffer, context: Context, key: PRNGKey) -> None:  # type: ignore[override]
        return None
