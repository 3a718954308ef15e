"""The train step of the long-term memory (LTM): distillation plus rehearsal (section 4.1.2)."""

import jax
import optax
from jax.typing import ArrayLike

from repr_jax.agents.forward import LossOutputs, add_memory_losses, run_forward_pass
from repr_jax.agents.train_state import TrainState
from repr_jax.data.labelled import LabelledBatch, LabelledItems
from repr_jax.losses.distillation import SupervisedLoss, value_distillation_loss
from repr_jax.losses.retention import RetentionLoss
from repr_jax.utils.types import ApplyFn, Metrics, Params, PRNGKey, TrainFn


def ltm_train_step(
    state: TrainState,
    batch: LabelledBatch,
    key: PRNGKey,
    *,
    apply_fn: ApplyFn,
    optimizer: optax.GradientTransformation,
    retention_loss: RetentionLoss | None = None,
    alpha: ArrayLike = 0.5,
    retention_weight: ArrayLike | None = None,
    loss_fn: SupervisedLoss = value_distillation_loss,
    train_fn: TrainFn | None = None,
    items: jax.Array | None = None,
) -> tuple[TrainState, Metrics]:
    """Applies one update on `alpha * distillation + (1 - alpha) * retention` (equation 4.1).

    Args:
        state: From `TrainState.create(params, optimizer)`, or an earlier step.
        batch: The new task's observations [B, ...], and the teacher's outputs on them [B, A].
        key: Passed to `retention_loss`.
        apply_fn: `(params, observations [B, ...]) -> outputs [B, A]`.
        optimizer: The optimizer that created `state`.
        retention_loss: `(params, key) -> scalar`, such as a partial of `rehearsal_loss`. With None,
            as on the first task, the loss is the unweighted distillation loss.
        alpha: The weight of the distillation loss; 0.55 in the thesis.
        retention_weight: The weight of `retention_loss`. Defaults to `1 - alpha`.
        loss_fn: The distillation loss. Defaults to the squared error of equation 4.2.
        train_fn: Replaces `apply_fn` in the loss, for dropout or batch normalisation.
        items: The inputs before augmentation, for `state.hooks` to store.

    Returns:
        The new state, and the metrics of `add_retention_loss`.
    """

    def compute_loss(params: Params) -> LossOutputs:
        forward = run_forward_pass(
            state, params, batch, key, apply_fn, train_fn, items, retention_loss
        )
        loss = loss_fn(forward.outputs, forward.targets)
        return add_memory_losses(
            loss, forward, state.hooks, retention_loss, alpha, retention_weight
        )

    gradients, (metrics, forward) = jax.grad(compute_loss, has_aux=True)(state.params)
    return state.apply_gradients(gradients, optimizer, forward), metrics


def rehearsal_loss(
    params: Params,
    key: PRNGKey,
    *,
    apply_fn: ApplyFn,
    pool: LabelledItems,
    batch_size: int,
    loss_fn: SupervisedLoss = value_distillation_loss,
) -> jax.Array:
    """Computes the loss on a random batch of items of earlier tasks (equations 4.3 and 5.6).

    Args:
        params: The parameters being trained.
        key: Draws the batch.
        apply_fn: `(params, inputs [B, ...]) -> outputs [B, A]`.
        pool: Pseudo-items or real items, labelled by the LTM as it was before the new task.
        batch_size: B.
        loss_fn: Compares the outputs with the pool's targets.

    Returns:
        A scalar.
    """
    inputs, targets = pool.sample(key, batch_size)
    return loss_fn(apply_fn(params, inputs), targets)
