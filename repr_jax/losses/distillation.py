"""Losses that match a network's outputs to a frozen network's, for distillation and rehearsal."""

from collections.abc import Callable

import chex
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

type SupervisedLoss = Callable[[jax.Array, jax.Array], jax.Array]
"""`(outputs [B, ...], targets [B, ...]) -> scalar`."""


def value_distillation_loss(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """Computes the squared error, summed over actions (equations 4.2 and 4.3).

    Args:
        outputs: [B, A].
        targets: [B, A]. No gradient flows into them.

    Returns:
        The scalar mean over the batch.
    """
    chex.assert_equal_shape([outputs, targets])
    return jnp.mean(jnp.sum((outputs - jax.lax.stop_gradient(targets)) ** 2, axis=-1))


def policy_distillation_loss(logits: jax.Array, targets: jax.Array) -> jax.Array:
    """Computes the cross-entropy against the target's greedy action (section 5.1.3).

    Args:
        logits: [B, A].
        targets: [B, A] Q-values or logits. Only their argmax is used.

    Returns:
        The scalar mean over the batch.
    """
    chex.assert_equal_shape([logits, targets])
    return optax.softmax_cross_entropy_with_integer_labels(logits, targets.argmax(-1)).mean()


def actor_critic_distillation_loss(
    outputs: jax.Array, targets: jax.Array, value_weight: ArrayLike
) -> jax.Array:
    """Computes a weighted sum of the value and policy losses (equations 5.5 and 5.6).

    Args:
        outputs: [B, A + 1]: the action logits, then the state's value.
        targets: [B, A + 1], in the same layout.
        value_weight: The weight of the value loss. The policy loss has `1 - value_weight`.

    Returns:
        The scalar mean over the batch.
    """
    value_loss = value_distillation_loss(outputs[:, -1:], targets[:, -1:])
    policy_loss = policy_distillation_loss(outputs[:, :-1], targets[:, :-1])
    return value_weight * value_loss + (1 - value_weight) * policy_loss
