"""Pytrees as flat dictionaries of named arrays, so that no stored file contains code."""

import io
import zipfile
from collections.abc import Iterable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from repr_jax.utils.errors import UserError
from repr_jax.utils.files import write_atomically
from repr_jax.utils.types import PyTree
from repr_jax.workdir.migrations import NamedArrays


def flatten_arrays(tree: PyTree) -> NamedArrays:
    """Returns the leaves by their dotted paths. Omits empty arrays, which Orbax cannot store."""
    leaves = jax.tree.leaves_with_path(tree)
    return {_format_path(path): _to_numpy(leaf) for path, leaf in leaves if np.size(leaf)}


def make_template[Tree](tree: Tree) -> Tree:
    """Returns a template for `restore_arrays` that holds none of the tree's large device arrays."""

    def drop_data(leaf: PyTree) -> PyTree:
        is_large = isinstance(leaf, jax.Array) and leaf.size and not _is_prng_key(leaf)
        return jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if is_large else leaf

    return jax.tree.map(drop_data, tree)


def restore_arrays[Tree](arrays: NamedArrays, template: Tree) -> Tree:
    """Inverts `flatten_arrays`.

    Args:
        arrays: The stored arrays. Every one must be a leaf of `template`.
        template: Gives the structure. The shapes are those stored.

    Returns:
        The tree, on the device but for the leaves that are NumPy arrays in `template`.

    Raises:
        UserError: If a non-empty leaf of `template` is not stored, or a stored array is not read.
    """
    unread_names = set(arrays)

    def restore_leaf(path: jax.tree_util.KeyPath, leaf: PyTree) -> PyTree:
        name = _format_path(path)
        if name not in arrays:
            if np.size(leaf):
                raise UserError(f"The stored state has no array {name!r}: other code wrote it.")
            return leaf
        unread_names.remove(name)
        if isinstance(leaf, np.ndarray):
            return arrays[name]
        array = jnp.array(arrays[name])
        if _is_prng_key(leaf):
            return jax.random.wrap_key_data(array, impl=jax.random.key_impl(leaf))
        return array

    tree = jax.tree.map_with_path(restore_leaf, template)
    check_all_read(unread_names)
    return tree


def pop_subtree[Tree](arrays: NamedArrays, root: str, template: Tree) -> Tree:
    """Removes the arrays under the top-level name `root` from `arrays`, and restores them."""
    names = [name for name in arrays if name.partition(".")[0] == root]
    return restore_arrays({name: arrays.pop(name) for name in names}, {root: template})[root]


def check_all_read(unread_names: Iterable[str]) -> None:
    """Raises `UserError` if there are any, since continuing would silently lose those arrays."""
    if names := sorted(unread_names):
        raise UserError(
            f"The stored state has an array {names[0]!r} that this code does not read"
            f" ({len(names)} in all): other code wrote it. Use the code in provenance.json."
        )


def save_npz(path: Path, tree: PyTree) -> None:
    """Writes the tree's arrays atomically."""
    archive = io.BytesIO()
    np.savez(archive, allow_pickle=False, **flatten_arrays(tree))
    write_atomically(path, archive.getvalue())


def load_npz(path: Path) -> NamedArrays:
    """Reads every array of the file. Raises `UserError` if it is missing or damaged."""
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(arrays)
    except (OSError, EOFError, ValueError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is missing or damaged: {error}") from error


def _format_path(path: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _is_prng_key(leaf: object) -> bool:
    return isinstance(leaf, jax.Array) and jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _to_numpy(leaf: jax.Array) -> np.ndarray:
    return np.asarray(jax.random.key_data(leaf) if _is_prng_key(leaf) else leaf)
