"""PRNG keys derived from a path, so that a resumed run generates the same random numbers."""

import zlib

import jax

from repr_jax.utils.types import PRNGKey


def derive_key(key: PRNGKey, *path: str | int | jax.Array) -> PRNGKey:
    """Folds each component of `path` into `key`, in order.

    Args:
        key: The parent key.
        *path: Names and indices, such as `"ltm", step`. A string is folded in as its CRC-32, and
            an index may be traced.

    Returns:
        A key that depends only on `key` and `path`.
    """
    for component in path:
        data = zlib.crc32(component.encode()) if isinstance(component, str) else component
        key = jax.random.fold_in(key, data)
    return key
