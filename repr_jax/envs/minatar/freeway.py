"""Freeway: cross eight lanes of traffic as often as possible in 2,501 steps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from repr_jax.envs.minatar import grid
from repr_jax.utils.types import PRNGKey

_LANE_ROWS = grid.ROWS[1:-1]
_PLAYER_COLUMN = 4
_MOVE_COOLDOWN = 3
_MAX_DELAY = 5
_EPISODE_LENGTH = 2_501


class State(NamedTuple):
    """A lane holds one car, so the cars' fields are [8]."""

    player_row: jax.Array
    cooldown: jax.Array  # The steps until the player can move.
    columns: jax.Array
    signed_delays: jax.Array  # The steps that a car waits between moves, times its direction.
    move_timers: jax.Array
    time: jax.Array


def sample_signed_delays(key: PRNGKey) -> jax.Array:
    """Samples the traffic that `reset`, or a crossing in `step`, starts when it is given `key`."""
    delay_key, direction_key = jax.random.split(key)
    delays = jax.random.randint(delay_key, _LANE_ROWS.shape, 1, _MAX_DELAY + 1)
    return delays * (2 * jax.random.randint(direction_key, _LANE_ROWS.shape, 0, 2) - 1)


def reset(key: PRNGKey) -> State:
    """See `Game.reset`."""
    signed_delays = sample_signed_delays(key)
    return State(
        player_row=jnp.int32(grid.LAST),
        cooldown=jnp.int32(_MOVE_COOLDOWN),
        columns=jnp.zeros(len(_LANE_ROWS), int),
        signed_delays=signed_delays,
        move_timers=abs(signed_delays),
        time=jnp.int32(0),
    )


def step(state: State, action: jax.Array, key: PRNGKey) -> tuple[State, jax.Array, jax.Array]:
    """See `Game.step`."""
    row_offset = grid.decode_action(action)[0] * (state.cooldown == 0)
    row = jnp.minimum(state.player_row + row_offset, grid.LAST)
    has_crossed = row == 0

    signed_delays = jnp.where(has_crossed, sample_signed_delays(key), state.signed_delays)
    move_timers = jnp.where(has_crossed, abs(signed_delays), state.move_timers)
    is_moving = move_timers == 0
    columns = (state.columns + is_moving * jnp.sign(signed_delays)) % grid.SIZE
    # A car hits the player before or after its own move.
    is_in_path = (state.columns == _PLAYER_COLUMN) | (columns == _PLAYER_COLUMN)
    is_hit = (is_in_path & (row == _LANE_ROWS)).any()

    state = State(
        player_row=jnp.where(has_crossed | is_hit, grid.LAST, row),
        cooldown=jnp.maximum(jnp.where(row_offset != 0, _MOVE_COOLDOWN, state.cooldown) - 1, 0),
        columns=columns,
        signed_delays=signed_delays,
        move_timers=jnp.where(is_moving, abs(signed_delays), move_timers - 1),
        time=state.time + 1,
    )
    return state, has_crossed, state.time >= _EPISODE_LENGTH


def render_channels(state: State) -> list[grid.Bitboard]:
    """Returns the player, the cars, and the cars' trails in one channel for each delay."""
    trail_columns = (state.columns - jnp.sign(state.signed_delays)) % grid.SIZE
    trails = grid.make_bitboard(_LANE_ROWS, trail_columns)
    row_delays = jnp.pad(abs(state.signed_delays), 1)
    return [
        grid.make_bitboard(state.player_row, _PLAYER_COLUMN),
        grid.make_bitboard(_LANE_ROWS, state.columns),
        *(trails * (row_delays == delay) for delay in range(1, _MAX_DELAY + 1)),
    ]
