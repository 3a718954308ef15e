import jax
import jax.numpy as jnp
import numpy as np
import pytest

import repr_jax
from repr_jax.config.task_entries import get_shared_config
from repr_jax.data.items import Items
from repr_jax.data.specs import Spec
from repr_jax.generators.mixture import MixtureParams
from repr_jax.memories.protocols import Context
from repr_jax.memories.pseudo import PseudoRehearsalMemory
from repr_jax.training.phases import StepPhase, run_phase

pytestmark = pytest.mark.slow

MAX_ROW_COUNT = 2000  # Tasks are padded to it, so that they share a compilation.


def fit_tasks(tasks, key):
    """Returns the mixture, and the last task's final `GeneratorState`."""
    config = get_shared_config(repr_jax.get_config("table", **{"generator.batch_size": 256}))
    memory = PseudoRehearsalMemory(config, Spec.for_vectors(tasks[0].shape[1], 2))
    mixture, generator_states = memory.init(Context(jnp.int32(0), None), key), []

    def fit(initial_state, step):
        generator_states.append(run_phase(StepPhase(initial_state, step, 60, 60), key))
        return generator_states[-1]

    for task, rows in enumerate(tasks):
        items = Items.from_array(jnp.float32(255 * rows[:, None, None]))
        context = Context(jnp.int32(task), None, MAX_ROW_COUNT)
        mixture = memory.remember(mixture, context, items, fit, key)
    return jax.device_get((mixture, generator_states[-1]))


def sample_rows(mixture, key):
    return np.asarray(jax.jit(MixtureParams.sample, static_argnums=2)(mixture, key, 4000))


def test_small_task_preserves_earlier_weight_and_covariance(key):
    rng = np.random.default_rng(0)
    old_rows = rng.multivariate_normal([0.2, 0.2], [[4e-3, 3e-3], [3e-3, 4e-3]], MAX_ROW_COUNT)
    mixture, _ = fit_tasks([old_rows, rng.normal(0.8, 0.03, (30, 2))], key)
    rows = sample_rows(mixture, key)
    is_old = rows.sum(axis=1) < 1
    assert is_old.mean() == pytest.approx(0.5, abs=0.05)
    np.testing.assert_allclose(np.cov(rows[is_old].T), np.cov(old_rows.T), rtol=0.25)


@pytest.mark.parametrize("row_count", [3, 200])
def test_no_mean_equals_row_or_outlier(row_count, key):
    rows = np.vstack([np.random.default_rng(0).normal(0.2, 0.05, (row_count, 3)), [0.9] * 3])
    mixture, generator_state = fit_tasks([rows], key)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(mixture))
    distances = np.linalg.norm(mixture.means[:, None] - rows, axis=2)
    assert distances.min() > 1e-3
    assert distances[:, -1].min() > 0.3
    # A checkpoint within the phase also holds the statistics.
    np.testing.assert_array_equal(generator_state.scratch.statistics.means, mixture.means)


def test_constant_and_one_hot_columns_are_fitted(key):
    flags = np.random.default_rng(0).integers(0, 2, 300)
    rows = np.stack([flags, 1 - flags, 0 * flags], axis=1)
    mixture, _ = fit_tasks([rows], key)
    np.testing.assert_allclose(sample_rows(mixture, key).mean(axis=0), rows.mean(axis=0), atol=0.06)
