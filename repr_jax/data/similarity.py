"""Distances under which near-duplicate images, or near-duplicate rows, are close."""

from typing import NamedTuple, Protocol

import numpy as np

from repr_jax.data.batching import make_batch_indices

_THUMBNAIL_SIZE = 10
_PIXELS_PER_SHIFT = 14  # An image may be shifted by one pixel per this many of its side.
_SHIFT_COUNT = 5  # Along each axis.
_MIN_CONTRAST = 2.0  # In grey levels. It bounds the amplification of noise in a flat image.
_IMAGE_BATCH_SIZE = 256
# A distance of 0.28 is a correlation of 0.96.
_IMAGE_SCALES = ((0.035, 2), (0.07, 2), (0.1, 2), (0.14, 2), (0.2, 3), (0.28, 5))
_SPAN_QUANTILES = (0.05, 0.95)
_SHELL_VOLUME_FACTOR = 16
_MIN_ROW_GROUP_SIZE = 5
_CHANCE_PAIR_FRACTION = 1e-3


class Scale(NamedTuple):
    """A size of cluster that counts as one item.

    Attributes:
        radius: The maximum distance from the cluster's centre.
        shell_radius: The outer radius of the shell around it, which must be nearly empty.
        min_size: The minimum number of items within `radius`.
    """

    radius: float
    shell_radius: float
    min_size: int


class Metric(Protocol):
    """A distance between the N items of one data set.

    Attributes:
        features: [N, F]. Their Euclidean distance approximates the metric.
        scales: The scales of near-duplicates, by increasing radius.
    """

    features: np.ndarray
    scales: list[Scale]

    def compute_distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Returns the [A, B] distances between the items at [A] and at [B] indices."""


class ImageMetric:
    """The distance between normalised greyscale thumbnails, minimised over small shifts.

    Downsampling removes noise and compression artefacts, and normalisation removes brightness and
    contrast.
    """

    def __init__(self, images: np.ndarray) -> None:
        count, height, width, channels = images.shape
        self._images = images.reshape(count, height, width * channels)
        self._row_filters = _make_filters(height)
        self._column_filters = np.repeat(_make_filters(width), channels, axis=2) / channels
        # Distinct images that are smaller than a thumbnail have less detail to differ in.
        factor = min((height * width) ** 0.5 / _THUMBNAIL_SIZE, 1)
        self.scales = [Scale(factor * r, 2 * factor * r, size) for r, size in _IMAGE_SCALES]
        batches = make_batch_indices(count, _IMAGE_BATCH_SIZE) % count
        self.features = np.concatenate(
            [self._make_thumbnails(indices, shift_count=1)[0] for indices in batches]
        )[:count]

    def compute_distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        thumbnails = self._make_thumbnails(first, _SHIFT_COUNT)
        # One product for all shifts is much faster than one for each.
        correlations = thumbnails.reshape(-1, thumbnails.shape[2]) @ self.features[second].T
        correlations = correlations.reshape(-1, len(first), len(second)).max(axis=0)
        return np.sqrt(np.maximum(2 - 2 * correlations, 0))

    def _make_thumbnails(self, indices: np.ndarray, shift_count: int) -> np.ndarray:
        """Returns [shifts, B, F] unit vectors, for the first `shift_count` shifts of each axis."""
        rows, columns = self._row_filters[:shift_count], self._column_filters[:shift_count]
        pixels = rows[:, None] @ self._images[indices].astype(np.float32)
        pixels = pixels.reshape(-1, pixels.shape[3]) @ columns.mT
        pixels = pixels.reshape(len(rows) * len(columns), len(indices), -1)
        pixels -= pixels.mean(axis=2, keepdims=True)
        floor = np.full((*pixels.shape[:2], 1), _MIN_CONTRAST * _THUMBNAIL_SIZE, np.float32)
        vectors = np.concatenate([pixels, floor], axis=2)
        vectors /= np.sqrt(np.vecdot(vectors, vectors))[..., None]
        return vectors


class RowMetric:
    """The root-mean-square difference per numeric column, in units of each column's span.

    A different category is a difference of a whole span.
    """

    def __init__(self, rows: np.ndarray) -> None:
        rows = rows.reshape(len(rows), -1).astype(np.float64)
        distinct_values = [np.unique(column) for column in rows.T]
        # Quantiles of distinct values are robust to an outlier, and to a repeated value.
        spans = np.array([np.ptp(np.quantile(v, _SPAN_QUANTILES)) for v in distinct_values])
        numeric_count = max(sum(len(values) > 2 for values in distinct_values), 1)
        scales = np.where(spans > 0, spans, 1) * np.sqrt(numeric_count)
        self.features = (rows - np.median(rows, axis=0)) / scales
        self.scales = _make_row_scales(len(rows), numeric_count)

    def compute_distances(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        a, b = self.features[first], self.features[second]
        return np.sqrt(np.maximum(np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T, 0))


def _make_row_scales(row_count: int, dimension: int) -> list[Scale]:
    """Returns stricter scales for a lower `dimension`, where rows are often close by chance."""
    max_radius = 0.015 * min(dimension, 4)
    shell_factor = max(2, _SHELL_VOLUME_FACTOR ** (1 / dimension))
    # A ball of radius r holds at most about (6 r)^dimension of a Gaussian.
    pair_radius = min((_CHANCE_PAIR_FRACTION / row_count) ** (1 / dimension) / 6, max_radius)
    radii = sorted({pair_radius, *(max_radius / k for k in (32, 16, 8, 4, 2, 1.4, 1))})
    return [
        Scale(radius, shell_factor * radius, 2 if radius <= pair_radius else _MIN_ROW_GROUP_SIZE)
        for radius in radii
    ]


def _make_filters(side: int) -> np.ndarray:
    """Returns [shifts, thumbnail side, side] triangular downsampling filters, unshifted first."""
    margin, size = side // _PIXELS_PER_SHIFT, min(side, _THUMBNAIL_SIZE)
    stride = (side - 2 * margin) / size
    shifts = np.array(sorted(np.unique(np.linspace(-margin, margin, _SHIFT_COUNT)), key=abs))
    centres = margin + stride * (np.arange(size) + 0.5) + shifts[:, None]
    filters = np.maximum(1 - np.abs(np.arange(side) + 0.5 - centres[..., None]) / stride, 0)
    return (filters / filters.sum(axis=2, keepdims=True)).astype(np.float32)
