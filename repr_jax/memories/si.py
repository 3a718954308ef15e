"""Synaptic intelligence (Zenke, Poole and Ganguli, 2017)."""

import dataclasses
from typing import Self, cast

import jax
import jax.numpy as jnp
import optax
from ml_collections import FrozenConfigDict

from repr_jax.data.items import Items
from repr_jax.data.specs import Spec
from repr_jax.memories.ewc import EwcPenalty
from repr_jax.memories.protocols import Context, Fit, Hooks, Update
from repr_jax.utils.types import Params, PRNGKey


class SiHooks(Hooks):
    """Integrates each parameter's contribution to the decrease in the loss (its equation 3)."""

    initial_params: Params
    contributions: Params

    def observe_update(self, update: Update, key: PRNGKey) -> Self:
        increases = optax.tree.mul(update.gradients, update.updates)
        return self.replace(contributions=optax.tree.sub(self.contributions, increases))


@dataclasses.dataclass(frozen=True)
class SiMemory:
    """`memory.kind=si`. Its state is each parameter's importance (the paper's equation 5)."""

    config: FrozenConfigDict
    spec: Spec
    uses_items = False

    def init(self, context: Context, key: PRNGKey) -> Params:
        return optax.tree.zeros_like(context.ltm.params)

    def make_hooks(self, state: Params, context: Context, key: PRNGKey) -> SiHooks:
        return SiHooks(context.ltm.params, optax.tree.zeros_like(state))

    def retention(self, state: Params, context: Context, key: PRNGKey) -> EwcPenalty:
        coefficients = optax.tree.scale(self.config.memory.si.strength, state)
        return EwcPenalty(coefficients, context.ltm.params, jnp.zeros(()))

    def remember(
        self, state: Params, context: Context, items: Items, fit: Fit, key: PRNGKey
    ) -> Params:
        hooks, damping = cast(SiHooks, context.hooks), self.config.memory.si.damping
        changes = optax.tree.sub(context.ltm.params, hooks.initial_params)
        return jax.tree.map(
            lambda total, contribution, change: total + contribution / (change**2 + damping),
            state,
            hooks.contributions,
            changes,
        )

    def recall(self, state: Params, context: Context, key: PRNGKey, count: int) -> None:
        return None
