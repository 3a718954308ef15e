import numpy as np
import pytest

import repr_jax
from repr_jax.config.task_entries import read_task_entries
from repr_jax.datasets.dataset import Dataset, DataSource, Split


def make_split(labels):
    return Split(np.arange(len(labels)), np.array(labels).astype(str))


def make_dataset(splits, **data_config):
    return Dataset.from_splits(
        "custom", splits, repr_jax.get_config("images", data=data_config).data
    )


def test_published_split_sizes_are_stratified():
    labels = np.random.default_rng(0).choice(3, 73_257, p=[0.5, 0.3, 0.2])
    dataset = make_dataset({"train": make_split(labels), "test": make_split(labels[:26_032])})
    assert [len(split.labels) for split in dataset.splits.values()] == [37_500, 12_500, 10_000]
    assert not set(dataset.train.items) & set(dataset.validation.items)
    for split in (dataset.train, dataset.validation):
        np.testing.assert_array_equal(labels[split.items], split.labels)
        fractions = np.bincount(split.labels) / len(split.labels)
        np.testing.assert_allclose(fractions, np.bincount(labels) / len(labels), atol=1e-3)


def test_holdout_from_end_of_class():
    dataset = make_dataset({"train": make_split(["a"] * 5 + ["b"] * 5)})
    assert [sorted(split.items) for split in dataset.splits.values()] == [
        [0, 1, 2, 5, 6, 7],
        [3, 8],
        [4, 9],
    ]


@pytest.mark.parametrize("max_items", ["all", 10])
def test_rare_class_in_every_split(max_items):
    dataset = make_dataset(
        {"train": make_split([0] * 500 + [1] * 20 + [2] * 3)},
        validation_share=0.05,
        max_items=max_items,
    )
    assert [set(split.labels) for split in dataset.splits.values()] == [{0, 1, 2}] * 3


def test_explicit_splits_preserved():
    dataset = make_dataset(
        {"train": make_split([1, 2, 1]), "validation": make_split([2]), "test": make_split([2, 1])}
    )
    assert [sorted(split.labels) for split in dataset.splits.values()] == [[0, 0, 1], [1], [0, 1]]


def test_natural_class_order_and_selection():
    dataset = make_dataset(
        dict.fromkeys(("train", "validation", "test"), make_split([10, 9, 1, 40]))
    )
    assert dataset.classes == ("1", "9", "10", "40")
    subset = dataset.select_classes(np.array([3, 1]))
    assert subset.classes == ("40", "9")
    assert dict(zip(*subset.test, strict=True)) == {3: 0, 1: 1}


@pytest.mark.parametrize(
    ("splits", "message"),
    [
        ({"train": make_split([])}, "no training items"),
        ({"train": make_split([1, 1])}, "one class"),
        (
            {"train": make_split([1, 2]), "test": make_split([0, 1])},
            "the test class '0' has no training",
        ),
    ],
)
def test_invalid_split_errors(splits, message):
    with pytest.raises(repr_jax.UserError, match=message):
        make_dataset(splits)


def make_tasks(splits, **data_config):
    (entry,) = read_task_entries(repr_jax.get_config("images", tasks="a.npz", data=data_config))
    return DataSource.from_dataset(entry, make_dataset(splits, **data_config)).tasks


@pytest.mark.parametrize(
    ("classes_per_task", "expected"),
    [(2, [2, 2, 1]), (3, [3, 2]), (9, [5]), ((3, 1), [3, 1, 1]), ([1, 2, 3], [1, 2, 2])],
)
def test_last_task_has_remaining_classes(classes_per_task, expected):
    tasks = make_tasks({"train": make_split(np.arange(50) % 5)}, classes_per_task=classes_per_task)
    assert [len(task.data.classes) for task in tasks] == expected


@pytest.mark.parametrize(
    ("classes_per_task", "message"),
    [(2, "would always score 100%"), ((1, 2), "would always score 100%"), ((5, 2), "for task 2")],
)
def test_head_of_under_two_classes_is_rejected(classes_per_task, message):
    splits = {"train": make_split(np.arange(50) % 5)}
    with pytest.raises(repr_jax.UserError, match=message):
        make_tasks(splits, classes_per_task=classes_per_task, scenario="task")


def test_task_without_supplied_validation_items_holds_some_out():
    splits = {"train": make_split(np.arange(40) % 4), "validation": make_split([0])}
    first, second = make_tasks(splits, classes_per_task=2)
    assert [len(split.labels) for split in first.data.splits.values()] == [16, 1, 4]
    assert [len(split.labels) for split in second.data.splits.values()] == [12, 4, 4]
    assert not set(second.data.train.items) & set(second.data.validation.items)
