"""gymnax_trajectories.npz holds, for each game, 48 states of gymnax 1.1 as format 2 stored them,
and their next 12 steps. Step t used the keys `split(key(t), 48)`. Never regenerate it."""

from pathlib import Path

import jax
import numpy as np
import pytest

from repr_jax.envs.minatar.factory import GAMES, MinAtarEnv
from repr_jax.workdir.migrations import FORMAT_VERSION, migrate_arrays
from repr_jax.workdir.serialization import load_npz, restore_arrays

FIXTURE_PATH = Path(__file__).parents[1] / "fixtures/format_2/gymnax_trajectories.npz"
# These games sample a new entity differently from gymnax, so they diverge at the next spawn.
SPAWN_TIMERS = {"asterix": ["spawn_timer"], "seaquest": ["e_spawn_timer", "d_spawn_timer"]}


def read_fixture(name):
    """Returns the game's checkpoint arrays, and all its arrays by their unprefixed names."""
    arrays = load_npz(FIXTURE_PATH)
    fields = {key.split(".")[-1]: arrays[key] for key in arrays if key.startswith(f"{name}.")}
    state_fields = [key.split(".")[-1] for key in arrays if key.startswith(f"{name}.state.")]
    return {f"phase.envs.env_state.{field}": fields[field] for field in state_fields}, fields


@pytest.mark.parametrize("name", GAMES)
def test_migrated_episodes_continue(name, key):
    stored, expected = read_fixture(name)
    env, env_count = MinAtarEnv(GAMES[name]), len(expected["time"])
    _, template = jax.jit(jax.vmap(env.reset))(jax.random.split(key, env_count))
    config = {"tasks": [{"id": f"minatar/{name}", "name": "renamed"}]}
    migrated = migrate_arrays(stored, 2, config, "ltm")
    tree = restore_arrays(migrated, {"phase": {"envs": {"env_state": template}}})
    state = tree["phase"]["envs"]["env_state"]
    assert jax.tree.map(jax.typeof, state) == jax.tree.map(jax.typeof, template)

    step_envs, is_comparable = jax.jit(jax.vmap(env.step)), np.ones(env_count, bool)
    for step, actions in enumerate(expected["actions"]):
        for timer in SPAWN_TIMERS.get(name, ()):
            is_comparable &= expected[timer] > step
        assert is_comparable.any() or step > 5
        keys = jax.random.split(jax.random.key(step), env_count)
        observations, state, rewards, terminated, _ = jax.device_get(
            step_envs(keys, state, actions)
        )
        for actual, expected_values in (
            (observations, expected["observations"][step + 1]),
            (rewards, expected["rewards"][step]),
            (terminated, expected["terminated"][step]),
        ):
            np.testing.assert_array_equal(actual[is_comparable], expected_values[is_comparable])


@pytest.mark.parametrize(
    ("task_id", "version"), [("custom/breakout", 2), ("minatar/breakout", FORMAT_VERSION)]
)
def test_other_states_are_unchanged(task_id, version):
    stored, _ = read_fixture("breakout")
    assert migrate_arrays(stored, version, {"tasks": [task_id]}, "ltm").keys() == stored.keys()
