"""The train step of RePR's recursive WGAN-GP (section 4.1.2), and of GRIm (section 5.3)."""

import dataclasses
import functools
from collections.abc import Callable, Mapping

import jax
import optax
from jax.typing import ArrayLike

from repr_jax.generators.gan import (
    GanTrainState,
    StatefulApplyFn,
    sample_latents,
    to_stateful_apply_fn,
)
from repr_jax.generators.recursion import mix_batches
from repr_jax.losses.adversarial import critic_loss, generator_loss
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import ApplyFn, Metrics, Params, PRNGKey, PyTree


@dataclasses.dataclass(frozen=True)
class Critic:
    """A critic of the generator.

    Attributes:
        apply_fn: `(params, inputs [B, ...]) -> scores [B]`.
        preprocess_fn: `(items [B, ...], key) -> inputs`. The gradient penalty is taken on its
            result. GRIm's second critic maps items to the LTM's activations here.
        weight: The weight of its score in the generator's loss; beta for GRIm's second critic.
    """

    apply_fn: ApplyFn
    preprocess_fn: Callable[[jax.Array, PRNGKey], jax.Array] = lambda items, key: items
    weight: float = 1.0


def gan_train_step(
    state: GanTrainState,
    real_batch: jax.Array,
    previous_params: Params | None,
    key: PRNGKey,
    *,
    task_count: ArrayLike,
    generator_apply_fn: ApplyFn,
    critics: Mapping[str, Critic],
    optimizer: optax.GradientTransformation,
    latent_size: int,
    penalty_weight: ArrayLike = 10.0,
    drift_weight: ArrayLike = 1e-6,
    generator_train_fn: StatefulApplyFn | None = None,
) -> tuple[GanTrainState, Metrics]:
    """Updates the critics, then the generator (equations 4.4 to 4.6): two thesis iterations.

    Args:
        state: From `GanTrainState.create`, or an earlier step. `state.critic.params` is a dict with
            the keys of `critics`.
        real_batch: [B, ...] float items of the newest task.
        previous_params: The previous task's generator, as `generator_apply_fn` takes it. With None,
            as on the first task, `real_batch` is used as it is.
        key: Draws the latents, the mixture and all noise.
        task_count: The number of tasks so far, including the newest. Each item is replaced by a
            sample of the previous generator with probability `1 - 1 / task_count`.
        generator_apply_fn: `(params, latents [B, Z]) -> items [B, ...]`.
        critics: One critic for RePR, and two for GRIm, by name.
        optimizer: The optimizer that created `state`.
        latent_size: Z.
        penalty_weight: The weight of the gradient penalty, lambda.
        drift_weight: The weight of the critics' squared scores, epsilon.
        generator_train_fn: For a generator with batch normalisation, its training mode. It then
            replaces `generator_apply_fn` for all but the previous generator.

    Returns:
        The new state, and metrics: `generator_loss`, and `{name}_loss` for each critic.
    """
    if set(state.critic.params) != set(critics):
        raise ValueError(
            f"state.critic.params must have the keys of critics: expected {sorted(critics)}, got"
            f" {sorted(state.critic.params)}."
        )
    train_fn = generator_train_fn or to_stateful_apply_fn(generator_apply_fn)
    critic_key, generator_key = derive_key(key, "critics"), derive_key(key, "generator")

    def draw_latents(key: PRNGKey) -> jax.Array:
        return sample_latents(derive_key(key, "latents"), len(real_batch), latent_size)

    if previous_params is not None:
        pseudo_batch = generator_apply_fn(previous_params, draw_latents(key))
        real_batch, _ = mix_batches(real_batch, pseudo_batch, derive_key(key, "mix"), task_count)

    fake_batch, _ = train_fn(state.generator.params, state.batch_stats, draw_latents(critic_key))

    def compute_critic_loss(params: Params) -> tuple[ArrayLike, Metrics]:
        losses = {
            f"{name}_loss": critic_loss(
                functools.partial(critic.apply_fn, params[name]),
                critic.preprocess_fn(real_batch, derive_key(critic_key, name, "real")),
                critic.preprocess_fn(fake_batch, derive_key(critic_key, name, "fake")),
                derive_key(critic_key, name, "penalty"),
                penalty_weight,
                drift_weight,
            )
            for name, critic in critics.items()
        }
        return sum(losses.values()), losses

    gradients, critic_losses = jax.grad(compute_critic_loss, has_aux=True)(state.critic.params)
    critic_state = state.critic.apply_gradients(gradients, optimizer)

    def compute_generator_loss(params: Params) -> tuple[jax.Array, PyTree]:
        items, batch_stats = train_fn(params, state.batch_stats, draw_latents(generator_key))
        scores = {
            name: critic.apply_fn(
                critic_state.params[name],
                critic.preprocess_fn(items, derive_key(generator_key, name)),
            )
            for name, critic in critics.items()
        }
        weights = {name: critic.weight for name, critic in critics.items()}
        return generator_loss(scores, weights), batch_stats

    gradient_fn = jax.value_and_grad(compute_generator_loss, has_aux=True)
    (loss, batch_stats), gradients = gradient_fn(state.generator.params)
    generator_state = state.generator.apply_gradients(gradients, optimizer)

    state = state.replace(generator=generator_state, critic=critic_state, batch_stats=batch_stats)
    return state, {"generator_loss": loss, **critic_losses}
