"""The train step of the VAE of deep generative replay, as in van de Ven et al. (2022)."""

from collections.abc import Callable

import jax
import optax

from repr_jax.agents.train_state import TrainState
from repr_jax.losses.variational import negative_elbo
from repr_jax.utils.types import Metrics, Params, PRNGKey

type VaeApplyFn = Callable[[Params, jax.Array, PRNGKey], tuple[jax.Array, jax.Array, jax.Array]]
"""`(params, images [B, ...], key) -> (logits [B, ...], means [B, Z], log_variances [B, Z])`."""


def vae_train_step(
    state: TrainState,
    images: jax.Array,
    key: PRNGKey,
    *,
    apply_fn: VaeApplyFn,
    optimizer: optax.GradientTransformation,
) -> tuple[TrainState, Metrics]:
    """Applies one update on the negative ELBO.

    Args:
        state: From `TrainState.create(params, optimizer)`, or an earlier step.
        images: [B, ...], from 0 to 1. After the first task, pass the result of `mix_batches`.
        key: Passed to `apply_fn`, which samples the posterior with it.
        apply_fn: The encoder followed by the decoder.
        optimizer: The optimizer that created `state`.

    Returns:
        The new state, and the metric `loss`.
    """

    def compute_loss(params: Params) -> jax.Array:
        logits, means, log_variances = apply_fn(params, images, key)
        return negative_elbo(logits, images, means, log_variances)

    loss, gradients = jax.value_and_grad(compute_loss)(state.params)
    return state.apply_gradients(gradients, optimizer), {"loss": loss}
