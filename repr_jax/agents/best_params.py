"""Model selection: the parameters with the lowest loss so far."""

from typing import Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.typing import ArrayLike

from repr_jax.utils.trees import copy_tree
from repr_jax.utils.types import Params


class BestParams(struct.PyTreeNode):
    """The best parameters offered to `update`, and their scalar loss."""

    params: Params
    loss: jax.Array

    @classmethod
    def create(cls, params: Params) -> Self:
        """Returns a copy of `params` with an infinite loss."""
        return cls(copy_tree(params), jnp.full((), jnp.inf, jnp.float32))

    def update(self, params: Params, loss: ArrayLike, replace_on_tie: bool = True) -> Self:
        """Returns a copy of `params` and `loss` if that loss is lower. A NaN never is."""
        is_better = loss <= self.loss if replace_on_tie else loss < self.loss
        return optax.tree.where(is_better, self.replace(params=params, loss=loss), self)
