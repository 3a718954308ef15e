"""Generators with a bounded output cover a table's rows, wherever its encoding puts them."""

import fake_tables
import numpy as np
import pytest
from fake_tables import make_patients

import repr_jax

pytestmark = pytest.mark.slow


def test_noise_spans_the_tasks_so_far(tmp_path):
    later_table = make_patients(seed=1).eval("age = age + 300")
    paths = fake_tables.write_tables(tmp_path, make_patients(), later_table)
    overrides = {"ltm.steps": 10, "ltm.chunk_steps": 10}
    for task_count, (low, high) in enumerate([(20, 80), (20, 380)], 1):
        config = fake_tables.make_config(paths[:task_count], "noise", **overrides)
        repr_jax.train(config, tmp_path / "run")
        ages = repr_jax.load(tmp_path / "run").generator(2000).age
        np.testing.assert_allclose([ages.min(), ages.max()], [low, high], atol=0.2 * (high - low))
