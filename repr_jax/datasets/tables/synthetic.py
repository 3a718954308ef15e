"""The synthetic tasks of Silver and Mahfuz. All inputs lie in the unit cube."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from repr_jax.config.task_ids import GAUSSIANS_PREFIX, RING_TASK_IDS
from repr_jax.datasets.tables.columns import Column
from repr_jax.datasets.tables.table import Table

_MARGINAL_STD = 0.21  # Of an input, over all the mixtures.


def make_gaussian_table(task_id: str, row_count: int) -> Table:
    """Samples a mixture of one to three Gaussians (section 5).

    The paper's rows have no classes. Here a row is "inner" if its Mahalanobis distance from its
    component's mean is below the median, and "outer" otherwise.

    Args:
        task_id: `gaussians/D[/N]`, for mixture number N (default 0) in D dimensions. D and N seed
            both the mixture and the samples.
        row_count: The number of samples.

    Returns:
        A table with the input columns `x1` to `xD`.
    """
    dimension_text, _, index_text = task_id.removeprefix(GAUSSIANS_PREFIX).partition("/")
    dimension = int(dimension_text)
    rng = np.random.default_rng([dimension, int(index_text or 0)])
    shape = (rng.integers(1, 4), dimension)
    means, stds = rng.uniform(0.15, 0.85, shape), rng.uniform(0.03, 0.08, shape)
    components = rng.integers(len(means), size=row_count)
    rows = _sample_truncated_normal(means[components], stds[components], rng)
    squared_distances = np.sum(((rows - means[components]) / stds[components]) ** 2, axis=1)
    labels = np.where(squared_distances < scipy.stats.chi2.median(dimension), "inner", "outer")
    names = [f"x{index + 1}" for index in range(dimension)]
    return Table(pd.DataFrame(rows, columns=names), labels)


def make_unit_columns(rows: pd.DataFrame) -> list[Column]:
    """Returns the scales of a synthetic table, which map the unit cube to 0..255."""
    return [Column(name, mean=255 / 2, std=255 * _MARGINAL_STD) for name in rows]


class RingTask(NamedTuple):
    """A binary task in two dimensions, positive in a disc and in a concentric ring (section 7).

    Attributes:
        centre: Both coordinates of the centre.
        disc_radius: The radius of the disc.
        ring_radii: The inner and outer radii of the ring.
    """

    centre: float
    disc_radius: float
    ring_radii: tuple[float, float]

    def compute_labels(self, rows: np.ndarray) -> np.ndarray:
        """Computes the `[...]` boolean labels of `[..., 2]` inputs."""
        distances = np.linalg.norm(rows - self.centre, axis=-1)
        inner_radius, outer_radius = self.ring_radii
        in_ring = (inner_radius <= distances) & (distances <= outer_radius)
        return (distances <= self.disc_radius) | in_ring

    def sample_inputs(self, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
        """Samples `[*shape, 2]` inputs from a Gaussian that spans the ring.

        The paper plots its input distribution but does not specify it.
        """
        means = np.full((*shape, 2), self.centre)
        return _sample_truncated_normal(means, self.ring_radii[1] / 2, rng)


RING_TASKS = dict(
    zip(
        RING_TASK_IDS,
        (RingTask(0.5, 0.1, (0.3, 0.4)), RingTask(0.6, 0.05, (0.2, 0.3))),
        strict=True,
    )
)


def _sample_truncated_normal(
    means: np.ndarray, stds: np.ndarray | float, rng: np.random.Generator
) -> np.ndarray:
    """Samples one value per element of `means`, from normals truncated to [0, 1]."""
    return scipy.stats.truncnorm.rvs(
        -means / stds, (1 - means) / stds, means, stds, random_state=rng
    )
