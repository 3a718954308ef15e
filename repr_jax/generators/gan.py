"""What the WGAN-GP and the DCGAN share: their state, latents and input noise."""

from collections.abc import Callable
from typing import Self

import jax
import optax
from flax import struct

from repr_jax.agents.train_state import TrainState
from repr_jax.utils.types import ApplyFn, Params, PRNGKey, PyTree

type StatefulApplyFn = Callable[[Params, PyTree, jax.Array], tuple[jax.Array, PyTree]]
"""`(params, batch_stats, latents [B, Z]) -> (items [B, ...], new batch_stats)`."""


class GanTrainState(struct.PyTreeNode):
    """The state of a GAN in training.

    Attributes:
        generator: The generator's parameters and optimizer state.
        critic: The same for the critics, or the discriminator.
        batch_stats: The generator's running statistics, if it has batch normalisation.
    """

    generator: TrainState
    critic: TrainState
    batch_stats: PyTree

    @classmethod
    def create(
        cls,
        generator_params: Params,
        critic_params: Params,
        optimizer: optax.GradientTransformation,
        batch_stats: PyTree = None,
    ) -> Self:
        """Returns the state before any update.

        Args:
            generator_params: The generator's parameters.
            critic_params: For `gan_train_step`, a dict of each critic's parameters by its name.
            optimizer: Each of the two gets its own state of it.
            batch_stats: The generator's running statistics, if any.
        """
        generator = TrainState.create(generator_params, optimizer)
        return cls(generator, TrainState.create(critic_params, optimizer), batch_stats)


def sample_latents(key: PRNGKey, count: int, latent_size: int) -> jax.Array:
    """Returns [count, latent_size] latents from U(-1, 1)."""
    return jax.random.uniform(key, (count, latent_size), minval=-1, maxval=1)


def to_stateful_apply_fn(apply_fn: ApplyFn) -> StatefulApplyFn:
    """Adapts a generator that has no running statistics."""
    return lambda params, batch_stats, latents: (apply_fn(params, latents), batch_stats)


def preprocess_pixels(pixels: jax.Array, key: PRNGKey, noise_scale: float) -> jax.Array:
    """Prepares a critic's input (section 4.2.3).

    Args:
        pixels: [B, ...], from 0 to 255.
        key: Draws the noise.
        noise_scale: Adds noise from U(-noise_scale, noise_scale).

    Returns:
        [B, ...] noisy pixels, with the range 0 to 255 mapped to -1 to 1.
    """
    if noise_scale:
        noise = jax.random.uniform(key, pixels.shape, minval=-noise_scale, maxval=noise_scale)
        pixels = pixels + noise
    return 2 * (pixels / 255 - 0.5)


def add_activation_noise(activations: jax.Array, key: PRNGKey, noise_scale: float) -> jax.Array:
    """Prepares the input of GRIm's second critic (section 5.3.3).

    Args:
        activations: [B, ...], of a hidden layer of the LTM.
        key: Draws the noise.
        noise_scale: The noise's deviation, as a fraction of each unit's deviation over the batch.

    Returns:
        [B, ...]: max(0, activations + noise).
    """
    if not noise_scale:
        return activations
    # The generator must not optimise the noise level, and a dead unit's has no derivative.
    deviations = jax.lax.stop_gradient(activations).std(axis=0)
    noise = noise_scale * deviations * jax.random.normal(key, activations.shape)
    return jax.nn.relu(activations + noise)
