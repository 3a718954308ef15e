import fake_envs
import jax
import numpy as np
import pytest

from repr_jax.agents.policies import EpsilonGreedy

SPEC = fake_envs.CueEnv.spec
apply_policy = jax.jit(EpsilonGreedy.__call__)


def test_actor_samples_logits_and_excludes_value(key):
    actor = fake_envs.make_model(SPEC, actor_critic=True)
    actor = fake_envs.with_layer(actor, kernel=np.zeros((8, 4)), bias=np.log([0.1, 0.2, 0.3, 0.4]))
    actions, _ = apply_policy(EpsilonGreedy(actor, 0.2), np.zeros((40_000, *SPEC.shape)), key)
    np.testing.assert_allclose(np.bincount(actions) / 40_000, [0.13, 0.21, 0.29, 0.37], atol=0.01)


def test_epsilon_is_fraction_of_random_actions(key):
    policy = EpsilonGreedy(fake_envs.make_model(SPEC), 0.2)
    actions, q_values = jax.device_get(
        apply_policy(policy, np.full((20_000, *SPEC.shape), 255), key)
    )
    assert np.mean(actions != q_values.argmax(axis=1)) == pytest.approx(0.2 * 3 / 4, abs=0.01)
