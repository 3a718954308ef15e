import fake_tables
import numpy as np
import pytest

import repr_jax


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return fake_tables.write_csv_files(tmp_path_factory.mktemp("tables"))


@pytest.mark.slow
@pytest.mark.parametrize(("condition", "retains"), [("std", False), ("mixture", True)])
def test_retention(condition, retains, paths, tmp_path):
    results = repr_jax.train(fake_tables.make_config(paths, condition), tmp_path)
    assert results["tasks"] == ["t0", "t1", "t2"] and results["classes"][0] == ["no", "yes"]
    assert results["acquisition"] > 0.85
    assert results["retention"] > 0.85 if retains else results["retention"] < 0.7
    assert len(set(results["memory_bytes"])) == 1


@pytest.mark.slow
def test_rbm_layer_equals_generator(paths, tmp_path):
    config = fake_tables.make_config(paths[:2], "rbm-layer", **{"generator.steps": 1000})
    assert repr_jax.train(config, tmp_path)["acquisition"] > 0.8
    first, second = (np.load(tmp_path / f"snapshots/task_{task}.npz") for task in range(2))
    for snapshot in (first, second):
        # The RBM's inputs are rescaled, by one factor for each column of the table.
        factors = snapshot["generator.rbm.weights"] / snapshot["ltm.params.rbm.kernel"]
        np.testing.assert_allclose(factors / factors[:, :1], 1, rtol=1e-5)
    assert (first["generator.rbm.weights"] != second["generator.rbm.weights"]).all()


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("table", {"tasks": "atari/pong"}, "is for games"),
        ("quickstart", {"tasks": "a.csv"}, "--config=table"),
        ("table", {"tasks": "gaussians/0"}, "must be like"),
        ("table", {"tasks": "nowhere.csv"}, "No such file"),
        ("table", {"ltm.network.rbm_layer": True}, "needs memory.kind=pseudo"),
        ("rbm_consolidation", {"tasks": "a.csv"}, "two fixed tasks"),
    ],
)
def test_invalid_config_writes_nothing(name, overrides, message, tmp_path):
    with pytest.raises(repr_jax.UserError, match=message):
        repr_jax.train(repr_jax.get_config(name, **overrides), tmp_path / "run")
    assert not (tmp_path / "run").exists()
