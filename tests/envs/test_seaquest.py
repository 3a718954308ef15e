"""Differential tests from constructed states, for collisions that play reaches too seldom."""

import jax
import minatar
import numpy as np
from minatar_reference import ForcedRandomState, list_seaquest_draws

from repr_jax.envs.minatar import grid, seaquest
from repr_jax.envs.minatar.sprites import Sprites

ROW = 4
INITIAL_STATE = jax.device_get(seaquest.reset(jax.random.key(0)))


@jax.jit
def step_and_render(state, action, key):
    state, reward, terminated = seaquest.step(state, action, key)
    return state, (reward, terminated, grid.unpack_channels(seaquest.render_channels(state)))


def assert_steps_equal(state, env, actions, key):
    spawn = jax.device_get(seaquest.sample_spawn(key)) if env.e_spawn_timer == 0 else None
    for action in actions:
        env.random = ForcedRandomState(list_seaquest_draws(env, spawn) if spawn else [])
        env.terminal = False
        expected = (*env.act(action), env.state())
        state, actual = step_and_render(state, action, key)
        np.testing.assert_equal(jax.device_get(actual), expected)


def make_queue(empty_queue, sprites):
    """Converts `[column, row, is_rightward, move_timer, fire_timer, is_armed]`s, oldest first."""
    fields = [field.copy() for field in empty_queue]
    for index, (column, row, is_rightward, move_timer, fire_timer, is_armed) in enumerate(
        reversed(sprites)
    ):
        values = (True, row, column, 2 * is_rightward - 1, move_timer, 10 - fire_timer, is_armed)
        for field, value in zip(fields, values, strict=True):
            field[index] = value
    return Sprites(*fields)


def make_crowded_states(rng):
    """Returns equal states of both games, with every sprite in four cells of the player's row."""

    def sample_sprites(count):
        low, high = [3, ROW, 0, 0, 0, 0], [7, ROW + 1, 2, 3, 11, 2]
        return rng.integers(low, high, (count, 6)).tolist()

    enemies, divers, (bullet,) = sample_sprites(6), sample_sprites(2), sample_sprites(1)
    bullet[3] = 0
    env = minatar.Environment("seaquest").env
    env.sub_y, env.sub_x, env.shot_timer = ROW, int(rng.integers(1, 9)), 5
    env.diver_count = int(rng.integers(4, 7))
    env.e_fish = [enemy[:4] for enemy in enemies if not enemy[5]]
    env.e_subs = [enemy[:5] for enemy in enemies if enemy[5]]
    env.divers, env.f_bullets = [diver[:4] for diver in divers], [bullet[:3]]
    state = INITIAL_STATE._replace(
        row=np.int32(ROW),
        column=np.int32(env.sub_x),
        cooldown=np.int32(env.shot_timer),
        diver_count=np.int32(env.diver_count),
        enemies=make_queue(INITIAL_STATE.enemies, enemies),
        divers=make_queue(INITIAL_STATE.divers, divers),
        bullets=make_queue(INITIAL_STATE.bullets, [bullet]),
    )
    return state, env


def test_crowded_collisions_equal_reference(key):
    rng = np.random.default_rng(0)
    for _ in range(400):
        assert_steps_equal(*make_crowded_states(rng), rng.integers(6, size=3), key)


def test_no_enemy_is_dropped_at_highest_spawn_rate(key):
    """With the same key at every step, no spawn is blocked."""
    env = minatar.Environment("seaquest").env
    env.e_spawn_timer, env.e_spawn_speed, env.move_speed = 0, 1, 2
    state = INITIAL_STATE._replace(enemy_spawn_timer=np.int32(0), level=np.int32(19))
    assert_steps_equal(state, env, np.full(100, grid.NOOP), key)
    assert len(env.e_fish + env.e_subs) == 29
