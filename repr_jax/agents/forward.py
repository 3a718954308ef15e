"""The parts of a train step's loss that every step shares: the forward pass, and retention."""

from typing import Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from repr_jax.agents.hooks import ForwardPass, Hooks, remove_hook_params
from repr_jax.agents.train_state import TrainState
from repr_jax.data.labelled import LabelledBatch
from repr_jax.losses.retention import RetentionLoss, add_retention_loss
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import ApplyFn, Metrics, Params, PRNGKey, TrainFn

type LossOutputs = tuple[jax.Array, tuple[Metrics, ForwardPass]]
"""A scalar loss and its auxiliary outputs, for `jax.grad(..., has_aux=True)`."""


@runtime_checkable
class ReplayLoss(Protocol):
    """A retention loss whose batch can join the new task's forward pass.

    It does so if `shares_forward_pass` is true. Batch normalisation needs that: on a separate pass,
    the running statistics would be those of the new task alone.
    """

    @property
    def shares_forward_pass(self) -> bool: ...

    def sample_batch(self, key: PRNGKey) -> LabelledBatch:
        """Returns [R, ...] inputs, and their targets."""

    def compute_loss(self, outputs: jax.Array, batch: LabelledBatch) -> jax.Array:
        """Returns the scalar loss of the network's [R, A] outputs on `batch`."""


def run_forward_pass(
    state: TrainState,
    params: Params,
    batch: LabelledBatch,
    key: PRNGKey | None,
    apply_fn: ApplyFn,
    train_fn: TrainFn | None = None,
    items: jax.Array | None = None,
    retention_loss: RetentionLoss | None = None,
) -> ForwardPass:
    """Applies the network to a batch and to the hooks' replay batch, as one batch.

    Args:
        state: Gives the hooks.
        params: The parameters being differentiated.
        batch: The new task's [B, ...] inputs, and their labels, target outputs or actions.
        key: The update's key. With None, it is made from `state.step`.
        apply_fn: `(params, inputs) -> outputs`.
        train_fn: Replaces `apply_fn` for a network with dropout or batch normalisation.
        items: The inputs before augmentation, if there was any.
        retention_loss: If it is a `ReplayLoss` that shares the pass, its batch is added too.

    Returns:
        The pass, for `add_memory_losses` and `TrainState.apply_gradients`.
    """
    batch = LabelledBatch(*batch)  # A caller may give a plain pair.
    key = jax.random.key(state.step) if key is None else key
    replay = state.hooks.sample_replay(derive_key(key, "replay"))
    inputs = batch.inputs if replay is None else jnp.concatenate([batch.inputs, replay.inputs])
    row_count, replay_loss, retention = len(inputs), None, None
    if isinstance(retention_loss, ReplayLoss) and retention_loss.shares_forward_pass:
        replay_loss, retention_batch = retention_loss, retention_loss.sample_batch(key)
        inputs = jnp.concatenate([inputs, retention_batch.inputs])
    if train_fn is None:
        outputs, collections = apply_fn(params, inputs), {}
    else:
        outputs, collections = train_fn(params, inputs, derive_key(key, "dropout"))
    collections = dict(collections)
    activations = tuple(collections.pop("intermediates", {}).get("activations", ()))
    if replay_loss is not None:
        retention = replay_loss.compute_loss(outputs[row_count:], retention_batch)
        outputs, activations = jax.tree.map(lambda x: x[:row_count], (outputs, activations))
    replay_outputs = None
    if replay is not None:
        outputs, replay_outputs = jnp.split(outputs, [len(batch.inputs)])
    items = batch.inputs if items is None else items
    return ForwardPass(
        params, items, *batch, outputs, replay, replay_outputs, activations, collections, key
    ).replace(retention=retention)


def add_memory_losses(
    loss: jax.Array,
    forward: ForwardPass,
    hooks: Hooks,
    retention_loss: RetentionLoss | None,
    alpha: ArrayLike,
    retention_weight: ArrayLike | None,
) -> LossOutputs:
    """Passes the new task's `loss` through `hooks.compute_loss`, then `add_retention_loss`."""
    loss, hook_metrics = hooks.compute_loss(loss, forward, derive_key(forward.key, "loss"))
    if (retention := forward.retention) is not None:
        retention_loss = lambda params, key: retention  # noqa: E731
    # A retention loss may compare them with the previous LTM's.
    params = remove_hook_params(forward.params)
    loss, metrics = add_retention_loss(
        loss, retention_loss, params, forward.key, alpha, retention_weight
    )
    return loss, (hook_metrics | metrics, forward)
