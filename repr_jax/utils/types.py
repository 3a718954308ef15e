"""Named types. Importing them does not import JAX."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jax

type PyTree = Any
"""Any nesting of arrays that `jax.tree` can traverse."""

type Params = PyTree
"""The trainable parameters of a network."""

type PRNGKey = jax.Array
"""A key from `jax.random.key`."""

type Metrics = dict[str, Any]
"""Scalar arrays or floats, by name."""

type ApplyFn = Callable[[Params, jax.Array], Any]
"""`(params, inputs [B, ...]) -> outputs [B, ...]`. `Any` admits a Flax module's `apply`."""

type TrainFn = Callable[[Params, jax.Array, PRNGKey], Any]
"""`(params, inputs [B, ...], key) -> (outputs [B, ...], collections)`: a network in training mode.
`collections` has the new value of each entry of `params` that no gradient trains, and may have
Flax's "intermediates"."""

type Step = Callable[[PyTree, PRNGKey], tuple[PyTree, Metrics]]
"""`(state, key) -> (state, metrics)`."""

type JsonValue = Any
"""A value that `json.dumps` accepts."""

type JsonDict = dict[str, JsonValue]
"""A JSON object, such as the content of results.json."""

type FlatConfig = dict[str, Any]
"""Config values by dotted key, such as `{"ltm.alpha": 0.55}`."""
