import fake_envs
import numpy as np
import pytest

from repr_jax.envs.evaluation import evaluate_policy

POLICY = fake_envs.ConstantPolicy(0)


def test_no_episode_length_bias(key):
    returns = evaluate_policy(fake_envs.CounterEnv(lengths=(1, 100)), POLICY, 400, 1000, key)
    assert len(returns) == 400 and set(returns) == {1, 100}
    assert np.mean(returns) == pytest.approx(50.5, abs=7)


def test_truncation_at_max_steps(key):
    assert evaluate_policy(fake_envs.CounterEnv(lengths=(100,)), POLICY, 2, 57, key) == [57, 57]
