"""Checks of what a generator's methods return, by tracing, so that a fault precedes training."""

import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from repr_jax.data.specs import Spec
from repr_jax.memories.protocols import Batch, Context, Generator, GeneratorState
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import PRNGKey, PyTree

type Samples = tuple[jax.Array, jax.Array | None]
"""[N, *spec.shape] items, and their [N] labels if the generator is class-conditional."""


def check_generator(
    generator: Generator,
    state: GeneratorState,
    config: FrozenConfigDict,
    spec: Spec,
    context: Context,
    key: PRNGKey,
) -> None:
    """Checks a generator against the `Generator` protocol.

    Args:
        generator: The generator of `config`.
        state: The result of its `init`.
        config: The run's config.
        spec: The items that it must generate.
        context: Passed to its methods.
        key: Passed to its methods.

    Raises:
        UserError: If a method returns the wrong type, shape or dtype.
    """

    def make_error(method: str, expected: str, actual: PyTree) -> UserError:
        return UserError(
            f"The {method} method of {config.generator.kind!r} must return {expected}, not"
            f" {describe_tree(actual)}."
        )

    if not isinstance(state, GeneratorState):
        raise make_error("init", "a GeneratorState", state)
    batch_size = config.generator.batch_size
    items = spec.zeros(batch_size)
    samples = jax.eval_shape(lambda: generator.sample(state.weights, context, key, batch_size))
    labels = jnp.zeros(batch_size, int) if spec.labelled else None
    if describe_tree(samples) not in map(describe_tree, (items, (items, None), (items, labels))):
        expected = f"{describe_tree(items)} for count={batch_size}"
        if spec.labelled:
            expected += f", or a tuple of that and {describe_tree(labels)} labels"
        raise make_error("sample", expected, samples)

    batch = Batch(items, jnp.ones(batch_size, bool), labels)
    result = jax.eval_shape(generator.step, state, batch, context, key)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise make_error("step", "a tuple of the state and a dict of metrics", result)
    if describe_tree(result[0]) != describe_tree(state):
        raise make_error("step", f"a state like that of init, {describe_tree(state)}", result[0])


def split_samples(samples: jax.Array | Samples) -> Samples:
    """Returns the items and the labels, or None, in the result of `Generator.sample`."""
    return samples if isinstance(samples, tuple) else (samples, None)


def describe_tree(tree: PyTree) -> str:
    """Formats a pytree with each array as its dtype and shape, such as `uint8[2,10,10,1]`."""

    def describe_leaf(leaf: PyTree) -> str:
        is_array = hasattr(leaf, "dtype") or isinstance(leaf, int | float)
        return jax.typeof(leaf).str_short() if is_array else f"a {type(leaf).__name__}"

    description = jax.tree.map(describe_leaf, tree)
    return str(description).replace("'", "").replace("~", "")
