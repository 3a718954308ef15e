"""PackNet (Mallya and Lazebnik, 2018): each task trains the free weights, and keeps the largest."""

import dataclasses
import math
from typing import Self, cast

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.flatten_util import ravel_pytree
from ml_collections import FrozenConfigDict

from repr_jax.config.schema import flatten_config
from repr_jax.data.items import Items
from repr_jax.data.specs import Spec
from repr_jax.memories.footprints import Workload
from repr_jax.memories.protocols import Context, Fit, ForwardPass, Hooks, Update
from repr_jax.networks.classifier_model import Classifier
from repr_jax.networks.dense_layers import get_layer, replace_layer
from repr_jax.networks.model import Model
from repr_jax.utils.errors import UserError
from repr_jax.utils.trees import count_bytes
from repr_jax.utils.types import FlatConfig, Params, PRNGKey, PyTree


class PackNetHooks(Hooks):
    """Trains, prunes after `prune_step` updates, and retrains. Masks are trees like the parameters.

    Attributes:
        trainable: True where no earlier task uses the parameter.
        prunable: True for the trainable weights, other than those of a task's own head.
        pruned: True for the weights that are held at zero, which later tasks may use.
        prune_step: Scalar int. The number of updates before pruning.
        prune_fraction: The fraction of each layer's prunable weights that is pruned.
    """

    trainable: Params
    prunable: Params
    pruned: Params
    prune_step: jax.Array
    prune_fraction: float = struct.field(pytree_node=False)

    def transform_gradients(self, gradients: Params, forward: ForwardPass, key: PRNGKey) -> Params:
        """Excludes the other parameters from the optimizer's gradient clipping."""
        return jax.tree.map(
            lambda trainable, pruned, gradient: jnp.where(trainable & ~pruned, gradient, 0),
            *(self.trainable, self.pruned, gradients),
        )

    def mask_updates(self, updates: Params, forward: ForwardPass) -> Params:
        """Also cancels momentum and weight decay."""
        updates = _apply_mask(self.trainable, updates)
        return jax.tree.map(
            lambda pruned, param, update: jnp.where(pruned, -param, update),
            *(self.pruned, forward.params, updates),
        )

    def observe_update(self, update: Update, key: PRNGKey) -> Self:
        def prune_layer(prunable: jax.Array, pruned: jax.Array, weights: jax.Array) -> jax.Array:
            # If nothing depended on `pruned`, XLA would hoist the sort out of the loop below.
            prunable &= ~pruned
            ranks = jnp.where(prunable, jnp.abs(weights), jnp.inf).ravel().argsort().argsort()
            return ranks.reshape(weights.shape) < jnp.floor(self.prune_fraction * prunable.sum())

        def prune(index: jax.Array, pruned: Params) -> Params:
            return jax.tree.map(prune_layer, self.prunable, pruned, update.forward.params)

        # Mapped over seeds, `lax.cond` would sort in every update. A loop of 0 or 1 steps does not.
        is_due = jnp.int32(update.step + 1 == self.prune_step)
        return self.replace(pruned=jax.lax.fori_loop(0, is_due, prune, self.pruned))


class PackNetState(struct.PyTreeNode):
    """Each task's row of a bit mask over the parameters, and of the running statistics, if any."""

    masks: jax.Array
    collections: Params


@dataclasses.dataclass(frozen=True)
class PackNetMemory:
    """`memory.kind=packnet`.

    A mask includes the earlier tasks' weights. Only weights are pruned, so the first task's mask
    freezes the biases and the normalisation's scales. A revisit takes more weights, and replaces
    its row.
    """

    config: FrozenConfigDict
    spec: Spec
    uses_items = False

    def init(self, context: Context, key: PRNGKey) -> PackNetState:
        self._check_config()
        mask = jnp.zeros(_count_mask_bytes(context.ltm.params), jnp.uint8)
        return jax.tree.map(lambda row: row[None][:0], _make_row(mask, context.ltm))

    def make_hooks(self, state: PackNetState, context: Context, key: PRNGKey) -> PackNetHooks:
        config, ltm = self.config.memory.packnet, context.ltm
        trainable = _unpack_mask(~jnp.bitwise_or.reduce(state.masks), ltm.params)
        prunable = jax.tree.map(lambda mask: mask & (mask.ndim > 1), trainable)
        for name in state.collections:
            prunable[name] = optax.tree.zeros_like(prunable[name])
            trainable[name] = optax.tree.ones_like(trainable[name])
        if isinstance(ltm, Classifier) and (path := ltm.network.output_path):
            heads = jnp.array([(head.start, head.stop) for head in ltm.network.heads.ranges])
            start, stop = heads[context.task]
            outputs = jnp.arange(ltm.network.heads.capacity[0])
            empty_masks = optax.tree.zeros_like(get_layer(prunable, path))
            is_in_head = (start <= outputs) & (outputs < stop)
            head_masks = jax.tree.map(lambda mask: mask | is_in_head, empty_masks)
            prunable = replace_layer(prunable, path, empty_masks)
            trainable = replace_layer(trainable, path, head_masks)
        prune_step = max(int((1 - config.retrain_fraction) * context.update_count), 1)
        pruned = optax.tree.zeros_like(trainable)
        return PackNetHooks(
            trainable, prunable, pruned, jnp.int32(prune_step), config.prune_fraction
        )

    def retention(self, state: PackNetState, context: Context, key: PRNGKey) -> None:
        return None

    def remember(
        self, state: PackNetState, context: Context, items: Items, fit: Fit, key: PRNGKey
    ) -> PackNetState:
        mask = jnp.packbits(~ravel_pytree(cast(PackNetHooks, context.hooks).pruned)[0])
        task = int(cast(jax.Array, context.distinct_task))
        return jax.tree.map(
            lambda rows, row: jnp.concatenate([rows[:task], row[None], rows[task + 1 :]]),
            *(state, _make_row(mask, context.ltm)),
        )

    def recall(self, state: PackNetState, context: Context, key: PRNGKey, count: int) -> None:
        return None

    def estimate_bytes(self, workload: Workload) -> int:
        ltm = workload.context.ltm
        row_bytes = _count_mask_bytes(ltm.params) + count_bytes(_make_row(None, ltm))
        return workload.visit_count * row_bytes

    def get_task_params(self, state: PackNetState, params: Params, task: int) -> Params:
        if task >= len(state.masks):
            return params
        row = jax.tree.map(lambda rows: rows[task], state)
        return _apply_mask(_unpack_mask(row.masks, params), params) | row.collections

    def _check_config(self) -> None:
        """The masks are those of the last update, and the task of every input must be known."""
        config = flatten_config(self.config.to_dict())
        required_values: FlatConfig = {
            "data.scenario": "task",
            "ltm.patience": "never",
            "ltm.joint": False,
            "ltm.network.task_gains": False,
        }
        if config["domain"] == "games":
            required_values = {f"{'ltm' if config['dual_memory'] else 'stm'}.best_window": False}
        for key, value in required_values.items():
            if config[key] != value:
                raise UserError(f"PackNet needs {key}={value}, got {config[key]}.")


def _make_row(mask: PyTree, ltm: Model) -> PackNetState:
    return PackNetState(mask, {name: ltm.params[name] for name in ltm.network.collection_names})


def _count_mask_bytes(params: Params) -> int:
    return math.ceil(sum(leaf.size for leaf in jax.tree.leaves(params)) / 8)


@jax.jit
def _unpack_mask(bits: jax.Array, params: Params) -> Params:
    flat_mask, unravel = ravel_pytree(optax.tree.zeros_like(params, dtype=bool))
    return unravel(jnp.unpackbits(bits, count=len(flat_mask)).astype(bool))


@jax.jit
def _apply_mask(mask: Params, tree: Params) -> Params:
    return jax.tree.map(lambda is_set, array: jnp.where(is_set, array, 0), mask, tree)
