"""The train step of IMPALA's actor-critic (Espeholt et al., 2018), and its learner."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from repr_jax.agents.forward import LossOutputs, add_memory_losses, run_forward_pass
from repr_jax.agents.learner import RolloutLearner
from repr_jax.agents.train_state import TrainState
from repr_jax.config.schema import SCHEMA
from repr_jax.data.labelled import LabelledBatch
from repr_jax.data.transitions import Unrolls
from repr_jax.losses.retention import RetentionLoss
from repr_jax.losses.vtrace import vtrace_loss
from repr_jax.utils.types import ApplyFn, Metrics, Params, PRNGKey, TrainFn


def vtrace_train_step(
    state: TrainState,
    unrolls: Unrolls,
    key: PRNGKey | None = None,
    *,
    apply_fn: ApplyFn,
    optimizer: optax.GradientTransformation,
    critic_weight: ArrayLike = 0.25,
    entropy_weight: ArrayLike = 0.01,
    retention_loss: RetentionLoss | None = None,
    alpha: ArrayLike = 0.5,
    retention_weight: ArrayLike | None = None,
    train_fn: TrainFn | None = None,
) -> tuple[TrainState, Metrics]:
    """Applies one update to the actor and the critic, corrected for the behaviour policy.

    Args:
        state: From `TrainState.create(params, optimizer)`, or an earlier step.
        unrolls: T steps of N environments, from any behaviour policy.
        key: As in `dqn_train_step`.
        apply_fn: `(params, observations [B, ...]) -> [B, A + 1]`: action logits, then the value.
        optimizer: The optimizer that created `state`.
        critic_weight: The weight of the squared error of the value.
        entropy_weight: The weight of the entropy bonus.
        retention_loss: As in `dqn_train_step`.
        alpha: With `retention_loss`, the weight of the V-trace loss.
        retention_weight: The weight of `retention_loss`. Defaults to `1 - alpha`.
        train_fn: Replaces `apply_fn` in the loss, for dropout or batch normalisation.

    Returns:
        The new state, and the metrics of `add_retention_loss`.
    """
    batch = LabelledBatch(
        jax.lax.collapse(unrolls.observations[:-1], 0, 2), unrolls.actions.ravel()
    )
    last_outputs = apply_fn(state.params, unrolls.observations[-1])

    def compute_loss(params: Params) -> LossOutputs:
        forward = run_forward_pass(
            state, params, batch, key, apply_fn, train_fn, retention_loss=retention_loss
        )
        outputs = jnp.concatenate([forward.outputs, last_outputs]).reshape(-1, *last_outputs.shape)
        loss = vtrace_loss(outputs, unrolls, critic_weight, entropy_weight)
        return add_memory_losses(
            loss, forward, state.hooks, retention_loss, alpha, retention_weight
        )

    gradients, (metrics, forward) = jax.grad(compute_loss, has_aux=True)(state.params)
    return state.apply_gradients(gradients, optimizer, forward), metrics


class VtraceLearner(RolloutLearner):
    """`stm.learner=vtrace`."""

    actor_critic = True

    def update(
        self, state: TrainState, unrolls: Unrolls, key: PRNGKey, **step_arguments: Any
    ) -> tuple[TrainState, Metrics]:
        stm = self.config.stm
        section = stm.get("vtrace", stm.get("options", {}))  # A subclass has only `stm.options`.
        weights = {
            name: section.get(name, SCHEMA["games"][f"stm.vtrace.{name}"].default)
            for name in ("critic_weight", "entropy_weight")
        }
        return vtrace_train_step(state, unrolls, key, **weights, **step_arguments)
