"""Breakout: bounce a diagonally moving ball off a paddle into three rows of bricks."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from repr_jax.envs.minatar import grid
from repr_jax.utils.types import PRNGKey

_BRICK_ROWS = (1, 4)  # start, stop


class State(NamedTuple):
    """Every field but `bricks` is a scalar."""

    paddle_column: jax.Array
    ball_row: jax.Array
    ball_column: jax.Array
    row_direction: jax.Array  # -1 or 1
    column_direction: jax.Array
    trail_row: jax.Array
    trail_column: jax.Array
    bricks: grid.Bitboard
    touched_brick: jax.Array  # In the last step. If so, the ball now passes through a brick.


def reset(key: PRNGKey) -> State:
    """See `Game.reset`. The ball starts at the left or the right wall."""
    side = jax.random.randint(key, (), 0, 2)
    return State(
        paddle_column=jnp.int32(4),
        ball_row=jnp.int32(3),
        ball_column=side * grid.LAST,
        row_direction=jnp.int32(1),
        column_direction=1 - 2 * side,
        trail_row=jnp.int32(3),
        trail_column=side * grid.LAST,
        bricks=grid.fill_rows(*_BRICK_ROWS),
        touched_brick=jnp.bool(False),
    )


def step(state: State, action: jax.Array, key: PRNGKey) -> tuple[State, jax.Array, jax.Array]:
    """See `Game.step`."""
    _, column_offset = grid.decode_action(action)
    paddle_column = jnp.clip(state.paddle_column + column_offset, 0, grid.LAST)
    row = state.ball_row + state.row_direction
    column = state.ball_column + state.column_direction
    hits_wall = ~grid.is_on_grid(column)
    column = jnp.clip(column, 0, grid.LAST)

    touched_cell = state.bricks & grid.make_bitboard(row, column)
    breaks_brick = touched_cell.any() & ~state.touched_brick
    bricks = jnp.where(breaks_brick, state.bricks ^ touched_cell, state.bricks)

    is_at_bottom = row == grid.LAST
    hits_paddle_top = is_at_bottom & (state.ball_column == paddle_column)
    hits_paddle_corner = is_at_bottom & ~hits_paddle_top & (column == paddle_column)
    bounces = (row < 0) | breaks_brick | hits_paddle_top | hits_paddle_corner
    reverses = hits_wall ^ hits_paddle_corner

    state = State(
        paddle_column=paddle_column,
        ball_row=jnp.where(bounces, state.ball_row, row),
        ball_column=column,
        row_direction=jnp.where(bounces, -state.row_direction, state.row_direction),
        column_direction=jnp.where(reverses, -state.column_direction, state.column_direction),
        trail_row=state.ball_row,
        trail_column=state.ball_column,
        bricks=jnp.where(is_at_bottom & ~bricks.any(), grid.fill_rows(*_BRICK_ROWS), bricks),
        touched_brick=touched_cell.any(),
    )
    return state, breaks_brick, is_at_bottom & ~bounces


def render_channels(state: State) -> list[grid.Bitboard]:
    """Returns the paddle, the ball, its trail and the bricks."""
    return [
        grid.make_bitboard(grid.LAST, state.paddle_column),
        grid.make_bitboard(state.ball_row, state.ball_column),
        grid.make_bitboard(state.trail_row, state.trail_column),
        state.bricks,
    ]
