"""Model selection by window (section 4.2.3): a phase ends with the weights of its best window."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct

from repr_jax.agents.best_params import BestParams
from repr_jax.utils.types import Params


class WindowSelection(struct.PyTreeNode):
    """The parameters after the window with the lowest mean loss, and the current window's sums."""

    best: BestParams
    loss_sum: jax.Array
    count: jax.Array

    @classmethod
    def create(cls, params: Params) -> "WindowSelection":
        """Returns the selection before any window. `params` is only a template."""
        return cls(BestParams.create(params), jnp.zeros(()), jnp.zeros(()))

    def add_losses(self, losses: np.ndarray) -> "WindowSelection":
        """Adds losses, or negated scores, to the current window."""
        return self.replace(loss_sum=self.loss_sum + losses.sum(), count=self.count + losses.size)

    def close_window(self, params: Params) -> "WindowSelection":
        """Ends the current window, at `params`. An empty window is never selected."""
        best = self.best.update(params, self.loss_sum / self.count)
        return WindowSelection(best, jnp.zeros(()), jnp.zeros(()))

    def select_params(self, final_params: Params) -> Params:
        """Returns the best parameters, or `final_params` if every window was empty."""
        return optax.tree.where(jnp.isfinite(self.best.loss), self.best.params, final_params)
