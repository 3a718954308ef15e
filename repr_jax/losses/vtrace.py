"""V-trace, the off-policy actor-critic loss of IMPALA (Espeholt et al., 2018, section 4)."""

import chex
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from repr_jax.data.transitions import Unrolls
from repr_jax.losses.actor_critic import actor_loss, value_loss


def compute_vtrace_targets(
    rewards: jax.Array,
    discounts: jax.Array,
    truncated: jax.Array,
    values: jax.Array,
    ratios: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    """Computes the value targets (equation 1) and the advantages, with both ratios clipped at 1.

    Args:
        rewards: [T, ...] float.
        discounts: [T, ...] float. Zero where the return ends.
        truncated: [T, ...] bool. The next state is then from another episode, so the target is the
            step's own value, and the advantage is zero.
        values: [T + 1, ...]. The value of each state, and of the one after the last step.
        ratios: [T, ...]. The action's probability under the target policy, divided by that under
            the behaviour policy.

    Returns:
        [T, ...] value targets, and [T, ...] importance-weighted advantages.
    """
    chex.assert_equal_shape([rewards, discounts, truncated, values[1:], ratios])
    weights = jnp.where(truncated, 0.0, jnp.minimum(ratios, 1))

    def back_up(next_target: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        reward, discount, weight, value = step
        # With rho equal to c, the recursion of remark 1 is v = V + rho * (r + gamma * v' - V).
        advantage = weight * (reward + discount * next_target - value)
        return value + advantage, advantage

    steps = (rewards, discounts, weights, values[:-1])
    _, advantages = jax.lax.scan(back_up, values[-1], steps, reverse=True)
    return values[:-1] + advantages, advantages


def vtrace_loss(
    outputs: jax.Array, unrolls: Unrolls, critic_weight: ArrayLike, entropy_weight: ArrayLike
) -> jax.Array:
    """Computes the sum of the policy-gradient, value and entropy terms (section 4.2).

    Args:
        outputs: [T + 1, N, A + 1] for `unrolls.observations`: action logits, then the value.
        unrolls: T steps of N environments.
        critic_weight: The weight of the squared error of the value.
        entropy_weight: The weight of the entropy bonus.

    Returns:
        The scalar mean over the T * N steps.
    """
    logits, values = outputs[:-1, :, :-1], outputs[..., -1]
    log_probs = -optax.softmax_cross_entropy_with_integer_labels(logits, unrolls.actions)
    ratios = jnp.exp(log_probs - unrolls.log_probs)
    targets, advantages = compute_vtrace_targets(
        unrolls.rewards,
        unrolls.discounts,
        unrolls.truncated,
        *jax.lax.stop_gradient((values, ratios)),
    )
    logits, actions = jax.lax.collapse(logits, 0, 2), unrolls.actions.ravel()
    policy_loss = actor_loss(logits, actions, advantages.ravel(), None, 1.0, entropy_weight)
    return policy_loss + critic_weight * value_loss(targets - values[:-1], None)
