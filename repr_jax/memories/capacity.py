"""`memory.capacity`: the size of a buffer, as a count, in bytes, or as large as the generator."""

from ml_collections import FrozenConfigDict

from repr_jax.config.byte_sizes import parse_byte_size
from repr_jax.data.specs import Spec
from repr_jax.memories.plugins import count_generator_bytes
from repr_jax.memories.protocols import Context
from repr_jax.utils.errors import UserError


def get_byte_budget(config: FrozenConfigDict, spec: Spec, context: Context) -> int | None:
    """Returns the bytes that `memory.capacity` allows, or None if it is a count of examples."""
    if config.memory.capacity == "generator":
        return count_generator_bytes(config, spec, context)
    return parse_byte_size(config.memory.capacity)


def get_capacity(
    config: FrozenConfigDict, spec: Spec, context: Context, example_bytes: int, fixed_bytes: int = 0
) -> int:
    """Returns the number of examples that fit, given the bytes of one with all stored beside it.

    `fixed_bytes` are those of the buffer itself, such as a counter.

    Raises:
        UserError: If not even one fits.
    """
    budget = get_byte_budget(config, spec, context)
    if budget is None:
        return config.memory.capacity
    if budget - fixed_bytes < example_bytes:
        raise UserError(
            f"memory.capacity={config.memory.capacity} allows {budget:,} bytes, and one example"
            f" takes {example_bytes:,}. Set it to a count, or to a larger size."
        )
    return (budget - fixed_bytes) // example_bytes
