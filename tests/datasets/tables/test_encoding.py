"""What the encoding stores, and which tables it accepts. No test here trains."""

import json

import fake_tables
import numpy as np
import pandas as pd
import pytest
from fake_tables import make_patients

import repr_jax
from repr_jax.config.task_entries import read_task_entries
from repr_jax.datasets.manifest import EMPTY_MANIFEST, DataManifest
from repr_jax.datasets.tables.loading import load_table_sources

PATIENTS = make_patients()
ROW_NUMBERS = np.arange(len(PATIENTS))
CLASSES = ("high", "low")


@pytest.fixture
def load_tables(tmp_path):
    def load(*tables, manifest=EMPTY_MANIFEST, condition="mixture", **overrides):
        paths = fake_tables.write_tables(tmp_path, *tables)
        config = fake_tables.make_config(paths, condition, **overrides)
        return load_table_sources(list(read_task_entries(config)), manifest)

    return load


def make_manifest(encoding, completed_count):
    return DataManifest(json.loads(json.dumps(encoding.to_layout())), [CLASSES] * completed_count)


def get_training_items(source):
    return source.tasks[0].data.train.items[:, 0, 0]


def test_no_knot_is_a_cell(load_tables):
    _, encoding = load_tables(PATIENTS)
    age, pay = encoding.columns[:2]
    assert len(age.knots) == 2 < len(pay.knots)
    assert not np.isclose(PATIENTS[["age", "pay"]].values[..., None], age.knots + pay.knots).any()


@pytest.mark.parametrize("stds", [(0.3, 1, 0.3), (0, 0, 10)])
def test_near_duplicates_set_no_category_or_bound(stds, load_tables):
    rng = np.random.default_rng(0)
    table = PATIENTS.assign(pay=rng.normal(2000, 100, 200), weight=rng.normal(80, 10, 200))
    record = table.iloc[[0] * 30].assign(age=110.0, town="Utopia")
    record[["age", "pay", "weight"]] += rng.normal(0, stds, (30, 3))
    _, encoding = load_tables(pd.concat([table, record]), **{"data.label": "risk"})
    assert list(encoding.get_categories("town")) == ["Bern", "Graz", "Lyon"]
    assert max(encoding.columns[0].knots) < 90


def test_dense_end_of_a_skewed_column_is_not_one_record(load_tables):
    pay = np.random.default_rng(0).lognormal(0, 4, 200)
    table = pd.DataFrame({"pay": pay, "band": np.where(pay < 0.1, "low", "high")})
    _, encoding = load_tables(table.assign(risk=PATIENTS.risk))
    assert list(encoding.get_categories("band")) == ["high", "low"]


def test_few_levels_with_a_suffix_are_categories(load_tables):
    _, encoding = load_tables(make_patients(towns=("3G", "4G", "5G")))
    assert list(encoding.get_categories("town")) == ["3G", "4G", "5G"]


@pytest.mark.parametrize("copy_count", [1, 30])
def test_layout_is_independent_of_an_outlier(copy_count, load_tables):
    layouts = []
    for age, pay, town in ((150, 4e9, "Atlantis"), (900, 7e12, "Utopia")):
        outlier = PATIENTS[:1].assign(age=age, pay=pay, town=town)
        _, encoding = load_tables(pd.concat([PATIENTS, *[outlier] * copy_count]))
        layouts.append(encoding.to_layout())
        assert list(encoding.get_categories("town")) == ["Bern", "Graz", "Lyon"]
    assert layouts[0] == layouts[1]


def test_near_duplicate_rows_count_once(load_tables):
    copies = pd.concat([PATIENTS[:1]] * 30).assign(town="Atlantis", age=40 + np.arange(30) / 1e4)
    assert "Atlantis" not in load_tables(pd.concat([PATIENTS, copies]))[1].get_categories("town")


def test_rare_values_are_pooled_and_not_logged(load_tables, capsys):
    towns = PATIENTS.town.mask(ROW_NUMBERS < 20, [f"Hamlet {index}" for index in ROW_NUMBERS])
    (source,), encoding = load_tables(PATIENTS.assign(town=towns))
    categories = encoding.get_categories("town")
    assert list(categories) == ["Bern", "Graz", "Lyon", "(other)"]
    assert (get_training_items(source)[:, list(categories.values())].sum(axis=1) == 255).all()
    log = capsys.readouterr().err
    assert "in 20 rows, 'town'" in log and "Hamlet" not in log


@pytest.mark.parametrize("columns", ["smoker", "smoker,town"])
def test_discrete_table_keeps_its_categories(columns, load_tables):
    _, encoding = load_tables(PATIENTS, **{"data.columns": columns})
    assert list(encoding.get_categories("smoker")) == ["no", "yes"]


def test_first_task_is_independent_of_later_tables(load_tables):
    first_table = PATIENTS.assign(town=PATIENTS.town.mask(ROW_NUMBERS < 3, "Oslo"))
    later_table = make_patients(seed=1, towns=("Oslo", "Pisa")).eval("pay = 1000 * pay")
    (expected,), _ = load_tables(first_table)
    (actual, _), _ = load_tables(first_table, later_table)
    assert actual.digests == expected.digests


def test_first_task_is_independent_of_later_classes(load_tables):
    table = make_patients(400).assign(risk=list("abcd") * 100)
    changed_table = table.assign(age=table.age.mask(table.risk > "b", table.age + 100))
    overrides = {"data.classes_per_task": 2}
    expected, actual = (load_tables(rows, **overrides)[0][0] for rows in (table, changed_table))
    np.testing.assert_array_equal(get_training_items(actual), get_training_items(expected))


@pytest.mark.parametrize("is_appended", [False, True])
def test_later_ranges_and_categories_round_trip(is_appended, load_tables):
    manifest = make_manifest(load_tables(PATIENTS)[1], 1) if is_appended else EMPTY_MANIFEST
    later_table = make_patients(seed=1, towns=("Lyon", "Oslo")).eval("age = 1000 * age")
    (_, source), encoding = load_tables(
        PATIENTS, later_table.iloc[:, [3, 2, 1, 0, 4]], manifest=manifest
    )
    assert get_training_items(source)[:, 0].std() > 10
    decoded = encoding.decode_rows(encoding.encode_rows(later_table))
    pd.testing.assert_frame_equal(decoded, later_table.iloc[:, :4], check_dtype=False, atol=0.01)


def test_replaced_task_releases_its_categories(load_tables):
    _, encoding = load_tables(PATIENTS, make_patients(towns=("Oslo",)))
    manifest = make_manifest(encoding, 1)
    for tables in ([PATIENTS], [PATIENTS, make_patients(towns=("Pisa",))]):
        actual, expected = load_tables(*tables, manifest=manifest)[1], load_tables(*tables)[1]
        assert make_manifest(actual, 1) == make_manifest(expected, 1)


def test_skewed_column_is_spread_evenly(load_tables):
    (source,), _ = load_tables(make_patients(2000))
    assert np.diff(np.quantile(get_training_items(source)[:, 1], (0.1, 0.3, 0.5, 0.7))).min() > 8


@pytest.mark.parametrize(
    ("later_table", "overrides", "message"),
    [
        (PATIENTS.replace("yes", "Yes"), {}, "'Yes' in t1, but the network's category is 'yes'"),
        (PATIENTS.drop(columns="age"), {}, "'age' is numeric in the first task and absent in t1"),
        (PATIENTS.assign(age="old"), {}, "'age' is numeric in the first task and text in t1"),
        (PATIENTS.eval("age = age + 1e6"), {}, "cannot resolve 'age' in t1"),
        (
            make_patients(towns=("Oslo", "Pisa")),
            {"data.spare_categories": 1},
            "'town = Oslo'.* data.spare_categories=2",
        ),
    ],
)
def test_unrepresentable_later_table_errors(later_table, overrides, message, load_tables):
    with pytest.raises(repr_jax.UserError, match=message):
        load_tables(PATIENTS, later_table, **overrides)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("row", ROW_NUMBERS, "'row' looks like a row identifier"),
        ("serial", 9000 - ROW_NUMBERS * 7, "'serial' looks like a row identifier"),
        ("key", ROW_NUMBERS * 7 % 200, "'key' looks like a row identifier"),
        ("PatientID", ROW_NUMBERS // 4, "'PatientID' looks like a row identifier"),
        *(
            ("dose", [pattern.format(index % 9) for index in ROW_NUMBERS], "number with a unit")
            for pattern in ("{} mg", "{}.5km/h", "{}%", "${}k", "EUR {}", "-{} °C", "{} m2")
        ),
        ("town", [f"Town {index // 3}" for index in ROW_NUMBERS], "most values of 'town'"),
        ("risk", ["0", "1", "1.0", "0"] * 50, "labels '1' and '1.0'"),
    ],
)
def test_misleading_column_errors(name, values, message, load_tables):
    with pytest.raises(repr_jax.UserError, match=message):
        load_tables(PATIENTS.assign(**{name: values}), **{"data.label": "risk"})


@pytest.mark.parametrize(
    "categories", ["1st 2nd 3rd 4th", "0-9 10-19 20-29 30+", "1A 1B 2A 2B", "G1 G2 G3 G4"]
)
def test_codes_with_digits_are_categories(categories, load_tables):
    _, encoding = load_tables(make_patients(towns=categories.split()))
    assert list(encoding.get_categories("town")) == categories.split()


def test_selected_identifier_is_an_input(load_tables):
    _, encoding = load_tables(PATIENTS.assign(age=ROW_NUMBERS), **{"data.columns": "age,town"})
    assert list(encoding.column_types) == ["age", "town"]


def test_format_2_layout_keeps_its_inputs_and_class_names(load_tables):
    columns = [["row", [0, 510], None, 50, 30], ["town", [0, 1], "Bern", 80, 120]]
    manifest = DataManifest({"columns": columns}, [("0", "1")])
    table = pd.DataFrame({"row": ROW_NUMBERS, "town": "Bern", "risk": ROW_NUMBERS % 2 * 1.0})
    completed_table = table.assign(town=table.town.mask(ROW_NUMBERS >= 100, "Graz"))
    (source, _), encoding = load_tables(completed_table, table, manifest=manifest)
    assert source.classes == ("0", "1")
    row_inputs, town_inputs = get_training_items(source).T
    assert set(2 * row_inputs) <= set(ROW_NUMBERS)
    np.testing.assert_array_equal(town_inputs, 255 * (2 * row_inputs < 100))
    with pytest.raises(repr_jax.UserError, match="'town = Graz'"):
        load_tables(table, completed_table, manifest=make_manifest(encoding, 1))
