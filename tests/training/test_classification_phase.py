import fake_envs
import fake_images
import jax
import numpy as np
import pytest

from repr_jax.config.task_entries import get_shared_config
from repr_jax.data.items import Items
from repr_jax.losses.classification import multi_head_nll_loss
from repr_jax.memories.class_labels import label_items
from repr_jax.memories.protocols import Context
from repr_jax.memories.rehearsal import make_rehearsal_loss
from repr_jax.training.learners.base import Objective
from repr_jax.training.learners.classification import ClassificationPhase, make_epoch_batches

IMAGES, LABELS = fake_images.make_images(2, 100, 0)


def make_phase(task, rehearses=False, **overrides):
    config = fake_images.make_config("unused.npz", **overrides)
    model, shared_config = fake_images.make_classifier(config), get_shared_config(config)
    items, objective = Items.from_array(IMAGES, LABELS), Objective()
    if rehearses:
        retention_loss = make_rehearsal_loss(items, Context(0, model), shared_config)
        objective = Objective(retention_loss=retention_loss, alpha=0.5, retention_weight=0.5)
    examples = label_items(items, model, range(1))
    return ClassificationPhase.create(
        shared_config.ltm, 100, model.with_task_index(task), examples, objective, task
    )


def test_epochs_are_permutations_independent_of_chunking(key):
    batches = make_epoch_batches(10, 4, range(10), key)
    epochs = batches.reshape(4, 10)
    assert (np.sort(epochs) == np.arange(10)).all()
    assert len(np.unique(epochs, axis=0)) == 4
    np.testing.assert_array_equal(make_epoch_batches(10, 4, range(3, 7), key), batches[3:7])


@pytest.mark.parametrize(
    ("rehearses", "batch_size", "epoch_steps"), [(False, 64, 4), (True, 32, 7)]
)
def test_fill_batch_doubles_batch_without_rehearsal(rehearses, batch_size, epoch_steps):
    phase = make_phase(1, rehearses, **{"ltm.fill_batch": True, "ltm.chunk_steps": "epoch"})
    assert (phase.batch_size, phase.chunk_steps) == (batch_size, epoch_steps)


@pytest.mark.slow
@pytest.mark.parametrize(("task", "learning_rate", "steps"), [(0, 1e-2, 100), (1, 1e-3, 50)])
def test_later_tasks_scale_learning_rate_and_steps(task, learning_rate, steps, key):
    phase = make_phase(task, **{"ltm.later_rate_factor": 0.1, "ltm.later_steps_factor": 0.5})
    state, _ = phase.run_chunk(phase.init(key), range(1), key)
    # The magnitude of Adam's first update is its learning rate.
    bias = state.train_state.params["output"]["bias"]
    assert np.abs(bias).max() == pytest.approx(learning_rate, rel=1e-3)
    assert phase.steps == steps


@pytest.mark.parametrize(("rehearses", "bias"), [(True, [0, 0, -2, -2, 0, 0]), (False, [0] * 6)])
def test_margin_lowers_new_classes_only_with_retention(rehearses, bias, key):
    phase = make_phase(1, rehearses, **{"ltm.margin": 2})
    assert phase.get_result(phase.init(key)).params["output"]["bias"].tolist() == bias


@jax.jit
def compute_order_loss(phase, params):
    """Returns what `ltm.order_weight` adds to the cross-entropy of the new task."""
    model, views = phase.initial_model, IMAGES[:8]
    labels = model.network.heads.ranges[1].start + LABELS[:8, None]
    log_probs = model.apply_to_views(params, views)
    loss = phase.compute_task_loss(views, log_probs, labels)
    return loss - multi_head_nll_loss(log_probs, labels)


# The divergence of (3/4, 1/4) from the previous (1/2, 1/2) is log(4/3) / 2. In the domain scenario,
# no class is old.
@pytest.mark.parametrize(
    ("scenario", "divergence"),
    [("class", np.log(4 / 3) / 2), ("task", np.log(4 / 3) / 2), ("domain", 0)],
)
def test_order_loss_constrains_only_old_classes(scenario, divergence):
    overrides = {"ltm.temperature": 1, "ltm.order_weight": 3, "data.scenario": scenario}
    phase = make_phase(1, rehearses=True, **overrides)
    zero_params = jax.tree.map(np.zeros_like, phase.initial_model.params)
    phase = phase.replace(initial_model=phase.initial_model.replace(params=zero_params))

    for odds, expected in [([5, 5, 1, 9, 2, 7], 0), ([3, 1, 1, 1, 1, 1], 3 * divergence)]:
        bias = np.log(np.resize(odds, zero_params["output"]["bias"].shape))
        model = fake_envs.with_layer(phase.initial_model, bias=bias)
        assert compute_order_loss(phase, model.params) == pytest.approx(expected, abs=1e-5)
