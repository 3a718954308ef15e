"""The losses of the GAN (section 3.1.1), the WGAN-GP (4.1.2) and GRIm (5.3.1)."""

from collections.abc import Callable, Mapping

import chex
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from repr_jax.utils.types import PRNGKey

type CriticFn = Callable[[jax.Array], jax.Array]
"""`inputs [B, ...] -> scores [B]`. A score must not depend on the rest of the batch."""


def discriminator_loss(real_logits: jax.Array, fake_logits: jax.Array) -> jax.Array:
    """Computes the discriminator's cross-entropy (equation 3.4) from [B] and [B] logits."""
    return _binary_cross_entropy(fake_logits, 0.0) + _binary_cross_entropy(real_logits, 1.0)


def non_saturating_loss(fake_logits: jax.Array) -> jax.Array:
    """Computes the generator's loss, the mean of -log D(G(z)) (equation 3.5), from [B] logits."""
    return _binary_cross_entropy(fake_logits, 1.0)


def compute_gradient_penalty(
    critic_fn: CriticFn, real: jax.Array, fake: jax.Array, key: PRNGKey
) -> jax.Array:
    """Computes the gradient penalty of Gulrajani et al. (2017).

    Args:
        critic_fn: The critic, bound to its parameters.
        real: [B, ...].
        fake: [B, ...].
        key: Draws one interpolation weight from U[0, 1) for each pair.

    Returns:
        The scalar mean of (|gradient of critic_fn| - 1)^2 at the interpolated points.
    """
    chex.assert_equal_shape([real, fake])
    item_axes = tuple(range(1, real.ndim))
    weights = jnp.expand_dims(jax.random.uniform(key, (len(real),)), item_axes)
    gradients = jax.grad(lambda x: critic_fn(x).sum())(weights * real + (1 - weights) * fake)
    # The square root has no derivative at zero.
    norms = jnp.sqrt(jnp.sum(gradients**2, axis=item_axes) + 1e-12)
    return jnp.mean((norms - 1) ** 2)


def critic_loss(
    critic_fn: CriticFn,
    real: jax.Array,
    fake: jax.Array,
    key: PRNGKey,
    penalty_weight: ArrayLike,
    drift_weight: ArrayLike,
) -> jax.Array:
    """Computes the WGAN-GP critic's loss: equation 4.5 on items, and 5.8 on LTM activations.

    Args:
        critic_fn: The critic, bound to its parameters.
        real: [B, ...].
        fake: [B, ...].
        key: For the gradient penalty.
        penalty_weight: The weight of the gradient penalty, lambda.
        drift_weight: The weight of the squared scores, epsilon.

    Returns:
        A scalar.
    """
    real_scores, fake_scores = jnp.split(critic_fn(jnp.concatenate([real, fake])), 2)
    return (
        jnp.mean(fake_scores - real_scores)
        + penalty_weight * compute_gradient_penalty(critic_fn, real, fake, key)
        + drift_weight * jnp.mean(real_scores**2 + fake_scores**2)
    )


def generator_loss(scores: Mapping[str, jax.Array], weights: Mapping[str, float]) -> jax.Array:
    """Computes the WGAN generator's loss: equation 4.6 with one critic, and 5.7 with two.

    Args:
        scores: [B] scores of generated items, by critic.
        weights: Each critic's weight: 1 for the first, and beta for GRIm's second.

    Returns:
        The negated, weighted sum of the mean scores.
    """
    return -jnp.sum(jnp.stack([weights[name] * scores[name].mean() for name in scores]))


def _binary_cross_entropy(logits: jax.Array, label: float) -> jax.Array:
    return optax.sigmoid_binary_cross_entropy(logits, jnp.full_like(logits, label)).mean()
