"""Finds each generated item that is a copy, or a near copy, of one training item."""

import numpy as np
import scipy

_NEIGHBOUR_RANK = 10
_MAX_DISTANCE_RATIO = 0.45
_FALSE_ALARM_PROBABILITY = 1e-4  # That any of the samples is so close by chance.
_CALIBRATION_COUNT = 256
_CALIBRATION_FACTOR = 0.7  # Of the first percentile of the training items' own ratios.
_MAX_MODE_FRACTION = 0.15  # A column with a more frequent value is not continuous.
_MAX_BATCH_ELEMENTS = 2**22


def find_near_copies(samples: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Finds the samples that are much closer to one item than to their other neighbours.

    The statistic is a sample's distance to the nearest item, divided by that to the tenth nearest.
    The threshold is lower where the items themselves are often close by chance, as are small sets
    of simple images, and rows with few columns.

    Args:
        samples: [S, ...] generated items.
        items: [N, ...] distinct training items: uint8 images, or float rows.

    Returns:
        [S] bool. With a single item, true only for an exact copy.
    """
    distances = _compute_neighbour_distances(samples, items)
    return distances[:, 0] <= _calibrate_threshold(items, len(samples)) * distances[:, -1]


def _calibrate_threshold(items: np.ndarray, sample_count: int) -> float:
    """Returns a ratio that none of `sample_count` independent samples is likely to be below."""
    if len(items) <= 2:
        return _MAX_DISTANCE_RATIO
    queries = items[:: max(len(items) // _CALIBRATION_COUNT, 1)]
    distances = _compute_neighbour_distances(queries, items)[:, 1:]  # The nearest is the query.
    distances = np.maximum(distances, np.finfo(np.float32).eps)
    ratios = distances / distances[:, -1:]
    threshold = min(_MAX_DISTANCE_RATIO, _CALIBRATION_FACTOR * np.quantile(ratios[:, 0], 0.01))
    if items.dtype == np.uint8:
        return float(threshold)
    # With intrinsic dimension m, a row's ratio is below t with probability about 10 t^m. The
    # estimate of m is Levina and Bickel's (2004), but discrete columns coincide by chance.
    mode_counts = scipy.stats.mode(queries.reshape(len(queries), -1)).count
    continuous_count = np.sum(mode_counts <= max(_MAX_MODE_FRACTION * len(queries), 1))
    inverse_dimension = max(-np.log(ratios[:, :-1]).mean(), 1 / max(continuous_count, 1))
    probability = _FALSE_ALARM_PROBABILITY / (_NEIGHBOUR_RANK * sample_count)
    return float(min(threshold, probability**inverse_dimension))


def _compute_neighbour_distances(queries: np.ndarray, items: np.ndarray) -> np.ndarray:
    """Returns the sorted [Q, min(N, 10)] Euclidean distances to each query's nearest items."""
    queries, items = queries.reshape(len(queries), -1), items.reshape(len(items), -1)
    # Rows can be so close together that float32 would round their distances to zero.
    centre = queries.mean(axis=0, dtype=np.float32 if items.dtype == np.uint8 else np.float64)
    queries, rank = queries - centre, min(_NEIGHBOUR_RANK, len(items))
    batch_size = max(_MAX_BATCH_ELEMENTS // max(queries.shape), rank)
    costs = np.empty((len(queries), 0), centre.dtype)  # Squared distances, minus the query's norm.
    for start in range(0, len(items), batch_size):
        batch = items[start : start + batch_size] - centre
        costs = np.hstack([costs, np.vecdot(batch, batch) - 2 * (queries @ batch.T)])
        costs = np.partition(costs, rank - 1, axis=1)[:, :rank]
    return np.sqrt(np.maximum(np.sort(costs, axis=1) + np.vecdot(queries, queries)[:, None], 0))
