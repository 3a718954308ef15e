"""Runs the `MinAtar` package's games with forced random draws, under scripted policies."""

import dataclasses
from collections import deque
from collections.abc import Callable

import minatar
import numpy as np

from repr_jax.envs.minatar import asterix, breakout, freeway, seaquest
from repr_jax.envs.minatar.grid import DOWN, FIRE, LEFT, NOOP, RIGHT, UP


class ForcedRandomState:
    """Replaces a game's `RandomState`, and returns the queued values in order."""

    def __init__(self, values):
        self._values = deque(values)

    def rand(self, size=None):
        return self._values.popleft()

    def randint(self, low, high=None, size=None):
        """A queued float is a quantile of `range(low)`."""
        value = self._values.popleft()
        return int(value * np.float32(low)) if isinstance(value, np.floating) else value


def force_bernoulli(outcome, probability):
    """Returns a draw that gives `outcome` only if the game's own threshold is `probability`."""
    return probability + np.where(outcome, -1e-9, 1e-9)


def list_asterix_draws(env, spawn):
    is_rightward = force_bernoulli(spawn.direction > 0, 1 / 2)
    return [is_rightward, force_bernoulli(spawn.is_gold, 1 / 3), spawn.lane_quantile]


def list_seaquest_draws(env, spawn):
    is_rightward = force_bernoulli(spawn.enemy_direction > 0, 1 / 2)
    enemy_draws = [is_rightward, force_bernoulli(spawn.is_submarine, 1 / 3), int(spawn.enemy_row)]
    diver_draws = [force_bernoulli(spawn.diver_direction > 0, 1 / 2), int(spawn.diver_row)]
    return enemy_draws + diver_draws if env.e_spawn_timer == 0 else diver_draws


def move_towards(offset, negative_action, positive_action, arrival_action=NOOP):
    return negative_action if offset < 0 else positive_action if offset > 0 else arrival_action


def select_breakout_action(env, rng):
    """Returns the ball, with the paddle's top or its corner at random."""
    next_column = env.ball_x + (1 if env.ball_dir in (1, 2) else -1)
    column = rng.choice([env.ball_x, next_column]) if env.ball_y == 8 else next_column
    return move_towards(column - env.pos, LEFT, RIGHT)


def select_invaders_action(env, rng):
    """Fires at random times, since a fixed period can miss the last alien forever."""
    column = rng.choice(env.alien_map.any(axis=0).nonzero()[0])
    fires = env.shot_timer == 0 and rng.random() < 0.8
    return FIRE if fires else move_towards(column - env.pos, LEFT, RIGHT)


def select_seaquest_action(env, rng):
    """Delivers six divers, surfaces until the highest level, and then fights at random."""
    if env.e_spawn_speed == 1:
        return rng.choice([LEFT, RIGHT, FIRE, DOWN, UP if env.sub_y > 1 else DOWN])
    if env.diver_count == 6 or env.diver_count < 0:
        return UP if env.sub_y else DOWN
    if not env.divers:
        return FIRE
    column, row = env.divers[-1][:2]
    return move_towards(row - env.sub_y, UP, DOWN, move_towards(column - env.sub_x, LEFT, RIGHT))


def has_stacked_enemies(env):
    cells = [tuple(enemy[:2]) for enemy in env.e_fish + env.e_subs]
    return len(set(cells)) < len(cells)


@dataclasses.dataclass(frozen=True)
class Reference:
    """How to drive one game.

    Attributes:
        sample: Maps a key to the draws that this package's game makes from it.
        list_draws: Maps the reference game and those draws to the values for its `RandomState`.
        select_action: A policy that reaches the rare events.
        rare_events: Predicates on the reference game, by name.
        can_continue: Whether a terminated game is still in a valid state.
    """

    sample: Callable
    list_draws: Callable
    select_action: Callable
    rare_events: dict[str, Callable]
    can_continue: Callable = lambda env: True


REFERENCES = {
    "asterix": Reference(
        asterix.sample_spawn,
        list_asterix_draws,
        lambda env, rng: rng.integers(6),
        {
            "spawn with one free lane": lambda env: (
                env.spawn_timer == 0 and env.entities.count(None) == 1
            ),
            "spawn with no free lane": lambda env: env.spawn_timer == 0 and all(env.entities),
            "highest level": lambda env: env.spawn_speed == env.move_speed == 1,
        },
    ),
    "breakout": Reference(
        lambda key: breakout.reset(key).ball_column,
        lambda env, column: [int(column > 0)],
        select_breakout_action,
        {
            "cleared board": lambda env: not env.brick_map.any(),
            "ball inside a brick": lambda env: env.brick_map[env.ball_y, env.ball_x] and env.strike,
            "ball in the top row": lambda env: env.ball_y == 0,
        },
        can_continue=lambda env: False,
    ),
    "freeway": Reference(
        freeway.sample_signed_delays,
        lambda env, delays: [abs(delays).astype(int), 1 - force_bernoulli(delays > 0, 1 / 2)],
        lambda env, rng: rng.choice([UP, DOWN], p=[0.9, 0.1]),
        {"last step": lambda env: env.terminate_timer == 0},
        can_continue=lambda env: False,
    ),
    "seaquest": Reference(
        seaquest.sample_spawn,
        list_seaquest_draws,
        select_seaquest_action,
        {
            "six divers delivered": lambda env: env.diver_count == -1 and env.surface,
            "highest level": lambda env: env.e_spawn_speed == 1,
            "two enemies in one cell": has_stacked_enemies,
            "over 20 enemies": lambda env: len(env.e_fish + env.e_subs) > 20,
            "no oxygen": lambda env: env.oxygen == 0,
        },
        can_continue=lambda env: (env.sub_y > 0 or env.surface) and env.oxygen > -600,
    ),
    "space_invaders": Reference(
        lambda key: 0,
        lambda env, draws: [],
        select_invaders_action,
        {
            "highest level": lambda env: env.enemy_move_interval == 6,
            "last alien": lambda env: env.alien_map.sum() == 1,
            "alien in the bottom row": lambda env: env.alien_map[9].any(),
        },
    ),
}


def run_reference(name, draws, is_scripted, seed=0):
    """Plays one step for each element of `draws[1:]`, after a reset with `draws[0]`.

    Args:
        name: The game.
        draws: The results of `Reference.sample`. A step and a reset after it use the same one.
        is_scripted: Whether to use the scripted policy and to continue after a termination where
            possible, which reaches late states. Otherwise the actions are uniformly random.
        seed: Seeds the policy.

    Returns:
        Arrays of the actions, rewards, terminations, resets and pre-action observations, and the
        names of the rare events that occurred.
    """
    reference, rng = REFERENCES[name], np.random.default_rng(seed)
    env = minatar.Environment(name).env
    env.random = ForcedRandomState(reference.list_draws(env, draws[0]))
    env.reset()
    steps, events = [], set()
    for step_draws in draws[1:]:
        observation = env.state()
        events |= {event for event, holds in reference.rare_events.items() if holds(env)}
        action = reference.select_action(env, rng) if is_scripted else rng.integers(6)
        env.random = ForcedRandomState(reference.list_draws(env, step_draws))
        reward, terminated = env.act(action)
        is_reset = terminated and not (is_scripted and reference.can_continue(env))
        env.terminal = False
        if is_reset:
            env.random = ForcedRandomState(reference.list_draws(env, step_draws))
            env.reset()
        steps.append((action, reward, terminated, is_reset, observation))
    return [np.array(column) for column in zip(*steps, strict=True)], events
