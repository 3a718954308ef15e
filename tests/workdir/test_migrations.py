"""tests/test_stored_workdirs.py covers the built-in parts, on workdirs of the released code."""

import numpy as np
import pytest

from repr_jax import UserError
from repr_jax.workdir.migrations import FORMAT_VERSION, migrate_arrays

# Names that the migration rewrites for a built-in generator or learner.
NAMES = (
    "carried.memory.shares",
    "phase.weights.looks",
    "phase.scratch.optimiser.0.count",
    "phase.scratch.opt_state.1.trace.kernel",
)


@pytest.mark.parametrize(
    ("memory_kind", "generator_kind", "phase"),
    [
        ("pseudo", "custom:Generator", "generator"),
        ("pseudo", "custom:Generator", "stm_generator"),
        ("custom:Memory", "tiles", "generator"),
    ],
)
def test_plugin_state_is_unchanged(memory_kind, generator_kind, phase):
    config = {"domain": "games", "memory.kind": memory_kind, "generator.kind": generator_kind}
    arrays = dict.fromkeys(NAMES, np.ones(()))
    assert migrate_arrays(arrays, 1, config, phase, step=3) == arrays


def test_actor_critic_update_count_is_preserved():
    config = {"domain": "games", "memory.kind": "none"}
    arrays = {"phase.learner.updates": np.int32(7), "phase.learner.model.params.bias": np.ones(())}
    assert migrate_arrays(arrays, 1, config, "ltm", step=64) == {
        "phase.learner.train_state.step": 7,
        "phase.learner.train_state.params.bias": 1,
    }


def test_newer_format_is_refused():
    with pytest.raises(UserError, match="newer release"):
        migrate_arrays({}, FORMAT_VERSION + 1, {})
