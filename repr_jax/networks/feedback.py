"""The feedback connections of brain-inspired replay, which make a classifier a conditional VAE."""

import math

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.scipy.stats import norm

from repr_jax.networks.dense import make_dense
from repr_jax.utils.types import PRNGKey


class FeedbackNetwork(nn.Module):
    """A posterior on a classifier's features, a normal prior for each class, and a gated decoder.

    Attributes:
        item_shape: (H, W, C) of one item.
        widths: Of the decoder's hidden layers.
        latent_size: Z.
        class_count: K, the number of priors.
    """

    item_shape: tuple[int, int, int]
    widths: tuple[int, ...]
    latent_size: int
    class_count: int

    def setup(self) -> None:
        self.posterior = make_dense(2 * self.latent_size)
        self.hidden_layers = [make_dense(width) for width in self.widths]
        self.output = make_dense(math.prod(self.item_shape))
        shape = (2, self.class_count, self.latent_size)  # Means, and log-variances.
        self.prior = self.param("prior", nn.initializers.normal(1.0), shape)

    def __call__(
        self,
        features: jax.Array,
        pixels: jax.Array,
        class_probs: jax.Array,
        gates: list[jax.Array],
        key: PRNGKey,
    ) -> jax.Array:
        """Computes the negative ELBO of each item, divided by the item's size.

        Args:
            features: [B, F]. The classifier's last hidden layer.
            pixels: [B, H, W, C] items, from 0 to 1.
            class_probs: [B, C], with C at most K. The weights of each item's mixture of priors.
            gates: For each hidden layer, [B, width] factors.
            key: The key of the posterior sample.

        Returns:
            [B] losses.
        """
        means, log_variances = jnp.split(self.posterior(features), 2, axis=1)
        noise = jax.random.normal(key, means.shape)
        latents = means + jnp.exp(log_variances / 2) * noise
        log_posterior = jnp.sum(norm.logpdf(noise) - log_variances / 2, axis=1)
        prior_means, prior_log_variances = self.prior[:, : class_probs.shape[1]]
        log_priors = norm.logpdf(latents[:, None], prior_means, jnp.exp(prior_log_variances / 2))
        log_prior = jax.nn.logsumexp(log_priors.sum(axis=2) + jnp.log(class_probs), axis=1)
        logits, pixels = self._decode(latents, gates), pixels.reshape(len(pixels), -1)
        reconstruction = jnp.sum(jax.nn.softplus(logits) - logits * pixels, axis=1)
        return (reconstruction + log_posterior - log_prior) / pixels.shape[1]

    def sample(self, labels: jax.Array, gates: list[jax.Array], key: PRNGKey) -> jax.Array:
        """Returns [B, H, W, C] pixels, from 0 to 1, of the classes with the [B] `labels`."""
        means, log_variances = self.prior[:, labels]
        latents = means + jnp.exp(log_variances / 2) * jax.random.normal(key, means.shape)
        return nn.sigmoid(self._decode(latents, gates)).reshape(-1, *self.item_shape)

    def _decode(self, x: jax.Array, gates: list[jax.Array]) -> jax.Array:
        for layer, gate in zip(self.hidden_layers, gates, strict=True):
            x = nn.relu(layer(x)) * gate
        return self.output(x)
