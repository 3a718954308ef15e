"""Asterix: collect the gold and avoid the enemies that cross eight lanes, at a rising speed."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from repr_jax.envs.minatar import grid
from repr_jax.utils.types import PRNGKey

_LANE_ROWS = grid.ROWS[1:-1]
_STEPS_PER_LEVEL = 102


class State(NamedTuple):
    """A lane holds at most one entity, so the entities' fields are [8]."""

    player_row: jax.Array
    player_column: jax.Array
    active: jax.Array  # The other fields of an inactive entity are arbitrary.
    columns: jax.Array
    directions: jax.Array  # -1 or 1
    is_gold: jax.Array
    spawn_timer: jax.Array
    move_timer: jax.Array
    time: jax.Array


class Spawn(NamedTuple):
    """The random attributes of a new entity."""

    direction: jax.Array
    is_gold: jax.Array
    lane_quantile: jax.Array  # In [0, 1). Selects one of the free lanes.


def sample_spawn(key: PRNGKey) -> Spawn:
    """Samples the entity that `step` adds, if one is due, when it is given `key`."""
    direction_noise, kind_noise, lane_quantile = jax.random.uniform(key, (3,))
    return Spawn(jnp.where(direction_noise < 1 / 2, 1, -1), kind_noise < 1 / 3, lane_quantile)


def reset(key: PRNGKey) -> State:
    """See `Game.reset`."""
    return State(
        player_row=jnp.int32(5),
        player_column=jnp.int32(5),
        active=jnp.zeros(len(_LANE_ROWS), bool),
        columns=jnp.zeros(len(_LANE_ROWS), int),
        directions=jnp.ones(len(_LANE_ROWS), int),
        is_gold=jnp.zeros(len(_LANE_ROWS), bool),
        spawn_timer=jnp.int32(10),
        move_timer=jnp.int32(5),
        time=jnp.int32(0),
    )


def step(state: State, action: jax.Array, key: PRNGKey) -> tuple[State, jax.Array, jax.Array]:
    """See `Game.step`."""
    is_spawn_due, is_move_due = state.spawn_timer == 0, state.move_timer == 0
    state = _add_entity(state, sample_spawn(key), is_spawn_due)

    row_offset, column_offset = grid.decode_action(action)
    row = jnp.clip(state.player_row + row_offset, 1, grid.LAST - 1)
    column = jnp.clip(state.player_column + column_offset, 0, grid.LAST)
    columns = state.columns + is_move_due * state.directions
    # An entity touches the player before or after its own move.
    touched = state.active & (row == _LANE_ROWS) & ((state.columns == column) | (columns == column))

    level = state.time // _STEPS_PER_LEVEL
    state = state._replace(
        player_row=row,
        player_column=column,
        active=state.active & grid.is_on_grid(columns) & ~(touched & state.is_gold),
        columns=columns,
        spawn_timer=jnp.where(is_spawn_due, jnp.maximum(10 - level, 1), state.spawn_timer) - 1,
        move_timer=jnp.where(is_move_due, jnp.maximum(5 - level // 2, 1), state.move_timer) - 1,
        time=state.time + 1,
    )
    return state, (touched & state.is_gold).sum(), (touched & ~state.is_gold).any()


def render_channels(state: State) -> list[grid.Bitboard]:
    """Returns the player, the enemies, the entities' trails and the gold."""
    return [
        grid.make_bitboard(state.player_row, state.player_column),
        grid.make_bitboard(_LANE_ROWS, state.columns, state.active & ~state.is_gold),
        grid.make_bitboard(_LANE_ROWS, state.columns - state.directions, state.active),
        grid.make_bitboard(_LANE_ROWS, state.columns, state.active & state.is_gold),
    ]


def _add_entity(state: State, spawn: Spawn, is_due: jax.Array) -> State:
    """Fills one free lane if `is_due`, unless there is none."""
    free = ~state.active
    rank = (spawn.lane_quantile * free.sum()).astype(int)
    selected = is_due & free & (free.cumsum() == rank + 1)
    return state._replace(
        active=state.active | selected,
        columns=jnp.where(selected, grid.LAST * (spawn.direction < 0), state.columns),
        directions=jnp.where(selected, spawn.direction, state.directions),
        is_gold=jnp.where(selected, spawn.is_gold, state.is_gold),
    )
