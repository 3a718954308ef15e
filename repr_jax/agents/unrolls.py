"""Conversion of a rollout to the unrolls that an off-policy multi-step loss needs."""

import jax
import jax.numpy as jnp

from repr_jax.agents.policies import compute_action_log_probs
from repr_jax.data.transitions import Rollout, Unrolls
from repr_jax.losses.q_learning import scale_rewards


def make_unrolls(rollout: Rollout, actor_critic: bool, length: int | None = None) -> Unrolls:
    """Splits a rollout of T steps and N environments into unrolls.

    Args:
        rollout: Its `epsilon`, `discount` and `reward_unit` are applied.
        actor_critic: Whether `rollout.outputs` are logits and a value, rather than Q-values.
        length: The steps in an unroll, which must divide T. Defaults to T.

    Returns:
        N * T / `length` unrolls, ordered by start time and then by environment.
    """
    step_count = len(rollout.actions)
    length = length or step_count
    epsilon = 0.0 if rollout.epsilon is None else rollout.epsilon
    rewards, unit = jnp.asarray(rollout.rewards, jnp.float32), rollout.reward_unit
    unrolls = Unrolls(
        observations=jnp.concatenate([rollout.observations, rollout.last_observations[None]]),
        actions=rollout.actions,
        rewards=rewards if unit is None else scale_rewards(rewards, unit),
        discounts=jnp.where(rollout.terminated, 0, jnp.float32(rollout.discount)),
        truncated=rollout.truncated,
        outputs=rollout.outputs,
        log_probs=compute_action_log_probs(rollout.outputs, rollout.actions, epsilon, actor_critic),
    )
    return jax.tree.map(lambda rows: split_time_axis(rows, step_count, length), unrolls)


def split_time_axis(rows: jax.Array, step_count: int, length: int) -> jax.Array:
    """Maps [step_count + K, N, ...] to [length + K, N * step_count / length, ...], for K >= 0."""
    size = length + len(rows) - step_count
    windows = [rows[start : start + size] for start in range(0, step_count, length)]
    return jnp.concatenate(windows, axis=1)
