"""The train step of the short-term memory (STM): a DQN (section 4.1.1; Mnih et al., 2015)."""

from typing import Self

import jax
import optax
from jax.typing import ArrayLike

from repr_jax.agents.forward import LossOutputs, add_memory_losses, run_forward_pass
from repr_jax.agents.train_state import TrainState
from repr_jax.data.labelled import LabelledBatch
from repr_jax.data.transitions import Transitions
from repr_jax.losses.q_learning import compute_td_targets, squared_td_loss
from repr_jax.losses.retention import RetentionLoss
from repr_jax.utils.trees import copy_tree
from repr_jax.utils.types import ApplyFn, Metrics, Params, PRNGKey, PyTree, TrainFn


class DqnTrainState(TrainState):
    """A `TrainState` with the parameters of the target network."""

    target_params: Params

    @classmethod
    def create(
        cls, params: Params, optimizer: optax.GradientTransformation, **fields: PyTree
    ) -> Self:
        """Returns the state before any update, with a target network equal to `params`."""
        return super().create(params, optimizer, target_params=copy_tree(params), **fields)


def dqn_train_step(
    state: DqnTrainState,
    transitions: Transitions,
    key: PRNGKey | None = None,
    *,
    apply_fn: ApplyFn,
    optimizer: optax.GradientTransformation,
    discount: ArrayLike,
    target_update_period: int,
    retention_loss: RetentionLoss | None = None,
    alpha: ArrayLike = 0.5,
    retention_weight: ArrayLike | None = None,
    train_fn: TrainFn | None = None,
) -> tuple[DqnTrainState, Metrics]:
    """Applies one Q-learning update (equations 2.5 and 2.6).

    Args:
        state: From `DqnTrainState.create(params, optimizer)`, or an earlier step.
        transitions: A batch of B transitions.
        key: Seeds `retention_loss`, `train_fn` and the hooks. By default, `state.step` does.
        apply_fn: `(params, observations [B, ...]) -> Q-values [B, A]`.
        optimizer: The optimizer that created `state`.
        discount: The discount factor, gamma.
        target_update_period: The number of updates between copies to the target network.
        retention_loss: `(params, key) -> scalar`, for a DQN that must retain earlier tasks itself.
            An STM has none.
        alpha: With `retention_loss`, the weight of the TD loss.
        retention_weight: The weight of `retention_loss`. Defaults to `1 - alpha`.
        train_fn: Replaces `apply_fn` in the loss, for dropout or batch normalisation.

    Returns:
        The new state, and the metrics of `add_retention_loss`.
    """
    next_q_values = apply_fn(state.target_params, transitions.next_observations)
    targets = compute_td_targets(
        transitions.rewards, transitions.terminated, next_q_values, discount
    )

    def compute_loss(params: Params) -> LossOutputs:
        batch = LabelledBatch(transitions.observations, transitions.actions)
        forward = run_forward_pass(
            state, params, batch, key, apply_fn, train_fn, retention_loss=retention_loss
        )
        loss = squared_td_loss(
            forward.outputs, transitions.actions, targets, transitions.valid_mask
        )
        return add_memory_losses(
            loss, forward, state.hooks, retention_loss, alpha, retention_weight
        )

    gradients, (metrics, forward) = jax.grad(compute_loss, has_aux=True)(state.params)
    state = state.apply_gradients(gradients, optimizer, forward)
    target_params = optax.periodic_update(
        state.params, state.target_params, state.step, target_update_period
    )
    return state.replace(target_params=target_params), metrics
