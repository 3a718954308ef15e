"""Seaquest: shoot fish and submarines, collect divers, and surface before the oxygen runs out."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from repr_jax.envs.minatar import grid
from repr_jax.envs.minatar.sprites import Sprites
from repr_jax.utils.types import PRNGKey

_MAX_OXYGEN = 200
_MAX_DIVERS = 6
_FIRE_COOLDOWN = 5
_ENEMY_FIRE_PERIOD = 11
_DIVER_SPAWN_PERIOD, _DIVER_DELAY = 30, 5
# Each capacity is the longest lifetime divided by the shortest period between two spawns.
_ENEMY_CAPACITY, _DIVER_CAPACITY, _BULLET_CAPACITY = 30, 2, 2


class State(NamedTuple):
    """The player's fields and the timers are scalars."""

    row: jax.Array
    column: jax.Array
    direction: jax.Array  # -1 or 1
    cooldown: jax.Array  # The steps until the player can fire.
    oxygen: jax.Array
    diver_count: jax.Array
    level: jax.Array  # The number of times that the player has surfaced.
    bullets: Sprites
    divers: Sprites
    enemies: Sprites
    leftward_bullets: grid.Bitboard  # The enemies' bullets.
    rightward_bullets: grid.Bitboard
    enemy_spawn_timer: jax.Array
    diver_spawn_timer: jax.Array


class Spawn(NamedTuple):
    """The random attributes of a new enemy and of a new diver."""

    enemy_row: jax.Array
    enemy_direction: jax.Array
    is_submarine: jax.Array
    diver_row: jax.Array
    diver_direction: jax.Array


def sample_spawn(key: PRNGKey) -> Spawn:
    """Samples the sprites that `step` adds, if they are due, when it is given `key`."""
    noise = jax.random.uniform(key, (5,))
    rows, directions = 1 + (8 * noise[:2]).astype(int), jnp.where(noise[2:4] < 1 / 2, 1, -1)
    return Spawn(rows[0], directions[0], noise[4] < 1 / 3, rows[1], directions[1])


def reset(key: PRNGKey) -> State:
    """See `Game.reset`."""
    return State(
        row=jnp.int32(0),
        column=jnp.int32(5),
        direction=jnp.int32(-1),
        cooldown=jnp.int32(0),
        oxygen=jnp.int32(_MAX_OXYGEN),
        diver_count=jnp.int32(0),
        level=jnp.int32(0),
        bullets=Sprites.create(_BULLET_CAPACITY),
        divers=Sprites.create(_DIVER_CAPACITY),
        enemies=Sprites.create(_ENEMY_CAPACITY),
        leftward_bullets=jnp.zeros(grid.SIZE, int),
        rightward_bullets=jnp.zeros(grid.SIZE, int),
        enemy_spawn_timer=jnp.int32(20),
        diver_spawn_timer=jnp.int32(_DIVER_SPAWN_PERIOD),
    )


def step(state: State, action: jax.Array, key: PRNGKey) -> tuple[State, jax.Array, jax.Array]:
    """See `Game.step`."""
    was_submerged = state.row > 0
    state = _move_player(_add_sprites(state, sample_spawn(key)), action)
    state, kill_count, is_hit = _move_enemies(_move_divers(state))

    surfaces = was_submerged & (state.row == 0)
    is_full = state.diver_count == _MAX_DIVERS
    reward = kill_count + (surfaces & is_full) * _get_oxygen_gauge(state)
    terminated = is_hit | (state.oxygen <= 0) | (surfaces & (state.diver_count == 0))
    # As in MinAtar, delivering six divers leaves a count of -1, which does not end the episode.
    remaining_divers = jnp.where(is_full, 0, state.diver_count) - 1
    state = state._replace(
        oxygen=jnp.where(surfaces, _MAX_OXYGEN, state.oxygen - (state.row > 0)),
        diver_count=jnp.where(surfaces, remaining_divers, state.diver_count),
        level=state.level + surfaces,
    )
    return state, reward, terminated


def render_channels(state: State) -> list[grid.Bitboard]:
    """Returns the channels in the order of docs/minatar.md."""
    enemies, is_submarine = state.enemies, state.enemies.is_armed
    is_diver_shown = (grid.LAST - state.diver_count <= grid.COLUMNS) & (grid.COLUMNS < grid.LAST)
    return [
        grid.make_bitboard(state.row, state.column),
        grid.make_bitboard(state.row, state.column - state.direction),
        state.bullets.render_cells(),
        enemies.render_trails() | state.divers.render_trails(),
        state.leftward_bullets | state.rightward_bullets,
        enemies.remove(is_submarine).render_cells(),
        enemies.remove(~is_submarine).render_cells(),
        grid.make_bitboard(grid.LAST, grid.COLUMNS, _get_oxygen_gauge(state) > grid.COLUMNS),
        grid.make_bitboard(grid.LAST, grid.COLUMNS, is_diver_shown),
        state.divers.render_cells(),
    ]


def _get_oxygen_gauge(state: State) -> jax.Array:
    return state.oxygen * grid.SIZE // _MAX_OXYGEN


def _get_enemy_delay(state: State) -> jax.Array:
    """Returns the steps that an enemy waits between moves."""
    return jnp.maximum(5 - state.level // 2, 2)


def _add_sprites(state: State, spawn: Spawn) -> State:
    """Adds an enemy and a diver if they are due. No enemy enters a row against another."""
    enemies = state.enemies
    is_enemy_due, is_diver_due = state.enemy_spawn_timer == 0, state.diver_spawn_timer == 0
    is_oncoming = (enemies.rows == spawn.enemy_row) & (enemies.directions != spawn.enemy_direction)
    enemies = enemies.push(
        is_enemy_due & ~(enemies.active & is_oncoming).any(),
        spawn.enemy_row,
        grid.LAST * (spawn.enemy_direction < 0),
        spawn.enemy_direction,
        _get_enemy_delay(state),
        spawn.is_submarine,
    )
    diver_column = grid.LAST * (spawn.diver_direction < 0)
    divers = state.divers.push(
        is_diver_due, spawn.diver_row, diver_column, spawn.diver_direction, _DIVER_DELAY
    )
    enemy_period = jnp.maximum(20 - state.level, 1)
    return state._replace(
        enemies=enemies,
        divers=divers,
        enemy_spawn_timer=jnp.where(is_enemy_due, enemy_period, state.enemy_spawn_timer) - 1,
        diver_spawn_timer=jnp.where(is_diver_due, _DIVER_SPAWN_PERIOD, state.diver_spawn_timer) - 1,
    )


def _move_player(state: State, action: jax.Array) -> State:
    """Applies the action, and moves the player's bullets."""
    row_offset, column_offset = grid.decode_action(action)
    fires = (action == grid.FIRE) & (state.cooldown == 0)
    return state._replace(
        row=jnp.clip(state.row + row_offset, 0, grid.LAST - 1),
        column=jnp.clip(state.column + column_offset, 0, grid.LAST),
        direction=jnp.where(column_offset == 0, state.direction, column_offset),
        cooldown=jnp.maximum(jnp.where(fires, _FIRE_COOLDOWN, state.cooldown) - 1, 0),
        bullets=state.bullets.push(fires, state.row, state.column, state.direction).move(delay=0),
    )


def _move_divers(state: State) -> State:
    """Moves the divers. The player collects any that it touches, newest first, up to six."""
    divers = state.divers.move(_DIVER_DELAY)
    touched = state.divers.is_at(state.row, state.column) | divers.is_at(state.row, state.column)
    collected = touched & (state.diver_count + touched.cumsum() <= _MAX_DIVERS)
    return state._replace(
        divers=divers.remove(collected), diver_count=state.diver_count + collected.sum()
    )


def _move_enemies(state: State) -> tuple[State, jax.Array, jax.Array]:
    """Returns the next state, the number of enemies shot, and whether the player is hit."""
    # Of several enemies in one cell, a bullet that moves there hits the one of the highest rank.
    # Of several that move into a bullet's cell, it hits the one of the lowest.
    ranks = jnp.arange(1, _ENEMY_CAPACITY + 1) + _ENEMY_CAPACITY * ~state.enemies.is_armed
    bullets, unmoved = _resolve_shots(state.bullets, state.enemies, ranks)
    enemies = unmoved.move(_get_enemy_delay(state))
    rams_player = enemies.is_at(state.row, state.column)
    is_rammed = (unmoved.is_at(state.row, state.column) | rams_player).any()

    # A submarine fires after its move, even if that move ends in a bullet's cell.
    fires = enemies.active & enemies.is_armed & (enemies.ages % _ENEMY_FIRE_PERIOD == 0)
    is_target = (unmoved.move_timers == 0) & ~rams_player
    bullets, survivors = _resolve_shots(
        bullets, enemies, is_target * (2 * _ENEMY_CAPACITY + 1 - ranks)
    )
    leftward = enemies.remove(~fires | (enemies.directions > 0)).render_cells()
    rightward = enemies.remove(~fires | (enemies.directions < 0)).render_cells()
    leftward, rightward = state.leftward_bullets | leftward, state.rightward_bullets | rightward
    next_leftward, next_rightward = (
        grid.shift_columns(leftward, -1),
        grid.shift_columns(rightward, 1),
    )
    swept_cells = leftward | rightward | next_leftward | next_rightward
    is_shot = (swept_cells & grid.make_bitboard(state.row, state.column)).any()

    kill_count = (state.bullets.active & ~bullets.active).sum()
    state = state._replace(
        bullets=bullets,
        enemies=survivors,
        leftward_bullets=next_leftward,
        rightward_bullets=next_rightward,
    )
    return state, kill_count, is_rammed | is_shot


def _resolve_shots(
    bullets: Sprites, enemies: Sprites, priorities: jax.Array
) -> tuple[Sprites, Sprites]:
    """Removes each bullet that hits, and the enemy of the highest positive priority in its cell.

    Two bullets are never in one cell, because the player is no faster than a bullet.
    """
    overlaps = bullets.active[:, None] & enemies.is_at(
        bullets.rows[:, None], bullets.columns[:, None]
    )
    scores = overlaps * priorities
    hits = (scores > 0) & (scores == scores.max(axis=1, keepdims=True))
    return bullets.remove(hits.any(axis=1)), enemies.remove(hits.any(axis=0))
