"""The train step of AC-RePR's STM: a one-step actor-critic with no target network (section 5.1)."""

import jax
import optax
from jax.typing import ArrayLike

from repr_jax.agents.forward import LossOutputs, add_memory_losses, run_forward_pass
from repr_jax.agents.train_state import TrainState
from repr_jax.data.labelled import LabelledBatch
from repr_jax.data.transitions import Transitions
from repr_jax.losses.actor_critic import actor_loss, value_loss
from repr_jax.losses.q_learning import compute_td_targets
from repr_jax.losses.retention import RetentionLoss
from repr_jax.utils.types import ApplyFn, Metrics, Params, PRNGKey, TrainFn


def actor_critic_train_step(
    state: TrainState,
    transitions: Transitions,
    key: PRNGKey | None = None,
    *,
    apply_fn: ApplyFn,
    optimizer: optax.GradientTransformation,
    discount: ArrayLike,
    entropy_weight: ArrayLike,
    policy_weight: ArrayLike = 0.5,
    retention_loss: RetentionLoss | None = None,
    alpha: ArrayLike = 0.5,
    retention_weight: ArrayLike | None = None,
    train_fn: TrainFn | None = None,
) -> tuple[TrainState, Metrics]:
    """Applies one update to the actor and the critic (equations 5.1 to 5.3).

    Args:
        state: From `TrainState.create(params, optimizer)`, or an earlier step.
        transitions: A batch of B transitions. There is no off-policy correction.
        key: As in `dqn_train_step`.
        apply_fn: `(params, observations [B, ...]) -> [B, A + 1]`: action logits, then the value.
        optimizer: The optimizer that created `state`.
        discount: The discount factor, gamma.
        entropy_weight: The weight of the entropy bonus, beta.
        policy_weight: The weight of the policy-gradient term.
        retention_loss: As in `dqn_train_step`.
        alpha: With `retention_loss`, the weight of the actor-critic loss.
        retention_weight: The weight of `retention_loss`. Defaults to `1 - alpha`.
        train_fn: Replaces `apply_fn` in the loss, for dropout or batch normalisation.

    Returns:
        The new state, and the metrics of `add_retention_loss`.
    """
    observations, actions, rewards, terminated, next_observations, valid_mask = transitions
    next_values = apply_fn(state.params, next_observations)[:, -1:]
    # Equation 5.2 is equation 2.6 with a single value to maximise over.
    targets = compute_td_targets(rewards, terminated, next_values, discount)

    def compute_loss(params: Params) -> LossOutputs:
        batch = LabelledBatch(observations, actions)
        forward = run_forward_pass(
            state, params, batch, key, apply_fn, train_fn, retention_loss=retention_loss
        )
        logits, advantages = forward.outputs[:, :-1], targets - forward.outputs[:, -1]
        loss = value_loss(advantages, valid_mask) + actor_loss(
            logits, actions, advantages, valid_mask, policy_weight, entropy_weight
        )
        return add_memory_losses(
            loss, forward, state.hooks, retention_loss, alpha, retention_weight
        )

    gradients, (metrics, forward) = jax.grad(compute_loss, has_aux=True)(state.params)
    return state.apply_gradients(gradients, optimizer, forward), metrics
