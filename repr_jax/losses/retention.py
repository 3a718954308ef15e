"""The objective of continual learning: the new task's loss plus a retention loss."""

from collections.abc import Callable

import jax
from jax.typing import ArrayLike

from repr_jax.utils.types import Metrics, Params, PRNGKey

type RetentionLoss = Callable[[Params, PRNGKey], jax.Array]
"""`(params, key) -> scalar`: rehearsal, or a penalty such as EWC's."""


def add_retention_loss(
    new_task_loss: jax.Array,
    retention_loss: RetentionLoss | None,
    params: Params,
    key: PRNGKey | None,
    alpha: ArrayLike,
    retention_weight: ArrayLike | None = None,
) -> tuple[jax.Array, Metrics]:
    """Computes `alpha * new_task_loss + (1 - alpha) * retention_loss(params, key)`.

    This is equation 4.1 (and 5.4). Equations 2.7 and 3.2 are the case in which both weights are 1.

    Args:
        new_task_loss: Scalar.
        retention_loss: None on the first task, whose loss is then not weighted.
        params: The parameters being trained.
        key: Passed to `retention_loss`. May be None only if that is None.
        alpha: The weight of `new_task_loss`.
        retention_weight: Replaces `1 - alpha`.

    Returns:
        The scalar total, and metrics: `loss`, and with retention its two unweighted terms,
        `new_task_loss` and `retention_loss`.
    """
    if retention_loss is None:
        return new_task_loss, {"loss": new_task_loss}
    if key is None:
        raise ValueError("A retention_loss needs a key.")
    if retention_weight is None:
        retention_weight = 1 - alpha
    retention = retention_loss(params, key)
    total = alpha * new_task_loss + retention_weight * retention
    return total, {"loss": total, "new_task_loss": new_task_loss, "retention_loss": retention}
