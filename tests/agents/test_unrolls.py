import jax.numpy as jnp
import numpy as np
import pytest

from repr_jax.agents.unrolls import make_unrolls
from repr_jax.data.transitions import Rollout


def make_rollout(**fields):
    """Four steps of one environment, whose observations are the time."""
    column = lambda *values: jnp.array(values)[:, None]  # noqa: E731
    return Rollout(
        observations=column(0, 1, 2, 3),
        first=None,
        actions=column(0, 1, 0, 1),
        outputs=jnp.tile(jnp.log(jnp.array([3.0, 1.0, 2.0])), (4, 1, 1)),
        rewards=column(0.0, 5.0, -30.0, 1.0),
        terminated=column(False, True, False, False),
        episode_done=column(False, True, True, False),
        scores=None,
        last_observations=jnp.array([4]),
        **fields,
    )


def test_rollout_is_split_into_overlapping_unrolls():
    unrolls = make_unrolls(make_rollout(discount=0.5, reward_unit=10), True, length=2)
    assert unrolls.observations.T.tolist() == [[0, 1, 2], [2, 3, 4]]
    assert unrolls.rewards.T.tolist() == [[0, 1], [-3, 1]]
    assert unrolls.discounts.T.tolist() == [[0.5, 0], [0.5, 0.5]]
    assert unrolls.truncated.T.tolist() == [[False, False], [True, False]]


@pytest.mark.parametrize(
    ("actor_critic", "epsilon", "expected"),
    [(True, 0.0, [0.75, 0.25]), (True, 0.2, [0.7, 0.3]), (False, 0.3, [0.8, 0.1])],
)
def test_behaviour_probabilities_include_epsilon(actor_critic, epsilon, expected):
    unrolls = make_unrolls(make_rollout(epsilon=epsilon), actor_critic)
    np.testing.assert_allclose(np.exp(unrolls.log_probs[:2, 0]), expected, rtol=1e-6)
