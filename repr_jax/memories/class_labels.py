"""Class labels for a multi-head classifier's examples: a new task's, or a rehearsal pool's."""

import jax
import jax.numpy as jnp
import numpy as np

from repr_jax.data.items import Items
from repr_jax.data.labelled import LabelledBatch, LabelledItems
from repr_jax.losses.classification import NO_LABEL, multi_head_nll_loss
from repr_jax.networks.classifier_model import Classifier
from repr_jax.utils.sharding import shard_batch
from repr_jax.utils.types import PRNGKey


def label_items(items: Items, classifier: Classifier, tasks: range) -> LabelledItems:
    """Attaches class labels to items, and to their validation items.

    Args:
        items: N items. If they have no labels, they take the classifier's predictions. The task of
            a pseudo-item is unknown, so each task's head then labels it.
        classifier: The frozen network.
        tasks: The indices of the tasks that the items come from.

    Returns:
        Examples whose targets are [N, heads] output indices. Predicted targets have a column for
        every head, with `NO_LABEL` after the last of `tasks`, so that tasks share a compilation.
    """
    heads = classifier.network.heads
    if items.labels is not None:
        targets = np.asarray(items.labels)[:, None]
    else:
        log_probs = classifier.predict(items.frames, all_heads=True)
        ranges = [heads.ranges[task] for task in tasks]
        if not heads.separate:
            ranges = [range(max(outputs.stop for outputs in ranges))]
        targets = np.stack([r.start + log_probs[:, r].argmax(axis=1) for r in ranges], axis=1)
    flip_mask = heads.get_flip_mask(tasks)[targets].all(axis=1)
    if items.labels is None:
        padding = len(heads.softmax_ranges) - targets.shape[1]
        targets = np.pad(targets, [(0, 0), (0, padding)], constant_values=NO_LABEL)
    validation = None
    if items.validation and items.validation.count:
        validation = label_items(items.validation, classifier, tasks)
    return LabelledItems(
        items.replace(labels=None, validation=None),
        jnp.asarray(targets),
        jnp.asarray(flip_mask),
        validation,
    )


def compute_validation_loss(classifier: Classifier, examples: LabelledItems) -> float:
    """Returns the cross-entropy on `examples.validation`, or zero if there is none."""
    if examples.validation is None:
        return 0.0
    log_probs = classifier.predict(examples.validation.items.frames, all_heads=True)
    return float(jax.jit(multi_head_nll_loss)(log_probs, examples.validation.targets))


def take_augmented_batch(
    classifier: Classifier, examples: LabelledItems, indices: jax.Array, key: PRNGKey
) -> LabelledBatch:
    """Returns the examples at [B] `indices`, with the classifier's training augmentation."""
    assert examples.flip_mask is not None
    items, targets = examples.take(indices)
    views = classifier.augment(shard_batch(items), examples.flip_mask[indices], key)
    return LabelledBatch(views, targets)
