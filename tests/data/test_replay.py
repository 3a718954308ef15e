import jax
import jax.numpy as jnp
import numpy as np
import pytest

import repr_jax
from repr_jax.config.task_entries import get_shared_config
from repr_jax.data.replay import ReplayBuffer
from repr_jax.data.specs import Spec
from repr_jax.envs.atari import AtariFactory
from repr_jax.training.teacher import initialize_teacher, make_teacher_phase
from repr_jax.utils.trees import count_bytes

SPEC = Spec((1, 1, 4), outputs=2, history=4)
ENV_COUNT = 2
TIME_CAPACITY = 16
STEP_COUNT = 60

sample_states = jax.jit(ReplayBuffer.sample, static_argnums=2)
sample_transitions = jax.jit(ReplayBuffer.sample_transitions, static_argnums=2)


@jax.jit(static_argnums=1)
def read_all_items(replay, steps_added):
    items = replay.items(steps_added)
    return items.take(jnp.arange(items.count))


def make_observations(seed):
    """Frame t of environment e has the value 2t + e + 1. Episodes reset with probability 0.2."""
    first = np.random.default_rng(seed).random((STEP_COUNT, ENV_COUNT)) < 0.2
    first[0] = True
    observations = np.zeros((STEP_COUNT, ENV_COUNT, *SPEC.shape), "uint8")
    stack = np.zeros((ENV_COUNT, SPEC.history), "uint8")
    for step in range(STEP_COUNT):
        stack = np.where(first[step, :, None], 0, np.roll(stack, -1, axis=1))
        stack[:, -1] = ENV_COUNT * step + np.arange(ENV_COUNT) + 1
        observations[step, :, 0, 0] = stack
    return observations, first


@pytest.mark.parametrize("rollout_length", [1, 3, 20])
@pytest.mark.parametrize("seed", range(3))
def test_sampled_states_match_observations(seed, rollout_length, key):
    observations, first = make_observations(seed)
    flat_observations, flat_first = observations.reshape(-1, *SPEC.shape), first.ravel()
    row_ids = np.arange(STEP_COUNT * ENV_COUNT).reshape(STEP_COUNT, ENV_COUNT)
    replay = ReplayBuffer.create(SPEC, TIME_CAPACITY * ENV_COUNT, ENV_COUNT, jnp.int32(0))
    for time in range(rollout_length, STEP_COUNT + 1, rollout_length):
        rollout = slice(time - rollout_length, time)
        replay = replay.add(observations[rollout], first[rollout], row_ids[rollout])
        oldest_time = 0 if time <= TIME_CAPACITY else time - TIME_CAPACITY + SPEC.history - 1
        valid_ids = row_ids[oldest_time:time].ravel()

        states, ids = jax.device_get(sample_states(replay, key, 600))
        np.testing.assert_array_equal(states, flat_observations[ids])
        assert set(ids) == set(valid_ids)
        if time in (9, STEP_COUNT):
            states = read_all_items(replay, time * ENV_COUNT)
            np.testing.assert_array_equal(states, flat_observations[valid_ids])
        if time > 1:
            transitions = jax.device_get(sample_transitions(replay, key, 600))
            states, ids, next_states, is_same_episode = transitions
            assert set(ids) == set(valid_ids[:-ENV_COUNT])
            np.testing.assert_array_equal(states, flat_observations[ids])
            np.testing.assert_array_equal(next_states, flat_observations[ids + ENV_COUNT])
            np.testing.assert_array_equal(is_same_episode, ~flat_first[ids + ENV_COUNT])


def test_published_replay_memory_usage(key):
    config = get_shared_config(repr_jax.get_config("atari"))
    model = initialize_teacher(config, AtariFactory.spec, key)
    learner = make_teacher_phase(config, AtariFactory("pong", config.env), model).learner
    replay = jax.eval_shape(learner.init, key).replay
    assert len(replay.frames) == 200_000
    assert count_bytes(replay) < 1.5e9

    observations = jax.ShapeDtypeStruct((1, 16, 84, 84, 4), "uint8")
    first, data = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct((1, 16), leaf.dtype), (replay.first, replay.data)
    )
    compiled_add = ReplayBuffer.add.lower(replay, observations, first, data).compile()
    assert compiled_add.memory_analysis().temp_size_in_bytes < 1e7
