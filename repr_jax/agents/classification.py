"""The train step of a classifier that retains earlier tasks (section 3.1.2)."""

import jax
import optax
from jax.typing import ArrayLike

from repr_jax.agents.distillation import ltm_train_step
from repr_jax.agents.train_state import TrainState
from repr_jax.data.labelled import LabelledBatch
from repr_jax.losses.classification import cross_entropy_loss
from repr_jax.losses.distillation import SupervisedLoss
from repr_jax.losses.retention import RetentionLoss
from repr_jax.utils.types import ApplyFn, Metrics, PRNGKey, TrainFn


def classifier_train_step(
    state: TrainState,
    batch: LabelledBatch,
    key: PRNGKey,
    *,
    apply_fn: ApplyFn,
    optimizer: optax.GradientTransformation,
    retention_loss: RetentionLoss | None = None,
    alpha: ArrayLike = 0.5,
    retention_weight: ArrayLike | None = None,
    loss_fn: SupervisedLoss = cross_entropy_loss,
    train_fn: TrainFn | None = None,
    items: jax.Array | None = None,
) -> tuple[TrainState, Metrics]:
    """Applies one update on `alpha * cross-entropy + (1 - alpha) * retention`.

    This is `ltm_train_step` with labels in the role of the teacher. Equation 3.2 is the case
    `alpha = retention_weight = 1`.

    Args:
        state: From `TrainState.create(params, optimizer)`, or an earlier step.
        batch: The new task's inputs [B, ...], already augmented, and their int labels [B].
        key: Passed to `retention_loss`.
        apply_fn: `(params, inputs [B, ...]) -> logits [B, C]`.
        optimizer: The optimizer that created `state`.
        retention_loss: `(params, key) -> scalar`. With None, the loss is not weighted.
        alpha: The weight of the new task's loss.
        retention_weight: The weight of `retention_loss`. Defaults to `1 - alpha`.
        loss_fn: The new task's loss, as a function of the outputs and the labels.
        train_fn: Replaces `apply_fn` in the loss, for dropout or batch normalisation.
        items: The inputs before augmentation, for `state.hooks` to store.

    Returns:
        The new state, and the metrics of `add_retention_loss`.
    """
    return ltm_train_step(
        state,
        batch,
        key,
        apply_fn=apply_fn,
        optimizer=optimizer,
        retention_loss=retention_loss,
        alpha=alpha,
        retention_weight=retention_weight,
        loss_fn=loss_fn,
        train_fn=train_fn,
        items=items,
    )
