"""Space Invaders: shoot waves of descending aliens, each faster than the last."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from repr_jax.envs.minatar import grid
from repr_jax.utils.types import PRNGKey

_WAVE = (0, 4, 0b0011111100)  # start row, stop row, row bits
_FIRE_COOLDOWN = 5
_ALIEN_FIRE_PERIOD = 10
_INITIAL_MOVE_PERIOD, _MIN_MOVE_PERIOD = 12, 6


class State(NamedTuple):
    """Every field but the bitboards is a scalar."""

    cannon_column: jax.Array
    cooldown: jax.Array  # The steps until the cannon can fire.
    bullets: grid.Bitboard
    aliens: grid.Bitboard
    alien_bullets: grid.Bitboard
    alien_direction: jax.Array  # -1 or 1
    move_period: jax.Array  # Of this wave. With fewer aliens than this, their count is the period.
    move_timer: jax.Array
    fire_timer: jax.Array


def reset(key: PRNGKey) -> State:
    """See `Game.reset`."""
    return State(
        cannon_column=jnp.int32(5),
        cooldown=jnp.int32(0),
        bullets=jnp.zeros(grid.SIZE, int),
        aliens=grid.fill_rows(*_WAVE),
        alien_bullets=jnp.zeros(grid.SIZE, int),
        alien_direction=jnp.int32(-1),
        move_period=jnp.int32(_INITIAL_MOVE_PERIOD),
        move_timer=jnp.int32(_INITIAL_MOVE_PERIOD),
        fire_timer=jnp.int32(_ALIEN_FIRE_PERIOD),
    )


def step(state: State, action: jax.Array, key: PRNGKey) -> tuple[State, jax.Array, jax.Array]:
    """See `Game.step`. The game is deterministic."""
    column = jnp.clip(state.cannon_column + grid.decode_action(action)[1], 0, grid.LAST)
    cannon = grid.make_bitboard(grid.LAST, column)
    fires = (action == grid.FIRE) & (state.cooldown == 0)
    bullets = jnp.pad((state.bullets | fires * cannon)[1:], (0, 1))
    alien_bullets = jnp.pad(state.alien_bullets[:-1], (1, 0))

    is_move_due = state.move_timer == 0
    alien_count = grid.count_cells(state.aliens)
    shifted = grid.shift_columns(state.aliens, state.alien_direction)
    descends = is_move_due & (grid.count_cells(shifted) < alien_count)
    aliens = jnp.where(is_move_due, shifted, state.aliens)
    aliens = jnp.where(descends, jnp.roll(state.aliens, 1), aliens)
    is_hit = (cannon & (alien_bullets | state.aliens | aliens)).any()
    has_landed = descends & (state.aliens[-1] != 0)

    is_fire_due = state.fire_timer == 0
    alien_bullets |= is_fire_due * _find_shooter(aliens, column)
    kills = aliens & bullets
    is_cleared = (aliens == kills).all()

    move_period = jnp.minimum(alien_count, state.move_period)
    state = State(
        cannon_column=column,
        cooldown=jnp.maximum(jnp.where(fires, _FIRE_COOLDOWN, state.cooldown) - 1, 0),
        bullets=bullets ^ kills,
        aliens=jnp.where(is_cleared, grid.fill_rows(*_WAVE), aliens ^ kills),
        alien_bullets=alien_bullets,
        alien_direction=jnp.where(descends, -state.alien_direction, state.alien_direction),
        move_period=jnp.maximum(state.move_period - is_cleared, _MIN_MOVE_PERIOD),
        move_timer=jnp.where(is_move_due, move_period, state.move_timer) - 1,
        fire_timer=jnp.where(is_fire_due, _ALIEN_FIRE_PERIOD, state.fire_timer) - 1,
    )
    return state, grid.count_cells(kills), is_hit | has_landed


def render_channels(state: State) -> list[grid.Bitboard]:
    """Returns the cannon, the aliens, those moving left, those moving right, and the bullets."""
    return [
        grid.make_bitboard(grid.LAST, state.cannon_column),
        state.aliens,
        state.aliens * (state.alien_direction < 0),
        state.aliens * (state.alien_direction > 0),
        state.bullets,
        state.alien_bullets,
    ]


def _find_shooter(aliens: grid.Bitboard, cannon_column: jax.Array) -> grid.Bitboard:
    """Returns the lowest alien of the column nearest to the cannon, the left one in a tie."""
    is_occupied = jnp.bitwise_or.reduce(aliens) >> grid.COLUMNS & 1
    column = jnp.where(is_occupied, abs(grid.COLUMNS - cannon_column), grid.SIZE).argmin()
    return grid.make_bitboard(((aliens >> column & 1) * grid.ROWS).max(), column)
