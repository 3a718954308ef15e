import pytest

import repr_jax
from repr_jax.metrics.transfer import METRIC_NAMES
from repr_jax.utils.files import write_json
from repr_jax.workdir.claiming import write_config


def write_finished_run(workdir, retention, **overrides):
    metrics = dict.fromkeys((*METRIC_NAMES, "human_normalised_final_mean"))
    write_json(workdir / "results.json", {"format": 1, **metrics, "retention": retention})
    write_config(workdir, repr_jax.get_config("quickstart:ewc", **overrides))
    return workdir


def test_compare_pools_only_seeds(tmp_path):
    pooled, separate = repr_jax.compare(
        [
            write_finished_run(tmp_path / "a", 0.75, seed=1, checkpoint={"every_seconds": 1}),
            write_finished_run(tmp_path / "b", 0.25, seed=0),
            write_finished_run(tmp_path / "c", 0.9, seed=2, memory={"ewc": {"strength": 7}}),
        ]
    )
    assert pooled["seeds"] == [0, 1]
    assert (pooled["retention"]["mean"], pooled["forgetting"]) == (0.5, None)
    assert pooled["retention"]["std"] == pytest.approx(0.125**0.5)
    assert separate["retention"]["std"] is None
    assert (separate["seeds"], separate["settings"]) == ([2], {"memory.ewc.strength": 7})


def test_compare_refuses_duplicate_and_unfinished_runs(tmp_path):
    workdirs = [write_finished_run(tmp_path / name, 0.5) for name in "ab"]
    with pytest.raises(repr_jax.UserError, match="same run"):
        repr_jax.compare(workdirs)
    (workdirs[1] / "results.json").unlink()
    with pytest.raises(repr_jax.UserError, match="not finished"):
        repr_jax.compare(workdirs)
