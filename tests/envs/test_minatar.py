import fake_envs
import jax
import numpy as np
import pytest
from ml_collections import FrozenConfigDict

from repr_jax.envs.evaluation import evaluate_policy
from repr_jax.envs.minatar.factory import GAMES, MinAtarFactory
from repr_jax.envs.minatar.grid import FIRE, LEFT, NOOP, UP


def make_factory(name, sticky_actions=0.0):
    return MinAtarFactory(name, FrozenConfigDict({"sticky_actions": sticky_actions}))


def make_envs(name, sticky_actions=0.0):
    return make_factory(name, sticky_actions).make_vector_env(4, training=True)


def collect_rollout(name, policy, key, num_steps, sticky_actions=0.0):
    envs = make_envs(name, sticky_actions)
    _, rollout = envs.collect_rollout(envs.init(key), policy, key, num_steps)()
    return jax.device_get(rollout)


@pytest.mark.parametrize(
    ("name", "channels"),
    [("asterix", 4), ("breakout", 4), ("space_invaders", 6), ("freeway", 7), ("seaquest", 10)],
)
def test_shared_observation_shape(name, channels, key):
    observations = np.asarray(make_envs(name).init(key).observations)
    assert (observations.shape, observations.dtype) == ((4, 10, 10, 10), np.uint8)
    assert set(np.unique(observations)) == {0, 255} and not observations[..., channels:].any()


@pytest.mark.parametrize(
    ("action", "paddle_columns"),
    [(LEFT, [4, 3, 2]), (FIRE, [4, 4, 4])],
)
def test_unsupported_action_is_noop(action, paddle_columns, key):
    rollout = collect_rollout("breakout", fake_envs.ConstantPolicy(action), key, 3)
    assert rollout.observations[:, 0, 9, :, 0].argmax(axis=1).tolist() == paddle_columns


def test_sticky_actions_replace_selected_actions(key):
    policy = fake_envs.ConstantPolicy(LEFT)
    rollout = collect_rollout("breakout", policy, key, 3, sticky_actions=1.0)
    assert (rollout.observations[:, :, 9, :, 0].argmax(axis=-1) == 4).all()
    assert (rollout.actions == LEFT).all()


def test_freeway_truncates_and_resets(key):
    rollout = collect_rollout("freeway", fake_envs.ConstantPolicy(UP), key, 2502)
    assert np.flatnonzero(rollout.truncated[:, 0]).tolist() == [2500]
    assert not rollout.terminated.any()
    assert np.flatnonzero(rollout.first[:, 0]).tolist() == [0, 2501]
    assert rollout.scores[2500, 0] == rollout.rewards[:2501, 0].sum() > 0
    assert rollout.scores[2501, 0] == 0
    np.testing.assert_array_equal(
        rollout.observations[2501, ..., :2], rollout.observations[0, ..., :2]
    )


def test_endless_episode_is_limited_only_in_evaluation(key):
    policy = fake_envs.ConstantPolicy(NOOP)  # The submarine stays at the surface.
    assert not collect_rollout("seaquest", policy, key, 1_100).episode_done.any()
    assert evaluate_policy(make_factory("seaquest"), policy, 4, 60, key) == [0] * 4


@pytest.mark.parametrize("name", GAMES)
def test_step_preserves_state_types(name, key):
    """A changed type, even a weak one, would compile the rollout twice."""
    env = make_envs(name).env
    _, state = jax.eval_shape(env.reset, key)
    assert jax.eval_shape(env.step, key, state, np.int32(NOOP))[1] == state
    assert not any(leaf.weak_type for leaf in jax.tree.leaves(state))
