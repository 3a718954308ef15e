"""Whole runs on a table with canary rows, followed by a table with other ranges and categories."""

import shutil

import fake_tables
import numpy as np
import pandas as pd
import pytest
from fake_tables import make_patients

import repr_jax

pytestmark = pytest.mark.slow

CANARIES = pd.DataFrame(
    [(987.654, 87654321.12, "Atlantis", "yes", "high"), (543.219, 0.01234, "Utopia", "no", "low")],
    columns=make_patients().columns,
)
FIRST_TABLE = pd.concat([make_patients(), CANARIES.iloc[[0] + [1] * 20]])
LATER_TABLE = make_patients(seed=1, towns=("Oslo", "Pisa")).eval("age = age + 200")
LATER_TABLE["risk"] = np.where(LATER_TABLE.town == "Oslo", "high", "low")


def train_tables(paths, workdir):
    overrides = {"ltm.steps": 300, "ltm.chunk_steps": 100, "data.scenario": "task"}
    return repr_jax.train(fake_tables.make_config(paths, **overrides), workdir)


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return fake_tables.write_tables(tmp_path_factory.mktemp("tables"), FIRST_TABLE, LATER_TABLE)


@pytest.fixture(scope="module")
def workdir(paths, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    train_tables(paths, workdir)
    return workdir


def test_no_file_holds_a_canary(workdir):
    files = [path for path in workdir.rglob("*") if path.is_file()]
    assert workdir / "data.json" in files
    for cell in CANARIES[["age", "pay", "town"]].to_numpy().ravel():
        assert not [path for path in files if f"{cell}".encode() in path.read_bytes()], cell


def test_generator_emits_only_common_categories(workdir):
    rows = repr_jax.load(workdir).generator(5000)
    assert list(rows) == ["age", "pay", "town", "smoker"]
    assert set(rows.town) == {"Bern", "Graz", "Lyon", "Oslo", "Pisa"}


def test_classifier_reads_paths_and_dataframes(paths, workdir):
    run = repr_jax.load(workdir)
    for task, path in enumerate(paths):
        dataframe, predictions = pd.read_csv(path), run.classifier(path, task)
        assert np.mean(predictions == dataframe.risk) > 0.95
        assert list(run.classifier(dataframe, task)) == list(predictions)
    dataframe.loc[1, "age"] = np.nan
    assert list(run.classifier(dataframe[:3], 1)) == [predictions[0], None, predictions[2]]


def test_first_weights_are_independent_of_later_table(paths, workdir, tmp_path):
    other_table = make_patients(seed=2).eval("pay = 50 * pay")
    shutil.copy(paths[0], tmp_path)
    other_table.to_csv(tmp_path / "t1.csv", index=False)
    train_tables([tmp_path / "t0.csv", tmp_path / "t1.csv"], tmp_path / "run")
    expected, actual = (np.load(d / "snapshots/task_0.npz") for d in (workdir, tmp_path / "run"))
    np.testing.assert_equal(dict(actual), dict(expected))


def test_appended_table_is_learnt(paths, tmp_path):
    train_tables(paths[:1], tmp_path)
    assert min(train_tables(paths, tmp_path)["scores"][-1]) > 0.9
