import numpy as np
import pytest

import repr_jax
from repr_jax.reporting.tables import make_result_sections

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    return tmp_path_factory.mktemp("density")


@pytest.fixture(scope="module")
def results(tmp_path_factory, workdir):
    """A study of 100 positive and 300 negative rows, in the layout of UCI's hypothyroid.data."""
    rng, lines = np.random.default_rng(0), []
    for index in range(400):
        label, mean = ("hypothyroid", 5) if index % 4 == 0 else ("negative", 0)
        cells = [label] + ["?"] * 25
        cells[17:22:2] = rng.normal(mean, 1, 3).round(3).astype(str)
        lines.append(",".join(cells))
    path = tmp_path_factory.mktemp("data") / "thyroid.data"
    path.write_text("\n".join(lines))
    config = repr_jax.get_config(
        "rbm_density",
        tasks=path,
        study={"trials": 4, "permutations": 99},
        generator={"steps": 1_000},
    )
    return repr_jax.train(config, workdir)


def test_classes_are_balanced(results):
    (dataset,) = results["data_sets"]
    assert (dataset["rows"], dataset["held_out_rows"]) == (200, 100)


def test_samplers_against_training_rows(results):
    samplers = results["data_sets"][0]["samplers"]
    assert 2 <= samplers["euclidean"]["kept"] <= samplers["mse"]["kept"] < 2000
    assert samplers["euclidean"]["adm"] < 1
    assert samplers["uniform"]["adm"] > 2


def test_samplers_against_held_out_rows(results):
    held_out = results["data_sets"][0]["held_out"]
    mixture_trials, uniform_trials = held_out["mixture"], held_out["uniform"]
    assert np.mean([trial["mmd"]["value"] for trial in mixture_trials]) < 0.02
    assert np.mean([trial["mmd"]["value"] for trial in uniform_trials]) > 0.02
    assert all(0.8 < trial["distance"] < 1.5 for trial in mixture_trials)
    assert sum(trial["mmd"]["p"] > 0.05 for trial in mixture_trials) >= 3
    assert all(trial["mmd"]["p"] <= 0.05 for trial in uniform_trials)


def test_report_has_tables_and_figure(results, workdir):
    for header, *_ in make_result_sections(results)["thyroid"]:
        assert {"ADM", "MMD²"} <= set(header)
    assert "data:image/png" in (workdir / "report.html").read_text()
