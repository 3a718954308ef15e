"""A codebook for each patch position of an image, fitted by online k-means.

Shapes use P for patch positions, K for codes, B for images and D for the values in a patch.
"""

import math

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from repr_jax.utils.precision import einsum, matmul
from repr_jax.utils.types import PRNGKey

_DISTANCE_TOLERANCE = 1e-3  # A smaller squared distance is rounding error.
_MIN_AVERAGING_WINDOW = 50.0


def get_patch_grid(image_shape: tuple[int, ...], patch_size: int) -> tuple[int, int]:
    """Returns the numbers of rows and columns of patches that cover a [H, W, ...] image."""
    return math.ceil(image_shape[0] / patch_size), math.ceil(image_shape[1] / patch_size)


def patchify(images: jax.Array, patch_size: int) -> jax.Array:
    """Splits [B, H, W, C] images into [P, B, D] patches in raster order, padding with zeros."""
    count, height, width, _ = images.shape
    images = jnp.pad(images, [(0, 0), (0, -height % patch_size), (0, -width % patch_size), (0, 0)])
    rows, columns = get_patch_grid((height, width), patch_size)
    patches = images.reshape(count, rows, patch_size, columns, -1).transpose(1, 3, 0, 2, 4)
    return patches.reshape(rows * columns, count, -1)


def unpatchify(patches: jax.Array, image_shape: tuple[int, ...], patch_size: int) -> jax.Array:
    """Inverts `patchify`: joins [P, B, D] patches into [B, *image_shape] images."""
    (rows, columns), count = get_patch_grid(image_shape, patch_size), patches.shape[1]
    images = patches.reshape(rows, columns, count, patch_size, -1).transpose(2, 0, 3, 1, 4)
    images = images.reshape(count, rows * patch_size, columns * patch_size, -1)
    return images[:, : image_shape[0], : image_shape[1]]


class Codebook(struct.PyTreeNode):
    """The centroids of each position.

    Attributes:
        means: [P, K, D].
        counts: [P, K]. The number of patches assigned to each code. Zero for an unused code.
        real_counts: [P, K]. The part of `counts` that came from real items, not pseudo-items.
    """

    means: jax.Array
    counts: jax.Array
    real_counts: jax.Array

    @classmethod
    def create(cls, position_count: int, code_count: int, patch_length: int) -> "Codebook":
        """Returns a codebook with no code in use."""
        counts = jnp.zeros((position_count, code_count))
        return cls(jnp.zeros((*counts.shape, patch_length)), counts, counts)

    @property
    def frequencies(self) -> jax.Array:
        return self.counts / jnp.maximum(self.counts.sum(axis=1, keepdims=True), 1)

    def encode(self, patches: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Returns the nearest used codes of [P, B, D] patches, and squared distances, as [P, B]."""
        norms = jnp.where(self.counts > 0, jnp.sum(self.means**2, axis=2), jnp.inf)
        products = einsum("tiv,tcv->tic", patches, self.means)
        distances = norms[:, None] - 2 * products
        return distances.argmin(axis=2), distances.min(axis=2) + jnp.sum(patches**2, axis=2)

    def is_anonymous(self, population_size: ArrayLike, min_item_count: int) -> jax.Array:
        """Finds the codes that do not disclose a patch of one real item.

        Args:
            population_size: Each real item is drawn once in this many draws, on average.
            min_item_count: No real item may make up more than 1 / min_item_count of a code.

        Returns:
            [P, K] bool.
        """
        item_counts = jnp.minimum(population_size, self.counts.sum(axis=1, keepdims=True))
        has_enough_items = self.frequencies * item_counts >= min_item_count
        return has_enough_items | (self.real_counts * min_item_count <= self.counts)

    def update(
        self,
        patches: jax.Array,
        encoding: tuple[jax.Array, jax.Array],
        is_real: jax.Array,
        max_code_count: ArrayLike,
        key: PRNGKey,
    ) -> "Codebook":
        """Applies one step of online k-means, and starts at most one new code per position.

        The new code's patch is drawn in proportion to its squared distance (k-means++), so a rare
        small object gets a code.

        Args:
            patches: [P, B, D].
            encoding: The result of `encode(patches)`.
            is_real: [B] bool. False for pseudo-items.
            max_code_count: Only this many codes of each position may be used.
            key: Draws the new codes.

        Returns:
            The updated codebook.
        """
        codes, distances = encoding
        positions, free_codes = jnp.arange(len(patches)), self.counts.argmin(axis=1)
        outliers = jax.random.categorical(key, jnp.log(jnp.clip(distances, 1e-12, 1e12)))
        starts_code = (
            (self.counts[positions, free_codes] == 0)
            & (free_codes < max_code_count)
            & (distances[positions, outliers] > _DISTANCE_TOLERANCE)
        )
        outlier_codes = jnp.where(starts_code, free_codes, codes[positions, outliers])
        codes = codes.at[positions, outliers].set(outlier_codes)
        is_empty = ~self.counts.any(axis=1, keepdims=True)
        assignments = jax.nn.one_hot(jnp.where(is_empty, 0, codes), self.counts.shape[1], axis=1)
        batch_counts = assignments.sum(axis=2)
        # A mean weights its latest quarter of patches: earlier ones joined a cruder centroid.
        window = jnp.minimum(self.counts, _MIN_AVERAGING_WINDOW + self.counts / 4)
        step_sizes = 1 / jnp.maximum(window + batch_counts, 1)
        sums = matmul(assignments, patches)
        return Codebook(
            self.means + step_sizes[..., None] * (sums - batch_counts[..., None] * self.means),
            self.counts + batch_counts,
            self.real_counts + (assignments * is_real).sum(axis=2),
        )
