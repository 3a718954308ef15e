"""Differential tests of the games against the `MinAtar` package."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from minatar_reference import REFERENCES, run_reference
from scipy import stats

from repr_jax.envs.minatar import grid
from repr_jax.envs.minatar.factory import GAMES

STEP_COUNT = 10_000
SAMPLE_COUNT = 50_000


@functools.partial(jax.jit, static_argnums=0)
def sample_draws(name, keys):
    return jax.vmap(REFERENCES[name].sample)(keys)


@functools.partial(jax.jit, static_argnums=0)
def replay_actions(name, keys, actions, resets):
    """Returns the rewards, terminations and pre-action observations. See `run_reference`."""
    game = GAMES[name]

    def step(state, inputs):
        key, action, is_reset = inputs
        observation = grid.unpack_channels(game.render_channels(state))
        state, reward, terminated = game.step(state, action, key)
        state = jax.tree.map(functools.partial(jnp.where, is_reset), game.reset(key), state)
        return state, (reward, terminated, observation)

    return jax.lax.scan(step, game.reset(keys[0]), (keys[1:], actions, resets))[1]


@pytest.mark.parametrize("is_scripted", [False, True], ids=["random", "scripted"])
@pytest.mark.parametrize("name", GAMES)
def test_trajectory_equals_reference(name, is_scripted, seed=0):
    keys = jax.random.split(jax.random.key(seed), STEP_COUNT + 1)
    leaves, structure = jax.tree.flatten(jax.device_get(sample_draws(name, keys)))
    draws = [structure.unflatten(values) for values in zip(*leaves, strict=True)]
    trajectory, events = run_reference(name, draws, is_scripted, seed)
    actions, rewards, terminated, resets, observations = trajectory

    actual = replay_actions(name, keys, actions, resets)
    for actual_values, expected in zip(actual, (rewards, terminated, observations), strict=True):
        np.testing.assert_array_equal(actual_values, expected)
    if is_scripted:
        assert events == REFERENCES[name].rare_events.keys() and rewards.any()
    else:
        assert terminated.any()


def make_uniform(values):
    return dict.fromkeys(values, 1 / len(values))


DIRECTIONS, ROWS = make_uniform([-1, 1]), make_uniform(range(1, 9))
ONE_IN_THREE = {True: 1 / 3, False: 2 / 3}
SIGNED_DELAYS = make_uniform([*range(-5, 0), *range(1, 6)])


@pytest.mark.parametrize(
    ("name", "get_variables", "marginals"),
    [
        (
            "asterix",
            lambda spawn: (spawn.direction, spawn.is_gold, (spawn.lane_quantile * 56).astype(int)),
            [DIRECTIONS, ONE_IN_THREE, make_uniform(range(56))],
        ),
        ("breakout", lambda columns: [columns], [make_uniform([0, 9])]),
        ("freeway", lambda delays: delays.T[[0, 1, 7]], [SIGNED_DELAYS] * 3),
        ("seaquest", tuple, [ROWS, DIRECTIONS, ONE_IN_THREE, ROWS, DIRECTIONS]),
    ],
    ids=["asterix", "breakout", "freeway", "seaquest"],
)
def test_draws_are_independent_with_reference_marginals(name, get_variables, marginals, key):
    draws = jax.device_get(sample_draws(name, jax.random.split(key, SAMPLE_COUNT)))
    outcomes, counts = np.unique(np.column_stack(get_variables(draws)), axis=0, return_counts=True)
    probabilities = [math.prod(map(dict.__getitem__, marginals, outcome)) for outcome in outcomes]
    assert len(outcomes) == math.prod(map(len, marginals))
    assert stats.chisquare(counts, SAMPLE_COUNT * np.array(probabilities)).pvalue > 1e-3
