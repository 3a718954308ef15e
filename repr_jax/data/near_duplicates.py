"""Selects one item from each group of near-duplicates in a data set, in near-linear time.

A group is an isolated cluster: a ball that holds many more items than the shell around it. A radius
alone would also merge the dense regions of ordinary data, such as MNIST's ones. Items are compared
only within blocks of similar items, over several random partitions. Rows that repeat one record
in all but one column are a group too, at any distance.
"""

from collections.abc import Iterator

import numpy as np

from repr_jax.data.similarity import ImageMetric, Metric, RowMetric, Scale

_BLOCK_SIZE = 256
_PARTITION_COUNT = 6
_REFERENCE_COUNT = 1_024
_MERGE_RADIUS_FACTOR = 2  # The outlying members of a group are merged too.
_MAX_SHELL_RATIO = 0.5  # The items in a group's shell, divided by the items in its ball.
_MIN_RECORD_ROW_COUNT = 5
_MIN_UNIQUE_FRACTION = (
    0.8  # Columns identify a record if this many of their combinations are unique.
)


def select_distinct_items(items: np.ndarray) -> np.ndarray:
    """Finds the items that remain when each group of near-duplicates counts once.

    Args:
        items: [N, H, W, C] uint8 images, or [N, 1, 1, D] float rows.

    Returns:
        The sorted indices of one item per group. The result depends only on `items`.
    """
    metric = ImageMetric(items) if items.dtype == np.uint8 else RowMetric(items)
    rng = np.random.default_rng(0)
    _, indices = np.unique(metric.features, axis=0, return_index=True)
    if isinstance(metric, RowMetric):
        indices = indices[~_find_repeated_records(items[indices].reshape(len(indices), -1))]
    reference = rng.permutation(indices)[:_REFERENCE_COUNT]
    group_sizes = np.zeros(len(items), np.float32)  # Zero for an item that was merged into another.
    group_sizes[indices] = 1
    for _ in range(_PARTITION_COUNT):
        for block in _partition_items(metric.features, np.flatnonzero(group_sizes), rng):
            group_sizes[block] = _merge_groups(metric, block, group_sizes[block], reference)
    return np.flatnonzero(group_sizes)


def _find_repeated_records(rows: np.ndarray) -> np.ndarray:
    """Finds the rows that repeat a record with another value in one numeric column, such as a date.

    The other columns must identify most rows. Two of their numbers must also exceed the column's
    minimum, because unrelated rows often share zeros.

    Args:
        rows: [N, D] distinct rows.

    Returns:
        [N] bool, false for one row of each record.
    """
    rng = np.random.default_rng(0)
    codes = np.stack([np.unique_inverse(column).inverse_indices for column in rows.T], axis=1)
    is_numeric = codes.max(axis=0) > 1
    is_evidence = (codes > 0) & is_numeric
    evidence_counts = is_evidence.sum(axis=1)
    multipliers = rng.integers(2**62, size=rows.shape[1:], dtype=np.int64)
    row_hashes = codes @ multipliers  # Modulo 2^64.
    is_repeat = np.zeros(len(rows), bool)
    for column in np.flatnonzero(is_numeric):
        groups = np.unique_all(row_hashes - codes[:, column] * multipliers[column])
        if np.mean(groups.counts == 1) >= _MIN_UNIQUE_FRACTION:
            is_member = groups.counts[groups.inverse_indices] >= _MIN_RECORD_ROW_COUNT
            is_member[groups.indices] = False
            is_repeat |= is_member & (evidence_counts - is_evidence[:, column] >= 2)
    return is_repeat


def _partition_items(
    features: np.ndarray, indices: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yields the leaves of a random projection tree over the items at `indices`."""
    if len(indices) <= _BLOCK_SIZE:
        yield indices
        return
    first, second = features[rng.choice(indices, 2, replace=False)]
    order = np.argsort(features[indices] @ (first - second), kind="stable")
    for half in np.array_split(indices[order], 2):
        yield from _partition_items(features, half, rng)


def _merge_groups(
    metric: Metric, block: np.ndarray, group_sizes: np.ndarray, reference: np.ndarray
) -> np.ndarray:
    """Merges each isolated cluster of a block into its most central item.

    Args:
        metric: The distance between items.
        block: [B] item indices.
        group_sizes: [B]. The number of items that each of them represents.
        reference: Indices of a random sample of all items. A block can lie wholly inside a dense
            region, whose shell only this sample shows.

    Returns:
        The new `group_sizes`.
    """
    distances, group_sizes = metric.compute_distances(block, block), group_sizes.copy()
    np.fill_diagonal(distances, 0)
    for scale in metric.scales:
        ball_sizes, shell_sizes = _count_neighbours(distances, group_sizes, scale)
        is_isolated = shell_sizes <= _MAX_SHELL_RATIO * ball_sizes
        is_cluster = (ball_sizes > group_sizes) & (ball_sizes >= scale.min_size)
        centres = np.flatnonzero(is_isolated & is_cluster & (group_sizes > 0))
        if not len(centres):
            continue
        reference_balls, reference_shells = _count_neighbours(
            metric.compute_distances(block[centres], reference), np.ones(len(reference)), scale
        )
        centres = centres[reference_shells <= _MAX_SHELL_RATIO * reference_balls + 1]
        for centre in centres[np.argsort(-ball_sizes[centres], kind="stable")]:
            if group_sizes[centre]:
                is_member = distances[centre] <= _MERGE_RADIUS_FACTOR * scale.radius
                group_size = group_sizes[is_member].sum()
                group_sizes[is_member] = 0
                group_sizes[centre] = group_size
    return group_sizes


def _count_neighbours(
    distances: np.ndarray, weights: np.ndarray, scale: Scale
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the sums of [B] `weights` in the ball and in the shell of [A, B] `distances`."""
    ball_sizes = (distances <= scale.radius) @ weights
    return ball_sizes, (distances <= scale.shell_radius) @ weights - ball_sizes
