"""Targets and the loss for learning action values."""

import chex
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike


def scale_rewards(rewards: jax.Array, unit: float) -> jax.Array:
    """Maps a reward of magnitude up to `unit` to its sign, and a larger one to `reward / unit`.

    Unlike clipping, this keeps a rare large reward above a common small one.

    Args:
        rewards: Any shape.
        unit: The largest magnitude that maps to 1.

    Returns:
        Scaled rewards, of the same shape.
    """
    return jnp.sign(rewards) * jnp.maximum(jnp.abs(rewards) / unit, 1)


def compute_td_targets(
    rewards: jax.Array, terminated: jax.Array, next_q_values: jax.Array, discount: ArrayLike
) -> jax.Array:
    """Computes one-step Q-learning targets (equation 2.6).

    Args:
        rewards: [B] float.
        terminated: [B] bool. Where true, the target is the reward alone.
        next_q_values: [B, A], of the next observations.
        discount: Scalar.

    Returns:
        [B] targets.
    """
    chex.assert_equal_shape([rewards, terminated, next_q_values[..., 0]])
    return rewards + discount * jnp.where(terminated, 0.0, next_q_values.max(axis=-1))


def compute_q_lambda_targets(
    rewards: jax.Array,
    terminated: jax.Array,
    truncated: jax.Array,
    values: jax.Array,
    discount: ArrayLike,
    trace_decay: ArrayLike,
) -> jax.Array:
    """Computes Peng's Q(lambda) returns, as in PQN (Gallici et al., 2025).

    Args:
        rewards: [T, ...] float.
        terminated: [T, ...] bool. Where true, the target is the reward alone.
        truncated: [T, ...] bool. The next state is then from another episode, so the target is the
            step's own value. Earlier steps bootstrap from it; the caller masks it out of the loss.
        values: [T + 1, ...]. The maximum Q-value of each state, and of the one after the last step.
        discount: Scalar.
        trace_decay: Scalar lambda.

    Returns:
        [T, ...] targets.
    """
    chex.assert_equal_shape([rewards, terminated, truncated, values[1:]])

    def back_up(next_target: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        reward, is_terminal, is_truncated, value, next_value = step
        bootstrap = (1 - trace_decay) * next_value + trace_decay * next_target
        target = reward + discount * jnp.where(is_terminal, 0.0, bootstrap)
        target = jnp.where(is_truncated, value, target)
        return target, target

    steps = (rewards, terminated, truncated, values[:-1], values[1:])
    return jax.lax.scan(back_up, values[-1], steps, reverse=True)[1]


def squared_td_loss(
    q_values: jax.Array, actions: jax.Array, targets: jax.Array, valid_mask: jax.Array | None = None
) -> jax.Array:
    """Computes the squared temporal-difference error (equation 2.5), averaged over the batch.

    Args:
        q_values: [B, A].
        actions: [B] int.
        targets: [B]. No gradient flows into them.
        valid_mask: [B] bool. Masked transitions count as zero in the mean.

    Returns:
        A scalar.
    """
    chex.assert_equal_shape([q_values[:, 0], actions, targets])
    action_values = jnp.take_along_axis(q_values, actions[:, None], axis=1)[:, 0]
    return jnp.mean(mask_errors(jax.lax.stop_gradient(targets) - action_values, valid_mask) ** 2)


def mask_errors(errors: jax.Array, valid_mask: jax.Array | None) -> jax.Array:
    """Zeroes the [B] errors where the [B] `valid_mask` is false. None masks nothing."""
    if valid_mask is None:
        return errors
    chex.assert_equal_shape([errors, valid_mask])
    return jnp.where(valid_mask, errors, 0.0)
