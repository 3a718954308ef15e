"""Tests against the real emulator."""

import collections
import itertools

import fake_envs
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv
from flax import struct
from ml_collections import FrozenConfigDict

from repr_jax.data.replay import ReplayBuffer
from repr_jax.envs.atari import AtariEnv, AtariFactory
from repr_jax.envs.evaluation import evaluate_policy
from repr_jax.envs.host import GroupedVectorEnv

ROLLOUT_LENGTH = 25  # One length for all tests, because each length is compiled separately.
RANDOM_POLICY = fake_envs.RandomPolicy(18)


def make_factory(name, replace_invalid_actions=True):
    config = {"sticky_actions": 0.0, "replace_invalid_actions": replace_invalid_actions}
    return AtariFactory(name, FrozenConfigDict(config))


def collect_steps(envs, policy, key, num_steps=ROLLOUT_LENGTH):
    rollouts = [
        envs.collect_rollout(None, policy, jax.random.fold_in(key, index), ROLLOUT_LENGTH)()[1]
        for index in range(num_steps // ROLLOUT_LENGTH)
    ]
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *rollouts)


@pytest.fixture
def emulator_log(monkeypatch):
    """Records the seeds and actions that ale-py receives, and the rewards and lives it reports."""
    log = collections.defaultdict(list)
    reset, send, recv = AtariVectorEnv.reset, AtariVectorEnv.send, AtariVectorEnv.recv

    def record_reset(self, seed):
        log["seeds"].append(set(seed.tolist()))
        return reset(self, seed=seed)

    def record_send(self, actions):
        log["actions"].extend(actions.tolist())
        return send(self, actions)

    def record_recv(self):
        result = recv(self)
        _, rewards, _, _, info = result
        log["rewards"].append(rewards.copy())
        log["lives"].append(info["lives"].copy())
        return result

    monkeypatch.setattr(AtariVectorEnv, "reset", record_reset)
    monkeypatch.setattr(AtariVectorEnv, "send", record_send)
    monkeypatch.setattr(AtariVectorEnv, "recv", record_recv)
    return log


def test_life_loss_terminates_without_reset(key, emulator_log):
    envs = make_factory("breakout").make_vector_env(2, training=True)
    rollout = collect_steps(envs, RANDOM_POLICY, key, 600)
    life_changes = np.diff([[5, 5], *emulator_log["lives"]], axis=0)
    assert rollout.episode_done.any(axis=0).all() and not rollout.truncated.any()
    np.testing.assert_array_equal(rollout.terminated, life_changes != 0)
    np.testing.assert_array_equal(rollout.episode_done, life_changes > 0)
    np.testing.assert_array_equal(rollout.first[1:], rollout.episode_done[:-1])

    replay = ReplayBuffer.create(AtariFactory.spec, 1200, 2, ())
    items = replay.add(rollout.observations, rollout.first, ()).items(1200)
    restacked = items.take(jnp.arange(1200)).reshape(rollout.observations.shape)
    assert np.array_equal(restacked, rollout.observations)


def test_resume_truncates_replay_episodes(key):
    replay = ReplayBuffer.create(AtariFactory.spec, 50, 1, jnp.int32(0))
    for start in (0, 25):
        envs = make_factory("boxing").make_vector_env(1, training=True)
        rollout = collect_steps(envs, RANDOM_POLICY, key)
        replay = replay.add(rollout.observations, rollout.first, start + np.arange(25)[:, None])
    _, steps, next_states, same_episode = jax.device_get(replay.sample_transitions(key, 300))
    assert set(steps[~same_episode].tolist()) == {24}
    assert not next_states[~same_episode][..., :3].any()


def test_evaluation_sums_unclipped_rewards_over_lives(key, emulator_log):
    (score,) = evaluate_policy(make_factory("space_invaders"), RANDOM_POLICY, 1, 27_000, key)
    rewards, lives = np.ravel(emulator_log["rewards"]), np.ravel(emulator_log["lives"])
    episode_length = np.flatnonzero(np.diff(lives) > 0)[0] + 2
    assert set(lives[:episode_length]) >= {1, 2, 3} and rewards.max() > 1
    assert score == rewards[:episode_length].sum()


def collect_sent_actions(envs, action, key, emulator_log, num_steps=ROLLOUT_LENGTH):
    """Returns the set of actions that ale-py receives while the policy selects `action`."""
    emulator_log["actions"].clear()
    rollout = collect_steps(envs, fake_envs.ConstantPolicy(action), key, num_steps)
    np.testing.assert_array_equal(rollout.actions, action)
    return set(emulator_log["actions"])


def test_invalid_action_replacement(key, emulator_log):
    envs = make_factory("pong").make_vector_env(1, training=True)
    for index, action in enumerate((0, 1, 3, 4, 11, 12)):
        assert collect_sent_actions(envs, action, key, emulator_log) == {index}
    for action in (2, 17):
        assert collect_sent_actions(envs, action, key, emulator_log, 75) == set(range(6))


def test_full_action_space(key, emulator_log):
    envs = make_factory("pong", replace_invalid_actions=False).make_vector_env(1, training=True)
    for action in range(18):
        assert collect_sent_actions(envs, action, key, emulator_log) == {action}


def test_seeds_are_reproducible_and_disjoint(emulator_log):
    factory = make_factory("boxing")
    first, repeated, _ = (
        collect_steps(factory.make_vector_env(2, True), RANDOM_POLICY, jax.random.key(seed))
        for seed in (0, 0, 1)
    )
    assert np.array_equal(first.observations, repeated.observations)
    assert len(emulator_log["seeds"][0] | emulator_log["seeds"][2]) == 4


def test_evaluation_stops_finished_envs(key, emulator_log):
    envs = make_factory("breakout").make_vector_env(5, training=False)
    rollout = collect_steps(envs, RANDOM_POLICY, key, 500)
    assert (rollout.episode_done.sum(axis=0) == 1).all()
    lengths = rollout.episode_done.argmax(axis=0) + 1
    assert len(set(lengths)) > 1 and len(emulator_log["rewards"]) == lengths.sum()
    final_scores = rollout.scores[lengths - 1, range(5)]
    assert final_scores.sum() == np.sum(emulator_log["rewards"]) > 0


@pytest.mark.slow
def test_evaluation_exceeds_emulator_frame_limit(key, emulator_log):
    policy = fake_envs.ConstantPolicy(0)  # Breakout does not start without FIRE.
    evaluate_policy(make_factory("breakout"), policy, 1, 27_050, key)
    assert len(emulator_log["rewards"]) == 27_050


class ObservationPolicy(struct.PyTreeNode):
    """Selects actions by a checksum of all four frames, so a wrong stack changes the episode."""

    def __call__(self, observations, key):
        weights = jnp.array([1, 3, 5, 7])
        actions = (observations.astype(int).sum(axis=(1, 2)) @ weights) % 17
        return actions, jnp.zeros((len(actions), 18))


def play_reference(name, seeds, num_steps):
    """Returns the observations, scores and done flags of `ObservationPolicy` on ale-py's stacks."""
    options = {"full_action_space": True, "use_fire_reset": False, "reward_clipping": False}
    emulator = AtariVectorEnv(name, len(seeds), autoreset_mode="SameStep", **options)
    stacks, steps = emulator.reset(seed=np.array(seeds))[0], []
    for _ in range(num_steps):
        observations = np.moveaxis(stacks, 1, -1)
        actions = (observations.astype(int).sum(axis=(1, 2)) @ [1, 3, 5, 7]) % 17
        stacks, rewards, terminated, _, _ = emulator.step(actions)
        steps.append((observations, rewards, terminated))
    return [np.array(field) for field in zip(*steps, strict=True)]


@pytest.fixture
def emulator_seeds(monkeypatch):
    """Replaces the seeds of all emulators by 0, 1, 2, ..., in the order of the environments."""
    reset_envs, seeds = AtariEnv._reset_envs, itertools.count()
    monkeypatch.setattr(
        AtariEnv,
        "_reset_envs",
        lambda self, old_seeds: reset_envs(self, np.array([next(seeds) for _ in old_seeds])),
    )


def test_groups_match_emulator_stacks(key, emulator_seeds):
    factory = make_factory("breakout", replace_invalid_actions=False)
    envs = GroupedVectorEnv(AtariEnv(factory, 2, True), AtariEnv(factory, 1, True))
    rollout = collect_steps(envs, ObservationPolicy(), key, 400)
    observations, rewards, terminated = play_reference("breakout", range(3), 401)
    assert rollout.episode_done.any()
    assert np.array_equal(rollout.observations, observations[:-1])
    assert np.array_equal(rollout.last_observations, np.concatenate(observations[25::25]))
    np.testing.assert_array_equal(rollout.rewards, rewards[:-1])
    np.testing.assert_array_equal(rollout.episode_done, terminated[:-1])


def test_evaluation_keeps_stacks_as_envs_finish(key, emulator_seeds):
    envs = AtariEnv(make_factory("qbert", replace_invalid_actions=False), 5, training=False)
    rollout = collect_steps(envs, ObservationPolicy(), key, 500)
    _, _, terminated = play_reference("qbert", range(5), 500)
    lengths = terminated.argmax(axis=0)
    assert len(set(lengths)) >= 4
    np.testing.assert_array_equal(rollout.episode_done.argmax(axis=0), lengths)
