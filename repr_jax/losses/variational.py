"""The loss of the variational autoencoder (Kingma and Welling, 2014)."""

import chex
import jax
import jax.numpy as jnp


def negative_elbo(
    logits: jax.Array, pixels: jax.Array, means: jax.Array, log_variances: jax.Array
) -> jax.Array:
    """Computes the Bernoulli reconstruction loss plus the posterior's KL divergence from N(0, I).

    Args:
        logits: [B, ...]. The decoder's outputs.
        pixels: [B, ...], from 0 to 1.
        means: [B, Z], of the posterior.
        log_variances: [B, Z], of the posterior.

    Returns:
        The scalar total, divided by `pixels.size`.
    """
    chex.assert_equal_shape([logits, pixels])
    logits, pixels = logits.ravel(), pixels.ravel()  # XLA does not vectorise a last axis of size 1.
    # Equal to optax.sigmoid_binary_cross_entropy, with one softplus per pixel instead of two.
    reconstruction = jnp.sum(jax.nn.softplus(logits) - logits * pixels)
    divergence = jnp.sum(means**2 + jnp.exp(log_variances) - 1 - log_variances) / 2
    return (reconstruction + divergence) / pixels.size
