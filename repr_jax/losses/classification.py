"""Classification losses. C is the number of outputs, and H the number of softmax heads."""

from collections.abc import Sequence

import chex
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

MASKED_LOGIT = -1e9  # Its probability is exactly zero, yet a fully masked head gives no NaN.
NO_LABEL = -1  # For a head that the example does not train.


def cross_entropy_loss(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """Computes the mean softmax cross-entropy (equation 2.2) of [B, C] logits and [B] labels."""
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def multi_head_nll_loss(log_probs: ArrayLike, labels: jax.Array) -> jax.Array:
    """Computes the negative log-likelihood (equations 2.2 and 3.3), with equal weight per head.

    Args:
        log_probs: [B, C], each normalised within its own head.
        labels: [B, H] int. For each head, an index into C, or `NO_LABEL`.

    Returns:
        The scalar mean over the labels.
    """
    chex.assert_rank([log_probs, labels], 2)
    return -jnp.take_along_axis(log_probs, labels, axis=1).mean(where=labels != NO_LABEL)


def temperature_kl_loss(
    logits: jax.Array, target_logits: jax.Array, temperature: float
) -> jax.Array:
    """Computes the distillation loss of Hinton et al. (2015).

    Args:
        logits: [B, C].
        target_logits: [B, C].
        temperature: Divides both. The loss is scaled by its square, which keeps the gradient's
            magnitude.

    Returns:
        The scalar mean of KL(target || prediction) over the batch.
    """
    chex.assert_equal_shape([logits, target_logits])
    divergences = optax.losses.kl_divergence_with_log_targets(
        jax.nn.log_softmax(logits / temperature), jax.nn.log_softmax(target_logits / temperature)
    )
    return temperature**2 * divergences.mean()


def compute_head_kl_losses(
    logits: jax.Array, target_logits: jax.Array, heads: Sequence[range], temperature: float
) -> jax.Array:
    """Computes `temperature_kl_loss` within each head.

    Args:
        logits: [B, C].
        target_logits: [B, C].
        heads: H ranges of outputs.
        temperature: See `temperature_kl_loss`.

    Returns:
        [H] losses.
    """
    slices = [slice(head.start, head.stop) for head in heads]
    return jnp.stack(
        [temperature_kl_loss(logits[:, s], target_logits[:, s], temperature) for s in slices]
    )


def lwf_loss(
    logits: jax.Array,
    previous_logits: jax.Array,
    old_class_count: ArrayLike,
    heads: Sequence[range],
    temperature: float,
) -> jax.Array:
    """Computes the loss of Learning without Forgetting (Li and Hoiem, 2016).

    It preserves the distribution over the old classes on the new task's inputs. Those inputs are
    real, so they reach features that pseudo-items do not.

    Args:
        logits: [B, C], on the new task's inputs.
        previous_logits: [B, C], of the network before the task.
        old_class_count: The outputs below this index are the old classes.
        heads: H ranges of outputs.
        temperature: See `temperature_kl_loss`.

    Returns:
        The scalar sum over heads.
    """
    is_old = jnp.arange(logits.shape[1]) < old_class_count
    logits, previous_logits = (
        jnp.where(is_old, array, MASKED_LOGIT) for array in (logits, previous_logits)
    )
    return compute_head_kl_losses(logits, previous_logits, heads, temperature).sum()
