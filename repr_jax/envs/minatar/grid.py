"""The actions and the 10x10 grid that the games share. Row 0 is the top, column 0 the left."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

SIZE = 10
LAST = SIZE - 1
FULL_ROW = (1 << SIZE) - 1
ROWS = COLUMNS = np.arange(SIZE, dtype=np.int32)
NOOP, LEFT, UP, RIGHT, DOWN, FIRE = range(6)

type Bitboard = jax.Array
"""A set of cells, as [10] int32: bit `column` of element `row` is set for each."""


def decode_action(action: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the action's row offset and column offset, each -1, 0 or 1."""
    row_offset = (action == DOWN).astype(int) - (action == UP)
    column_offset = (action == RIGHT).astype(int) - (action == LEFT)
    return row_offset, column_offset


def is_on_grid(index: jax.Array) -> jax.Array:
    """Returns whether a row or column index is in 0..9."""
    return (index >= 0) & (index < SIZE)


def make_bitboard(rows: ArrayLike, columns: ArrayLike, mask: ArrayLike = True) -> Bitboard:
    """Returns the cells `(rows, columns)` where `mask` is True, except any outside the grid.

    The arguments are broadcast together, and are scalars or vectors.
    """
    rows, columns, mask = jnp.broadcast_arrays(*jnp.atleast_1d(rows, columns, mask))
    bits = jnp.where(mask & is_on_grid(columns), jnp.int32(1) << columns, 0)
    return jnp.bitwise_or.reduce(jnp.where(rows[:, None] == ROWS, bits[:, None], 0), axis=0)


def fill_rows(start: int, stop: int, row_bits: ArrayLike = FULL_ROW) -> Bitboard:
    """Returns a bitboard with `row_bits` in the rows `start:stop`, and no other cell."""
    return jnp.where((start <= ROWS) & (stop > ROWS), row_bits, 0).astype(jnp.int32)


def shift_columns(board: Bitboard, direction: ArrayLike) -> Bitboard:
    """Moves every cell one column left (-1) or right (1), and drops those that leave the grid."""
    return jnp.where(jnp.greater(direction, 0), board << 1, board >> 1) & FULL_ROW


def count_cells(board: Bitboard) -> jax.Array:
    """Returns the number of cells in the set."""
    return jax.lax.population_count(board).sum()


def unpack_channels(channels: Sequence[Bitboard]) -> jax.Array:
    """Converts C bitboards to a [10, 10, C] bool observation."""
    return (jnp.stack(channels, axis=-1)[:, None, :] >> COLUMNS[:, None] & 1).astype(bool)
