import json
import shutil
import sys

import fake_envs
import jax.numpy as jnp
import numpy as np
import pytest

import repr_jax
from repr_jax.api.analysis import compute_moments
from repr_jax.data.items import Items


@pytest.fixture(scope="module")
def shared_workdir(tmp_path_factory, teachers):
    workdir = tmp_path_factory.mktemp("repr")
    repr_jax.train(fake_envs.make_config(), workdir, teachers)
    return workdir


@pytest.fixture
def workdir(shared_workdir, tmp_path):
    """A copy of a finished RePR run on three tasks."""
    return shutil.copytree(shared_workdir, tmp_path / "run")


@pytest.mark.slow
def test_analyse_with_generator(workdir, teachers):
    results = json.loads((workdir / "results.json").read_text())
    analysis = repr_jax.analyse(workdir)
    assert json.loads((workdir / "analysis.json").read_text()) == analysis
    assert len(analysis["mmd"]) == 3
    for mmd in analysis["mmd"]:
        assert len(mmd["gan"]["trials"]) == 4
        assert max(mmd["real"]["mean"], mmd["gan"]["mean"]) < mmd["norm"]["mean"] / 1.5
    # A cue task has four states, so an accurate generator copies them, as held-out states do.
    assert [record["held_out_copies"] for record in analysis["nearness"]] == [1, 1, 1]
    assert min(record["pseudo_copies"] for record in analysis["nearness"]) > 0.2

    overlap = np.array(analysis["fisher_overlap"])
    np.testing.assert_allclose(overlap.diagonal(), 1)
    np.testing.assert_allclose(overlap, overlap.T)
    assert 0 < overlap.min() < 0.9

    # The results are unchanged, and the rewritten report includes the analysis.
    assert repr_jax.train(fake_envs.make_config(), workdir, teachers) == results
    assert "Fisher overlap" in (workdir / "report.html").read_text()


@pytest.mark.slow
def test_analyse_revisit_without_generator(tmp_path, teachers):
    repr_jax.train(fake_envs.make_config("reh", tasks="cue/1,cue/2,cue/1"), tmp_path, teachers)
    analysis = repr_jax.analyse(tmp_path, analysis={"mmd_trials": 1})
    assert np.shape(analysis["fisher_overlap"]) == (2, 2)
    assert [set(mmd) for mmd in analysis["mmd"]] == [{"real", "norm"}] * 3


@pytest.mark.slow
def test_analyse_imports_only_trusted_plugin(workdir, tmp_path, monkeypatch):
    source = "from repr_jax.memories.adapters.gan import WganGenerator\n"
    (tmp_path / "third_party.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    config = json.loads((workdir / "config.json").read_text())
    config["generator"]["kind"] = "third_party:WganGenerator"
    (workdir / "config.json").write_text(json.dumps(config))
    assert "gan" not in repr_jax.analyse(workdir)["mmd"][0]
    assert "third_party" not in sys.modules
    assert "gan" in repr_jax.analyse(workdir, trust="third_party")["mmd"][0]


@pytest.mark.slow
def test_analyse_rejects_damaged_snapshot(workdir):
    snapshot = workdir / "snapshots/task_0.npz"
    snapshot.write_bytes(snapshot.read_bytes()[:100])
    with pytest.raises(repr_jax.UserError, match=r"task_0\.npz is missing or damaged"):
        repr_jax.analyse(workdir)


def test_analyse_rejects_other_keys(tmp_path):
    with pytest.raises(repr_jax.UserError, match=r"only the analysis\.\* keys"):
        repr_jax.analyse(tmp_path, seed=1)


def test_moments_are_elementwise(key):
    states = np.random.default_rng(0).integers(0, 256, (1234, 2, 3, 1), "uint8")
    moments = compute_moments(Items.from_array(jnp.array(states)), 2000, key)
    np.testing.assert_allclose(moments, (states.mean(axis=0), states.std(axis=0)))
