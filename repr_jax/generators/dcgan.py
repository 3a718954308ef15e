"""The train step of Pseudo-Recursal's DCGAN (section 3.1.1)."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from flax import struct

from repr_jax.agents.train_state import TrainState
from repr_jax.generators.gan import GanTrainState, StatefulApplyFn, sample_latents
from repr_jax.losses.adversarial import discriminator_loss, non_saturating_loss
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import Metrics, Params, PRNGKey, PyTree


class DcganTrainState(GanTrainState):
    """A `GanTrainState` with the discriminator's latest loss, for steps that skip its update."""

    discriminator_loss: jax.Array = struct.field(default_factory=lambda: jnp.zeros(()))


def dcgan_train_step(
    state: DcganTrainState,
    real_batch: jax.Array,
    key: PRNGKey,
    *,
    generator_train_fn: StatefulApplyFn,
    discriminator_apply_fn: Callable[[Params, jax.Array, PRNGKey], jax.Array],
    optimizer: optax.GradientTransformation,
    latent_size: int,
    discriminator_period: int = 1,
) -> tuple[DcganTrainState, Metrics]:
    """Updates the discriminator if that is due, then the generator (equations 3.4 and 3.5).

    Args:
        state: From `DcganTrainState.create`, or an earlier step.
        real_batch: [B, ...] float items. After the first task, pass the result of `mix_batches`.
        key: Draws the latents and all noise.
        generator_train_fn: The generator in training mode.
        discriminator_apply_fn: `(params, items [B, ...], key) -> logits [B]`.
        optimizer: The optimizer that created `state`.
        latent_size: The length of a latent vector.
        discriminator_period: The number of generator updates per discriminator update.

    Returns:
        The new state, and metrics: `generator_loss` and `discriminator_loss`.
    """

    def generate_items(params: Params, key: PRNGKey) -> tuple[jax.Array, PyTree]:
        latents = sample_latents(derive_key(key, "latents"), len(real_batch), latent_size)
        return generator_train_fn(params, state.batch_stats, latents)

    def update_discriminator(key: PRNGKey) -> tuple[TrainState, jax.Array]:
        fake_batch, _ = generate_items(state.generator.params, key)

        def compute_loss(params: Params) -> jax.Array:
            return discriminator_loss(
                discriminator_apply_fn(params, real_batch, derive_key(key, "real")),
                discriminator_apply_fn(params, fake_batch, derive_key(key, "fake")),
            )

        loss, gradients = jax.value_and_grad(compute_loss)(state.critic.params)
        return state.critic.apply_gradients(gradients, optimizer), loss

    critic_state, critic_loss = jax.lax.cond(
        state.generator.step % discriminator_period == 0,
        lambda: update_discriminator(derive_key(key, "discriminator")),
        lambda: (state.critic, state.discriminator_loss),
    )

    def compute_generator_loss(params: Params) -> tuple[jax.Array, PyTree]:
        items, batch_stats = generate_items(params, derive_key(key, "generator"))
        logits = discriminator_apply_fn(critic_state.params, items, derive_key(key, "noise"))
        return non_saturating_loss(logits), batch_stats

    gradient_fn = jax.value_and_grad(compute_generator_loss, has_aux=True)
    (loss, batch_stats), gradients = gradient_fn(state.generator.params)
    generator_state = state.generator.apply_gradients(gradients, optimizer)

    state = DcganTrainState(generator_state, critic_state, batch_stats, critic_loss)
    return state, {"generator_loss": loss, "discriminator_loss": critic_loss}
