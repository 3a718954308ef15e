"""The state that every train step updates."""

from typing import Self

import jax
import jax.numpy as jnp
import optax
from flax import struct

from repr_jax.agents.hooks import ForwardPass, Hooks, Update
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import Params, PyTree


class TrainState(struct.PyTreeNode):
    """Parameters and their optimizer state. It holds only arrays, so it can be saved and mapped.

    Attributes:
        step: Scalar int. The number of updates applied.
        params: The parameters.
        opt_state: The optimizer's state.
        hooks: Those of a continual-learning method. The default ones have no effect.
    """

    step: jax.Array
    params: Params
    opt_state: optax.OptState
    hooks: Hooks = struct.field(default_factory=Hooks, kw_only=True)

    @classmethod
    def create(
        cls, params: Params, optimizer: optax.GradientTransformation, **fields: PyTree
    ) -> Self:
        """Returns the state before any update. `fields` are `hooks`, and those of a subclass."""
        return cls(jnp.zeros((), jnp.int32), params, optimizer.init(params), **fields)

    def apply_gradients(
        self,
        gradients: Params,
        optimizer: optax.GradientTransformation,
        forward: ForwardPass | None = None,
    ) -> Self:
        """Applies one update.

        Args:
            gradients: A tree like `params`.
            optimizer: The optimizer that created this state.
            forward: From `run_forward_pass`. With it, the hooks take part in the update, and its
                collections replace the entries of `params` that have their names.

        Returns:
            The new state.
        """
        hooks = self.hooks
        if forward is not None:
            key = derive_key(forward.key, "gradients")
            gradients = hooks.transform_gradients(gradients, forward, key)
            if forward.collections:
                gradients = gradients | optax.tree.zeros_like(forward.collections)
        updates, opt_state = optimizer.update(gradients, self.opt_state, self.params)
        if forward is not None:
            if forward.collections:
                old_collections = {name: self.params[name] for name in forward.collections}
                updates = updates | optax.tree.sub(forward.collections, old_collections)
            updates = hooks.mask_updates(updates, forward)
            update = Update(self.step, forward, gradients, updates)
            hooks = hooks.observe_update(update, derive_key(forward.key, "observe"))
        params = optax.apply_updates(self.params, updates)
        return self.replace(step=self.step + 1, params=params, opt_state=opt_state, hooks=hooks)
