"""The restricted Boltzmann machine (RBM) of Silver and Mahfuz."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct

from repr_jax.utils.precision import matmul
from repr_jax.utils.types import PRNGKey


class Rbm(struct.PyTreeNode):
    """The parameters of an RBM with V visible and H hidden units. Rows have values in [0, 1]."""

    weights: jax.Array  # [V, H]
    visible_bias: jax.Array  # [V]
    hidden_bias: jax.Array  # [H]

    @classmethod
    def create(cls, visible_size: int, hidden_size: int, key: PRNGKey) -> Self:
        """Initializes normal weights with a standard deviation of 0.1, and zero biases."""
        weights = 0.1 * jax.random.normal(key, (visible_size, hidden_size))
        return cls(weights, jnp.zeros(visible_size), jnp.zeros(hidden_size))

    def compute_hidden_means(self, rows: jax.Array) -> jax.Array:
        """Returns the [B, H] activation probabilities of the hidden units, given [B, V] rows."""
        return jax.nn.sigmoid(matmul(rows, self.weights) + self.hidden_bias)

    def compute_visible_means(self, hidden: jax.Array) -> jax.Array:
        """Returns the [B, V] activation probabilities of the visible units, given [B, H] states."""
        return jax.nn.sigmoid(matmul(hidden, self.weights.T) + self.visible_bias)

    def reconstruct(self, rows: jax.Array) -> jax.Array:
        """Applies one mean-field Gibbs step to [B, V] rows."""
        return self.compute_visible_means(self.compute_hidden_means(rows))

    def compute_reconstruction_errors(self, rows: jax.Array) -> jax.Array:
        """Returns the [B] summed squared errors of [B, V] rows. Their mean is the paper's MSE."""
        return jnp.sum((rows - self.reconstruct(rows)) ** 2, axis=1)

    def compute_cd1_gradient(self, rows: jax.Array, key: PRNGKey | None = None) -> "Rbm":
        """Estimates the gradient of the log-likelihood by one step of contrastive divergence.

        Args:
            rows: [B, V].
            key: If given, the reconstruction uses a sample of the hidden units, not their means.

        Returns:
            The ascent direction for each parameter, averaged over `rows`.
        """
        positive_hidden = self.compute_hidden_means(rows)
        hidden_state = positive_hidden
        if key is not None:
            hidden_state = jax.random.bernoulli(key, positive_hidden).astype(positive_hidden.dtype)
        negative_visible = self.compute_visible_means(hidden_state)
        negative_hidden = self.compute_hidden_means(negative_visible)
        return Rbm(
            weights=(matmul(rows.T, positive_hidden) - matmul(negative_visible.T, negative_hidden))
            / len(rows),
            visible_bias=jnp.mean(rows - negative_visible, axis=0),
            hidden_bias=jnp.mean(positive_hidden - negative_hidden, axis=0),
        )
