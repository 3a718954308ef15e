"""Conversion between a Flax module's variables and the single tree of `Model.params`.

The tree is the "params" collection, with each other collection as a top-level entry under its own
name. A snapshot, a target network or a copy of the tree then includes the running statistics.
"""

from collections.abc import Collection, Mapping

import flax.linen as nn
import jax

from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import Params, PRNGKey, PyTree


def merge_variables(variables: Mapping[str, PyTree]) -> Params:
    """Converts the result of a module's `init` to one tree."""
    collections = dict(nn.meta.unbox(variables))
    return collections.pop("params") | collections


def split_variables(params: Params, collection_names: Collection[str]) -> dict[str, PyTree]:
    """Inverts `merge_variables`. No gradient flows to the collections in `collection_names`."""
    collections = {name: jax.lax.stop_gradient(params[name]) for name in collection_names}
    trainable = {name: value for name, value in params.items() if name not in collections}
    return {"params": trainable, **collections}


def make_rngs(key: PRNGKey) -> dict[str, PRNGKey]:
    """Returns the `rngs` of training mode. Flax draws any other stream from "params"."""
    return {"dropout": key, "params": derive_key(key, "params")}
