"""The losses of the one-step actor-critic (section 5.1.1)."""

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from repr_jax.losses.q_learning import mask_errors


def value_loss(advantages: jax.Array, valid_mask: jax.Array | None) -> jax.Array:
    """Computes the critic's mean squared error (equation 5.1).

    Args:
        advantages: [B]. The TD target minus the state's value.
        valid_mask: [B] bool, or None. Masked transitions count as zero in the mean.

    Returns:
        A scalar.
    """
    return jnp.mean(mask_errors(advantages, valid_mask) ** 2)


def actor_loss(
    logits: jax.Array,
    actions: jax.Array,
    advantages: jax.Array,
    valid_mask: jax.Array | None,
    policy_weight: ArrayLike,
    entropy_weight: ArrayLike,
) -> jax.Array:
    """Computes the policy-gradient loss with an entropy bonus (equation 5.3).

    Args:
        logits: [B, A].
        actions: [B] int.
        advantages: [B]. No gradient flows into them.
        valid_mask: [B] bool, or None. Masked transitions add only their entropy term.
        policy_weight: The weight of the policy-gradient term; 0.5 in section 5.1.3.
        entropy_weight: The weight of the entropy bonus, beta.

    Returns:
        A scalar.
    """
    chex.assert_equal_shape([logits[:, 0], actions, advantages])
    log_policy = jax.nn.log_softmax(logits)
    action_log_probs = jnp.take_along_axis(log_policy, actions[:, None], axis=1)[:, 0]
    policy_term = -action_log_probs * mask_errors(jax.lax.stop_gradient(advantages), valid_mask)
    negative_entropy = jnp.sum(jnp.exp(log_policy) * log_policy, axis=1)
    return jnp.mean(policy_weight * policy_term + entropy_weight * negative_entropy)
