"""Entries of `tasks` that are arrays in memory."""

import copy
import json
import pickle

import doc_examples
import fake_images
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from run_observers import train_until

import repr_jax
from repr_jax.api.training import build_experiment
from repr_jax.config.resolution import validate_config
from repr_jax.sweeps.plan import plan_runs

IMAGES, LABELS = fake_images.make_images(2, 100, 0)
TEST_IMAGES, TEST_LABELS = fake_images.make_images(2, 20, 1)
FEATURES = np.random.default_rng(0).normal(size=(60, 2)).round(3)
CLASSES = np.arange(60) % 2


def make_frame():
    return pd.DataFrame(
        {
            "width": np.where(np.arange(60) == 7, np.nan, FEATURES[:, 0]),
            "colour": pd.Categorical(np.repeat(["red", "blue", "green"], 20)),
            "is_ripe": FEATURES[:, 1] > 0,
            "count": pd.array(np.arange(60) % 7, "Int64"),
            "label": CLASSES,
        },
        index=np.arange(60)[::-1],
    )


def describe_data(config):
    description = build_experiment(config).describe_data()
    return description["layout"], [source["sha256"] for source in description["sources"]]


@pytest.mark.parametrize(
    "entry",
    [
        ((IMAGES, LABELS), (TEST_IMAGES, TEST_LABELS)),
        ((IMAGES, list(LABELS)), (TEST_IMAGES, pd.Series(TEST_LABELS).astype(str))),
        {
            "name": "stripes",
            "x_train": jnp.moveaxis(IMAGES / 255, 3, 1),
            "y_train": jnp.eye(2)[LABELS],
            "test_images": jnp.asarray(TEST_IMAGES / 255),
            "test_labels": TEST_LABELS,
        },
    ],
)
def test_image_arrays_equal_npz(entry, tmp_path):
    path = fake_images.write_npz(tmp_path / "rows.npz", classes=2)
    expected = describe_data(fake_images.make_config(path))
    assert describe_data(fake_images.make_config([entry])) == expected


@pytest.mark.parametrize("form", ["frame", "pair", "named"])
def test_dataframe_equals_csv(form, tmp_path):
    frame = make_frame()
    frame.to_csv(tmp_path / "rows.csv", index=False)
    entry = {
        "frame": frame,
        "pair": (frame.drop(columns="label"), frame.label),
        "named": {"name": "fruit", "x": frame.iloc[:, [4, 0, 1, 2, 3]], "data.label": "label"},
    }[form]
    expected = describe_data(repr_jax.get_config("table", tasks=tmp_path / "rows.csv"))
    assert describe_data(repr_jax.get_config("table", tasks=[entry])) == expected
    pd.testing.assert_frame_equal(frame, make_frame())


def test_feature_rows_equal_headerless_csv(tmp_path):
    np.savetxt(tmp_path / "rows.csv", np.c_[FEATURES, CLASSES], "%g", ",")
    expected = describe_data(repr_jax.get_config("table", tasks=tmp_path / "rows.csv"))
    assert describe_data(repr_jax.get_config("table", tasks=[(FEATURES, CLASSES)])) == expected


def test_table_keeps_supplied_test_split():
    test_features = np.array([[np.nan, 0], [0, 0], [0, 0], [0, 0]])
    entry = ((FEATURES, CLASSES), (test_features, np.array([0, 1, 1, 1])))
    (task,) = build_experiment(repr_jax.get_config("table", tasks=[entry])).tasks
    assert [len(split.labels) for split in task.data.splits.values()] == [51, 9, 3]
    assert task.data.test.labels.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("config_name", "tasks", "message"),
    [
        ("split_mnist", (IMAGES, LABELS), r"unsupported ndarray.*tasks=\[\(x, y\)\]"),
        ("split_mnist", {"x": IMAGES, "y": LABELS}, r"tasks must be a list"),
        ("split_mnist", [(IMAGES, LABELS[1:])], "arrays:data1: x has 200 images.* 199 labels"),
        ("split_mnist", [(IMAGES - 100.0, LABELS)], "do not standardise"),
        ("split_mnist", [([IMAGES[0], IMAGES[1, 1:]], [0, 1])], "x cannot be converted"),
        ("split_mnist", [(IMAGES, [None, *LABELS[1:]])], "labels that are missing"),
        ("split_mnist", [{"x": IMAGES, "y": LABELS, "x_tset": IMAGES}], "names no known split"),
        ("split_mnist", [{"x": IMAGES, "y": LABELS, "name": 3}], "name must be a non-empty"),
        ("split_mnist", ["arrays:data1"], "a workdir does not store"),
        ("table", [(IMAGES, LABELS)], r"shape \(200, 10, 10, 1\)"),
        ("table", [(FEATURES, CLASSES[1:])], "60 rows, but y has 59 labels"),
        ("table", [(FEATURES * np.inf, CLASSES)], "'column 1' is numeric, but on line 1 .*inf"),
        ("table", [(np.c_[FEATURES, range(60)], CLASSES)], "looks like a row identifier"),
        ("table", [{"x": FEATURES, "y": CLASSES, "x_tset": FEATURES}], "has the keys x, y, x_tset"),
        ("table", [((FEATURES, CLASSES), (FEATURES[:, :1], CLASSES))], "'column 2' is in only one"),
        ("table", [make_frame().iloc[:, [0, 0, 4]]], "two columns named 'width'"),
        ("quickstart", [(IMAGES, LABELS)], "only for images and tables"),
    ],
)
def test_invalid_array_errors(config_name, tasks, message):
    with pytest.raises(repr_jax.UserError, match=message):
        build_experiment(repr_jax.get_config(config_name, tasks=tasks))


def test_config_text_has_only_names():
    config = fake_images.make_config([(IMAGES, LABELS), {"name": "b", "x": IMAGES, "y": LABELS}])
    assert json.loads(config.to_json())["tasks"] == ["arrays:data1", "arrays:b"]
    assert "- arrays:b\n" in repr(config) and "numpy" not in repr(config)
    for duplicate in (copy.deepcopy(config), pickle.loads(pickle.dumps(config))):
        assert build_experiment(validate_config(duplicate)).visit_names == ["data1", "b"]


@pytest.fixture
def config_path(tmp_path):
    path = tmp_path / "arrays.py"
    path.write_text(
        "import numpy as np, repr_jax\n"
        "tasks = [(np.ones((4, 2)), np.arange(4))]\n"
        "get_config = lambda: repr_jax.get_config('table', tasks=tasks)"
    )
    return path


def test_override_replaces_arrays_of_config_file(config_path):
    config = repr_jax.get_config(config_path, tasks=[(FEATURES, CLASSES)])
    assert config.tasks[0].arrays["x"] is FEATURES


def test_sweep_rejects_arrays(config_path, tmp_path):
    with pytest.raises(repr_jax.UserError, match="a sweep's workers cannot read"):
        plan_runs(str(config_path), tmp_path / "sweep", "", "0,1", {}, {}, smoke=False)


@pytest.mark.slow
def test_resume_and_load(tmp_path):
    images, labels = fake_images.make_images(4, 50, 0)

    def make_tasks(images):
        return [(images[mask], labels[mask]) for mask in (labels < 2, labels >= 2)]

    def make_config(tasks):
        return fake_images.make_config(tasks, "std", **{"data.scenario": "task"})

    def train(tasks):
        return repr_jax.train(make_config(tasks), tmp_path)

    train_until((1, "ltm", 50), make_config(make_tasks(images)), tmp_path)
    changed_images = images.copy()
    changed_images[0, 9, 9] += 1
    with pytest.raises(repr_jax.UserError, match="The data of data1 has changed"):
        train(make_tasks(changed_images))
    with pytest.raises(repr_jax.UserError, match="arrays:data2 names arrays in memory"):
        train(["arrays:data1", "arrays:data2"])
    results = train(make_tasks(jnp.asarray(images)))
    assert results["tasks"] == ["data1", "data2"] and results["acquisition"] == 1

    stored_tasks = json.loads((tmp_path / "config.json").read_text())["tasks"]
    assert stored_tasks == ["arrays:data1", "arrays:data2"]
    assert repr_jax.load(tmp_path).classifier(images[2:4], "data2").tolist() == ["2", "3"]
    evaluation = repr_jax.evaluate(tmp_path, tasks=make_tasks(images))
    assert evaluation["scores"] == results["scores"][-1]
    assert train(["arrays:data1", "arrays:data2"])["scores"] == results["scores"]


@pytest.mark.slow
def test_docs_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(doc_examples.read_examples("data.md")[1], namespace := {})
    assert namespace["results"]["tasks"] == ["top", "data2"]
    assert namespace["predictions"].tolist() == ["0", "1", "2", "3"]
