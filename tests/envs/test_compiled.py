import dataclasses

import fake_envs
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.data.specs import Spec
from repr_jax.envs.compiled import JaxVectorEnv


@dataclasses.dataclass(frozen=True)
class EchoEnv:
    """The reward is the executed action. An episode is truncated after two steps."""

    def reset(self, key):
        return jnp.zeros((1, 1, 1)), jnp.int32(0)

    def step(self, key, time, action):
        return jnp.zeros((1, 1, 1)), 1 - time, action, jnp.bool(False), time == 1


@pytest.fixture(scope="module")
def rollout():
    envs = JaxVectorEnv(EchoEnv(), Spec((1, 1, 1), outputs=2), 4_000, True, sticky_actions=0.1)
    policy, key = fake_envs.RandomPolicy(1_000_000), jax.random.key(0)
    return jax.device_get(envs.collect_rollout(envs.init(key), policy, key, 6)()[1])


def test_sticky_action_repeats_last_executed_action(rollout):
    executed, is_repeated = rollout.rewards, rollout.rewards != rollout.actions
    previous = np.pad(executed[:-1], [(1, 0), (0, 0)])  # Action 0 precedes the first step.
    np.testing.assert_array_equal(executed[is_repeated], previous[is_repeated])
    # The rate is the same at an episode's first step.
    np.testing.assert_allclose(is_repeated.mean(axis=1), 0.1, atol=0.02)


def test_score_restarts_after_truncation(rollout):
    assert rollout.truncated[:, 0].tolist() == [False, True] * 3
    assert rollout.first[:, 0].tolist() == [True, False] * 3
    np.testing.assert_array_equal(rollout.scores[2:4], rollout.rewards[2:4].cumsum(axis=0))


def test_rollout_outputs_equal_model_outputs_on_padded_observations(key):
    env = fake_envs.CounterEnv()
    spec = dataclasses.replace(env.spec, shape=(1, 8, 3))
    envs, model = JaxVectorEnv(env, spec, 2, True), fake_envs.make_model(spec, conv=((4, 1, 1),))
    _, rollout = envs.scan_rollout(envs.init(key), EpsilonGreedy(model, 0.0), key, 3)
    expected = jax.jit(jax.vmap(lambda items: model(items)))(rollout.observations)
    np.testing.assert_allclose(rollout.outputs, expected, rtol=1e-4, atol=1e-7)
