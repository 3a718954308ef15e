import fake_envs
import fake_images
import jax
import numpy as np
import pytest

from repr_jax.data.items import Items
from repr_jax.losses.classification import NO_LABEL
from repr_jax.memories.class_labels import compute_validation_loss, label_items
from repr_jax.memories.rehearsal import ClassifierRehearsalLoss

BLANK_IMAGES = np.zeros((3, 10, 10, 1), "uint8")


def make_classifier(scenario, odds):
    config = fake_images.make_config("unused.npz", **{"data.scenario": scenario})
    model = fake_images.make_classifier(config, flips=(True, False, True))
    return fake_envs.with_layer(model, bias=np.log(odds))


@pytest.mark.parametrize(
    ("scenario", "targets", "loss"),
    [
        ("class", [2], np.log(20 / 5)),
        ("task", [1, 2, NO_LABEL], (np.log(4 / 3) + np.log(6 / 5)) / 2),
    ],
)
def test_pseudo_item_gets_argmax_of_each_trained_head(scenario, targets, loss, key):
    model, items = make_classifier(scenario, [1, 3, 5, 1, 9, 1]), Items.from_array(BLANK_IMAGES)
    examples = label_items(items.replace(validation=items), model, range(2))
    assert examples.targets.tolist() == [targets] * 3
    assert compute_validation_loss(model, examples) == pytest.approx(loss, rel=1e-5)
    rehearsal_loss = ClassifierRehearsalLoss(model, examples, replay_batch_size=1, temperature=0)
    actual = jax.jit(ClassifierRehearsalLoss.__call__)(rehearsal_loss, model.params, key)
    assert actual == pytest.approx(loss, rel=1e-5)


@pytest.mark.parametrize(
    ("scenario", "labels", "tasks", "flip_mask"),
    [
        ("class", [0, 3, 4], range(3), [True, False, True]),
        ("domain", [0, 1, 1], range(2), [False] * 3),
        ("domain", [0, 1, 1], range(2, 3), [True] * 3),
    ],
)
def test_real_item_keeps_label_and_flips_if_all_its_tasks_allow(scenario, labels, tasks, flip_mask):
    model = make_classifier(scenario, np.ones(6 if scenario == "class" else 2))
    examples = label_items(Items.from_array(BLANK_IMAGES, np.array(labels)), model, tasks)
    assert np.ravel(examples.targets).tolist() == labels
    assert examples.flip_mask.tolist() == flip_mask


def test_soft_rehearsal_averages_over_trained_heads(key):
    model, items = make_classifier("task", np.ones(6)), Items.from_array(BLANK_IMAGES)
    rehearsal_loss = ClassifierRehearsalLoss(model, label_items(items, model, range(2)), 1, 1.0)
    params = make_classifier("task", [1, 3, 1, 1, 1, 99]).params
    actual = jax.jit(ClassifierRehearsalLoss.__call__)(rehearsal_loss, params, key)
    assert actual == pytest.approx(np.log(4 / 3) / 2 / 2, rel=1e-4)  # The first head's KL, over 2.
