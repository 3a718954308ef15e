"""The benchmark configs, and the `data` keys that their protocols need."""

import fake_images
import jax
import numpy as np
import pytest
from run_observers import train_until

import repr_jax
from repr_jax.agents.optimizers import build_optimizer
from repr_jax.api.training import build_experiment
from repr_jax.workdir.reading import read_metrics_log


def make_arrays(class_count, count_per_class=4, shape=(32, 32, 3)):
    labels = np.tile(np.arange(class_count), count_per_class)
    images = np.random.default_rng(0).integers(0, 256, (len(labels), *shape), "uint8")
    return (images, labels), (images[:class_count], labels[:class_count])


def build_benchmark(name, arrays, **overrides):
    return build_experiment(repr_jax.get_config(name, tasks=[arrays], **overrides))


@pytest.mark.parametrize(
    ("scenario", "output_count", "chance_accuracies"),
    [("class", 100, [0.01] * 6), ("task", 100, [0.02] + [0.1] * 5), ("domain", 50, [0.02] * 6)],
)
def test_large_first_task(scenario, output_count, chance_accuracies):
    data = {"classes_per_task": "(50, 10)", "scenario": scenario}
    experiment = build_benchmark("split_cifar100", make_arrays(100), data=data)
    assert experiment.visit_names[:2] == ["data1 0, 1, 2, ...", "data1 50, 51, 52, ..."]
    assert experiment.spec.outputs == output_count
    assert experiment.heads.chance_accuracies == chance_accuracies
    assert experiment.item_counts == [200] + [40] * 5 and experiment.padded_item_count == 200
    expected_labels = range(10) if scenario == "domain" else range(60, 70)
    assert set(experiment.get_split(2, "test").labels) == set(expected_labels)
    # 50 epochs, in batches of 32.
    assert [experiment.count_steps(visit) for visit in range(2)] == [313, 63]


def test_joint_epochs_cover_all_tasks():
    assert build_benchmark("split_cifar10:joint", make_arrays(10, 16)).count_steps(0) == 250


@pytest.mark.parametrize(
    ("overrides", "expected_rates"),
    [({}, [0.1] * 35 + [0.01] * 10 + [0.001] * 5), ({"schedule": "constant"}, [0.1] * 50)],
)
def test_cifar100_learning_rate_by_epoch(overrides, expected_rates):
    config = repr_jax.get_config("split_cifar100:reh", ltm={"optimiser": overrides})
    optimizer = build_optimizer(config.ltm.optimiser, update_count=50)

    def compute_update(state, gradient):
        update, state = optimizer.update(gradient, state)
        return state, update

    _, updates = jax.lax.scan(compute_update, optimizer.init(0.0), np.ones(50))
    np.testing.assert_allclose(-updates, expected_rates, rtol=1e-5)


def test_channel_normalisation(key):
    experiment = build_benchmark("split_cifar10_cpu", make_arrays(10))
    model = experiment.create_ltm(key)
    expected_inputs = np.broadcast_to([2.0591, -1.9803, -0.9426], (1, 32, 32, 3))
    unscaled_model = model.replace(input_offset=0.0, input_scale=1.0)
    actual = jax.jit(model.compute_logits)(model.params, np.full((1, 32, 32, 3), [255.0, 0, 51]))
    expected = jax.jit(unscaled_model.compute_logits)(model.params, expected_inputs)
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(("scenario", "output_count"), [("domain", 10), ("class", 200)])
def test_permuted_tasks_share_data(scenario, output_count):
    arrays, data = make_arrays(10, shape=(28, 28)), {"permutations": 20, "scenario": scenario}
    experiment = build_benchmark("permuted_mnist", arrays, data=data)
    assert experiment.visit_names[-1] == "data1 permutation 20"
    assert experiment.spec.outputs == output_count and experiment.padded_item_count == 40
    assert experiment.count_data_bytes() == 50 * (32 * 32 + 4)
    assert all(task.data is experiment.tasks[0].data for task in experiment.tasks)
    expected_name = "3" if scenario == "domain" else "data1 permutation 1 3"
    assert experiment.get_output_names(20)[3] == expected_name

    padded_pixels = np.pad(arrays[1][0], [(0, 0), (2, 2), (2, 2)]).reshape(10, -1)
    for index, task in enumerate(experiment.tasks):
        assert sorted(task.permutation) == list(range(32 * 32))
        actual = experiment.get_split(index, "test").items.reshape(10, -1)
        np.testing.assert_array_equal(actual, padded_pixels[:, task.permutation])


def test_permutations_depend_on_seed_and_index():
    def list_permutations(seed, count):
        data = {"permutations": count}
        experiment = build_benchmark("permuted_mnist", make_arrays(2), seed=seed, data=data)
        return [tuple(task.permutation) for task in experiment.tasks]

    assert list_permutations(0, 2) == list_permutations(0, 3)[:2]
    assert len({*list_permutations(0, 2), *list_permutations(1, 2)}) == 4


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("images", {"data.validation_share": 0}, "Set ltm.patience=never, not 10"),
        ("images", {"ltm.epochs": 1}, "needs ltm.fill_batch=false"),
        ("images", {"data.classes_per_task": (5, 0)}, r"a sequence such as \(50, 10\)"),
        ("images", {"data.classes_per_task": ()}, r"a sequence such as \(50, 10\)"),
        ("split_cifar10", {"ltm.steps": 10}, "it needs ltm.epochs=0"),
        ("split_cifar10", {"data.channels": 1}, r"one per channel \(data.channels=1\)"),
        ("split_cifar10", {"data.standardise": True}, "by its own statistics"),
        ("split_cifar10", {"data.channel_means": (125, 123, 114)}, "at most 1, not 125"),
        ("split_cifar10", {"data.channel_stds": (1, 1, 0)}, "above 0"),
        ("permuted_mnist", {"data.crop_padding": 2}, "permutations needs data.crop_padding=0"),
        ("split_mnist", {"data.permutations": 2}, "permutations needs data.classes_per_task=all"),
    ],
)
def test_invalid_data_option_errors(name, overrides, message):
    with pytest.raises(repr_jax.UserError, match=message):
        repr_jax.get_config(name, **overrides)


@pytest.mark.slow
def test_permuted_run_without_validation_split(tmp_path):
    images, labels = fake_images.make_images(3, 40, 0)
    config = repr_jax.get_config(
        "permuted_mnist:reh-limit",
        tasks=[(images, labels)],
        data={"size": 10, "permutations": 2, "scenario": "class"},
        ltm={"epochs": 20, "batch_size": 32, "network.dense": 32, "optimiser.learning_rate": 1e-2},
        memory={"capacity": 30},
    )
    results = repr_jax.train(config, tmp_path)
    assert results["final_mean"] == 1 and results["final_validation_scores"] == [None, None]
    last_record = read_metrics_log(tmp_path)[-1]
    assert last_record["step"] == 20 * 96 / 32 and "validation_loss" not in last_record["metrics"]

    run = repr_jax.load(tmp_path)
    for task in run.tasks:
        np.testing.assert_array_equal(run.classifier(images, task), labels.astype(str))
    with pytest.raises(repr_jax.UserError, match="each task has its own permutation"):
        run.classifier(images)


@pytest.mark.slow
@pytest.mark.parametrize("condition", ["reh", "reh-limit"])
def test_resume_without_validation_split(condition, tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 2))
    tasks = [(rows, rows[:, 0] > 0), (rows + 1, rows[:, 1] > 0)]
    overrides = {"data.validation_share": 0, "ltm.patience": "never", "ltm.network.dense": 16}
    overrides["checkpoint.every_seconds"] = 0
    config = repr_jax.get_config(f"table:{condition}", tasks=tasks, ltm={"steps": 200}, **overrides)
    expected = repr_jax.train(config, tmp_path / "whole")
    train_until((1, "ltm", 200), config, tmp_path / "resumed")
    assert repr_jax.train(config, tmp_path / "resumed")["scores"] == expected["scores"]
    classifier = repr_jax.load(tmp_path / "resumed").classifier
    assert classifier(jax.numpy.array([[2.0, 0], [-2, 0]]), "data1").tolist() == ["True", "False"]
