"""Elastic weight consolidation (equations 2.7 and 2.8), and its online form (2.10 and 2.11)."""

import dataclasses

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.flatten_util import ravel_pytree
from ml_collections import FrozenConfigDict

from repr_jax.data.items import Items
from repr_jax.data.specs import Spec
from repr_jax.memories.footprints import SUBSET_COPIES, MemoryFootprint, Workload
from repr_jax.memories.protocols import Context, Fit
from repr_jax.networks.fisher import compute_fisher_diagonal
from repr_jax.utils.footprint import Footprint
from repr_jax.utils.trees import count_bytes
from repr_jax.utils.types import Params, PRNGKey
from repr_jax.utils.workspace import estimate_workspace


class EwcState(struct.PyTreeNode):
    """The Fisher diagonal and the flattened parameters of each penalty, as [penalties, params]."""

    fishers: jax.Array
    weights: jax.Array


class EwcPenalty(struct.PyTreeNode):
    """The sum of all penalties as one quadratic, so that its cost does not grow with the tasks.

    Attributes:
        coefficients: A tree like the parameters.
        centre: The parameters that minimise the sum.
        minimum: The scalar value of the sum there.
    """

    coefficients: Params
    centre: Params
    minimum: jax.Array

    @classmethod
    def from_state(cls, state: EwcState, strength: float, template: Params) -> "EwcPenalty":
        """Returns the penalty with weight `strength` (lambda), for parameters like `template`."""
        coefficients = strength / 2 * state.fishers
        total = coefficients.sum(axis=0)
        centre = jnp.sum(coefficients / jnp.where(total > 0, total, 1) * state.weights, axis=0)
        minimum = jnp.sum(coefficients * (state.weights - centre) ** 2)
        _, unravel = ravel_pytree(template)
        return cls(unravel(total), unravel(centre), minimum)

    def __call__(self, params: Params, key: PRNGKey) -> jax.Array:
        terms = jax.tree.map(
            lambda coefficient, centre, param: coefficient * (param - centre) ** 2,
            self.coefficients,
            self.centre,
            params,
        )
        return self.minimum + optax.tree.sum(terms)


@dataclasses.dataclass(frozen=True)
class EwcMemory:
    """`memory.kind=ewc`: stores a Fisher diagonal and the parameters of each task, so it grows."""

    config: FrozenConfigDict
    spec: Spec

    def init(self, context: Context, key: PRNGKey) -> EwcState:
        empty = jnp.zeros((0, optax.tree.size(context.ltm.params)))
        return EwcState(empty, empty)

    def retention(self, state: EwcState, context: Context, key: PRNGKey) -> EwcPenalty:
        return EwcPenalty.from_state(state, self.config.memory.ewc.strength, context.ltm.params)

    def remember(
        self, state: EwcState, context: Context, items: Items, fit: Fit, key: PRNGKey
    ) -> EwcState:
        sample = items.sample(key, self.config.memory.ewc.fisher_items)
        has_softmax = self.spec.labelled or self.config.ltm.target == "policy"
        fisher = compute_fisher_diagonal(context.ltm, sample, has_softmax)
        rows = (ravel_pytree(tree)[0][None] for tree in (fisher, context.ltm.params))
        return self.merge_states(state, EwcState(*rows))

    def recall(self, state: EwcState, context: Context, key: PRNGKey, count: int) -> None:
        return None

    def estimate_bytes(self, workload: Workload) -> MemoryFootprint:
        ltm, item_count = workload.context.ltm, self.config.memory.ewc.fisher_items
        ltm_bytes = count_bytes(ltm)
        size, previous_size = (
            2 * ltm_bytes * self._count_penalties(workload.visit_count - age) for age in (0, 1)
        )
        workspace = estimate_workspace(
            lambda ltm: compute_fisher_diagonal(ltm, self.spec.zeros(item_count), softmax=True), ltm
        )
        buffers = {
            "ltm.network": 4 * ltm_bytes,
            "memory.ewc.fisher_items or ltm.network": workspace,
            "memory.ewc.fisher_items": SUBSET_COPIES * item_count * workload.item_bytes,
        }
        return MemoryFootprint(
            state=Footprint({"ltm.network": size}),
            previous_state=Footprint({"ltm.network": previous_size}),
            retention=Footprint(buffers={"ltm.network": 2 * previous_size + 4 * ltm_bytes}),
            remember=Footprint(buffers=buffers),
        )

    def _count_penalties(self, visit_count: int) -> int:
        return visit_count

    def merge_states(self, old: EwcState, new: EwcState) -> EwcState:
        """Returns the state with the newest task's penalty added."""
        return jax.tree.map(lambda *rows: jnp.concatenate(rows), old, new)


class OnlineEwcMemory(EwcMemory):
    """`memory.kind=online_ewc`: the newest parameters, and a decayed sum of normalised Fishers."""

    def _count_penalties(self, visit_count: int) -> int:
        return 1

    def merge_states(self, old: EwcState, new: EwcState) -> EwcState:
        value_range = jnp.ptp(new.fishers)
        normalised = (new.fishers - new.fishers.min()) / jnp.where(value_range > 0, value_range, 1)
        decayed = self.config.memory.ewc.decay * old.fishers.sum(axis=0)
        return EwcState(decayed + normalised, new.weights)
