import jax.numpy as jnp
import numpy as np
import pytest

from repr_jax.agents.best_params import BestParams


@pytest.mark.parametrize(
    ("losses", "replace_on_tie", "best_index"),
    [
        ([3.0, 1.0, 2.0], True, 1),
        ([1.0, 1.0], True, 1),
        ([1.0, 1.0], False, 0),
        ([np.nan, 2.0, np.nan], True, 1),
    ],
)
def test_update_selects_lowest_loss(losses, replace_on_tie, best_index):
    best = BestParams.create(jnp.float32(-1))
    for index, loss in enumerate(losses):
        best = best.update(jnp.float32(index), loss, replace_on_tie)
    assert (best.params, best.loss) == (best_index, losses[best_index])


def test_best_params_survive_donation_of_source():
    initial_params, trained_params = jnp.float32(1), jnp.float32(2)
    initial = BestParams.create(initial_params)
    updated = initial.update(trained_params, 0.0)
    initial_params.delete()
    trained_params.delete()
    assert (initial.params, initial.loss, updated.params) == (1, np.inf, 2)
