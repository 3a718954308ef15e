"""A dense variational autoencoder."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp

from repr_jax.networks.dense import make_dense
from repr_jax.utils.types import PRNGKey


class Autoencoder(nn.Module):
    """A variational autoencoder with a diagonal Gaussian posterior.

    Attributes:
        item_shape: (H, W, C).
        widths: The encoder's hidden widths. The decoder has them in reverse order.
        latent_size: The number of latent variables Z.
        precision: The dtype of the layers. Parameters and outputs are float32.
    """

    item_shape: tuple[int, int, int]
    widths: tuple[int, ...]
    latent_size: int
    precision: str = "float32"

    def setup(self) -> None:
        self.encoder = _Mlp(self.widths, 2 * self.latent_size, self.precision)
        self.decoder = _Mlp(self.widths[::-1], math.prod(self.item_shape), self.precision)

    def __call__(self, pixels: jax.Array, key: PRNGKey) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Encodes items, samples their latents and decodes them.

        Args:
            pixels: [B, H, W, C] scaled items.
            key: The key of the posterior sample.

        Returns:
            [B, H, W, C] reconstruction logits, and the posterior's [B, Z] means and [B, Z]
            log-variances.
        """
        means, log_variances = jnp.split(self.encoder(pixels.reshape(len(pixels), -1)), 2, axis=1)
        latents = means + jnp.exp(log_variances / 2) * jax.random.normal(key, means.shape)
        return self.decode(latents), means, log_variances

    def decode(self, latents: jax.Array) -> jax.Array:
        """Maps [B, Z] latents to [B, H, W, C] logits."""
        return self.decoder(latents).reshape(-1, *self.item_shape)


class _Mlp(nn.Module):
    widths: tuple[int, ...]
    output_size: int
    precision: str

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for width in self.widths:
            x = nn.relu(make_dense(width, dtype=self.precision)(x))
        return make_dense(self.output_size, dtype=self.precision)(x).astype(jnp.float32)
