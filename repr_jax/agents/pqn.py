"""The train step of PQN (Gallici et al., 2025): Q(lambda) with no replay or target network."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from repr_jax.agents.forward import LossOutputs, add_memory_losses, run_forward_pass
from repr_jax.agents.train_state import TrainState
from repr_jax.data.labelled import LabelledBatch
from repr_jax.data.transitions import Trajectories
from repr_jax.losses.q_learning import compute_q_lambda_targets, squared_td_loss
from repr_jax.losses.retention import RetentionLoss
from repr_jax.utils.loops import record_steps
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import ApplyFn, Metrics, Params, PRNGKey, TrainFn


class PqnBatches(NamedTuple):
    """U mini-batches of B steps from a set of trajectories."""

    indices: jax.Array  # [U, B], into the T * N steps.
    actions: jax.Array  # [U, B]
    targets: jax.Array  # [U, B]
    valid_mask: jax.Array  # [U, B] bool. False for a truncated step.
    keys: PRNGKey  # [U], for the retention loss.


def pqn_train_step(
    state: TrainState,
    trajectories: Trajectories,
    key: PRNGKey,
    *,
    apply_fn: ApplyFn,
    optimizer: optax.GradientTransformation,
    discount: ArrayLike,
    trace_decay: ArrayLike,
    batch_size: int,
    epochs: int = 1,
    retention_loss: RetentionLoss | None = None,
    alpha: ArrayLike = 0.5,
    retention_weight: ArrayLike | None = None,
    train_fn: TrainFn | None = None,
) -> tuple[TrainState, Metrics]:
    """Computes Q(lambda) targets, then applies `epochs` epochs of shuffled mini-batch updates.

    Args:
        state: From `TrainState.create(params, optimizer)`, or an earlier step.
        trajectories: T steps of N environments.
        key: Shuffles the steps, and seeds `retention_loss`.
        apply_fn: `(params, observations [B, ...]) -> Q-values [B, A]`.
        optimizer: The optimizer that created `state`.
        discount: The discount factor, gamma.
        trace_decay: Lambda.
        batch_size: B, which must divide T * N.
        epochs: The number of passes over the steps. Each has its own order and the same targets.
        retention_loss: As in `dqn_train_step`.
        alpha: With `retention_loss`, the weight of the TD loss.
        retention_weight: The weight of `retention_loss`. Defaults to `1 - alpha`.
        train_fn: Replaces `apply_fn` in the loss, for dropout or batch normalisation.

    Returns:
        The state after `epochs` * T * N / B updates, and the means of the metrics of
        `add_retention_loss`.
    """
    batches = make_pqn_batches(
        state.params,
        trajectories,
        key,
        apply_fn=apply_fn,
        discount=discount,
        trace_decay=trace_decay,
        batch_size=batch_size,
        epochs=epochs,
    )
    state, metrics = apply_pqn_batches(
        state,
        trajectories.observations,
        batches,
        apply_fn=apply_fn,
        optimizer=optimizer,
        retention_loss=retention_loss,
        alpha=alpha,
        retention_weight=retention_weight,
        train_fn=train_fn,
    )
    return state, jax.tree.map(jnp.mean, metrics)


def make_pqn_batches(
    params: Params,
    trajectories: Trajectories,
    key: PRNGKey,
    *,
    apply_fn: ApplyFn,
    discount: ArrayLike,
    trace_decay: ArrayLike,
    batch_size: int,
    epochs: int,
) -> PqnBatches:
    """The first half of `pqn_train_step`: computes the targets, and shuffles the steps."""
    if trajectories.actions.size % batch_size:
        raise ValueError(
            f"batch_size must divide the {trajectories.actions.size} steps, got {batch_size}."
        )
    last_q_values = apply_fn(params, trajectories.last_observations)
    targets = compute_q_lambda_targets(
        trajectories.rewards,
        trajectories.terminated,
        trajectories.truncated,
        jnp.concatenate([trajectories.q_values, last_q_values[None]]).max(axis=-1),
        discount,
        trace_decay,
    )
    epoch_keys = [key, *(derive_key(key, "epoch", epoch) for epoch in range(1, epochs))]
    orders = [jax.random.permutation(epoch_key, targets.size) for epoch_key in epoch_keys]
    indices = jnp.concatenate(orders).reshape(-1, batch_size)
    return PqnBatches(
        indices=indices,
        actions=jnp.ravel(trajectories.actions)[indices],
        targets=jnp.ravel(targets)[indices],
        valid_mask=~jnp.ravel(trajectories.truncated)[indices],
        keys=jax.random.split(derive_key(key, "retention"), len(indices)),
    )


def apply_pqn_batches(
    state: TrainState,
    observations: jax.Array,
    batches: PqnBatches,
    *,
    apply_fn: ApplyFn,
    optimizer: optax.GradientTransformation,
    retention_loss: RetentionLoss | None = None,
    alpha: ArrayLike = 0.5,
    retention_weight: ArrayLike | None = None,
    train_fn: TrainFn | None = None,
) -> tuple[TrainState, Metrics]:
    """The second half of `pqn_train_step`: U updates on [T, N, ...] steps, and [U] metrics."""
    observations = jax.lax.collapse(observations, 0, 2)

    def update(state: TrainState, batch: PqnBatches) -> tuple[TrainState, Metrics]:
        def compute_loss(params: Params) -> LossOutputs:
            steps = LabelledBatch(observations[batch.indices], batch.actions)
            forward = run_forward_pass(
                state, params, steps, batch.keys, apply_fn, train_fn, retention_loss=retention_loss
            )
            loss = squared_td_loss(forward.outputs, batch.actions, batch.targets, batch.valid_mask)
            return add_memory_losses(
                loss, forward, state.hooks, retention_loss, alpha, retention_weight
            )

        gradients, (metrics, forward) = jax.grad(compute_loss, has_aux=True)(state.params)
        return state.apply_gradients(gradients, optimizer, forward), metrics

    return record_steps(update, state, batches, len(batches.keys))
