"""Prediction must encode a table as training did, however the table is passed."""

import fake_tables
import numpy as np
import pandas as pd
import pytest
from fake_tables import make_patients

import repr_jax
from repr_jax.api.training import build_experiment

PATIENTS = make_patients()
CSV = PATIENTS.to_csv(index=False)


def make_experiment(directory, table):
    (path,) = fake_tables.write_tables(directory, table)
    return build_experiment(fake_tables.make_config([path])), path


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    return make_experiment(tmp_path_factory.mktemp("patients"), PATIENTS)[0]


def sort_rows(items):
    return sorted(items.reshape(len(items), -1).tolist())


@pytest.mark.parametrize(
    ("content", "pandas_options"),
    [
        (CSV, {}),
        (CSV, {"dtype": str}),
        (CSV, {"dtype": {"town": "category"}, "dtype_backend": "numpy_nullable"}),
        (CSV.replace(",", " , "), {}),
        (CSV.replace(",Bern", ', "Bern"'), {}),
        (CSV.replace("yes", "TRUE").replace("no", "FALSE"), {}),
        (CSV.replace("Bern", "None"), {}),
        (CSV + "?,1,Bern,no,low\n30,1,,no,low\n", {}),
        (CSV + "30,1,Atlantis,no,low\n", {}),
        (PATIENTS.to_csv(), {}),
        (PATIENTS.to_csv(index_label=False), {}),
        (PATIENTS.to_csv(index=False, header=False), {"header": None}),
        (PATIENTS.set_axis(range(5), axis=1).to_csv(index=False), {}),
        (PATIENTS.to_csv(index=False, sep=";", decimal=","), {"sep": ";"}),
        (PATIENTS.to_csv(index=False, sep=";", decimal=","), {"sep": ";", "decimal": ","}),
        (PATIENTS.assign(age=PATIENTS.age.map("{},000".format), pay=PATIENTS.pay / 7), {}),
        ("Clinic, floor 2\n" + CSV, {"skiprows": 1}),
    ],
    ids=lambda value: "" if not isinstance(value, dict) else str(value),
)
def test_training_table_gives_training_items(content, pandas_options, tmp_path):
    experiment, path = make_experiment(tmp_path, content)
    splits = experiment.tasks[0].data.splits.values()
    expected = sort_rows(np.concatenate([split.items for split in splits]))
    items = experiment.encode_inputs(path, 0)
    assert sort_rows(items[~np.isnan(items).all(axis=(1, 2, 3))]) == expected
    dataframe = pd.read_csv(path, **pandas_options)
    np.testing.assert_array_equal(experiment.encode_inputs(dataframe, 0), items)
    np.testing.assert_array_equal(experiment.encode_inputs(dataframe[:1], 0), items[:1])


def test_label_column_is_optional(experiment, tmp_path):
    inputs = PATIENTS.drop(columns="risk")
    expected = experiment.encode_inputs(PATIENTS, 0)
    (path,) = fake_tables.write_tables(tmp_path, inputs.iloc[:, ::-1])
    for rows in (str(path), inputs.to_numpy(), inputs.to_numpy().tolist()):
        np.testing.assert_array_equal(experiment.encode_inputs(rows, 0), expected)


def test_categories_that_pandas_reads_as_numbers(tmp_path):
    experiment, _ = make_experiment(tmp_path, make_patients(towns=("01", "A", "B", "C")))
    np.testing.assert_array_equal(
        experiment.encode_inputs(PATIENTS.assign(town=1), 0),
        experiment.encode_inputs(PATIENTS.assign(town="01"), 0),
    )


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (PATIENTS.replace("Bern", "Oslo"), "'town' has 'Oslo', but the categories .* 'Bern'"),
        (PATIENTS.replace("Bern", "BERN"), "'BERN' in inputs, but .* 'Bern'"),
        (PATIENTS.assign(smoker=True), "'smoker' has 'True'"),
        (PATIENTS.assign(age="12 kg"), "'age' must be a finite number, but has '12 kg'"),
        (PATIENTS.assign(age=np.inf), "'age' must be a finite number"),
        (PATIENTS.assign(age=np.nan), "missing value, in 'age'"),
        (PATIENTS.drop(columns="pay"), "one column named 'pay'"),
        (PATIENTS[:0], "no rows"),
        ([[1, 2]], "rows of age, pay, town, smoker"),
        ("nowhere.csv", "Cannot read the table"),
    ],
)
def test_unrepresentable_inputs_error(inputs, message, experiment):
    with pytest.raises(repr_jax.UserError, match=message):
        experiment.encode_inputs(inputs, 0)
