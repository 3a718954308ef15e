"""The generator of `repr-plus`: a patch codebook with an autoregressive prior over its codes.

It is fitted by maximum likelihood, so it cannot drop a mode or a small object as a GAN can.
Shapes are those of `repr_jax.generators.codebook`.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.typing import ArrayLike

from repr_jax.agents.train_state import TrainState
from repr_jax.generators.codebook import Codebook
from repr_jax.utils.precision import matmul
from repr_jax.utils.types import Metrics, Params, PRNGKey

type PriorApplyFn = Callable[[Params, jax.Array, jax.Array, jax.Array], jax.Array]
"""`(params, codes [P, B], centred codebook [P, K, D], frequencies [P, K]) -> logits [P, B, K]`."""


class TileTrainState(TrainState):
    """The prior's `TrainState`, and the codebook."""

    codebook: Codebook


class TileModelParams(struct.PyTreeNode):
    """All that sampling needs, in compact types.

    Attributes:
        codebook: [P, K, D] uint8.
        frequencies: [P, K]. Zero for a code that is never sampled.
        prior_params: The prior's parameters, in float16.
    """

    codebook: jax.Array
    frequencies: jax.Array
    prior_params: Params

    @classmethod
    def from_train_state(
        cls, state: TileTrainState, population_size: ArrayLike, min_item_count: int
    ) -> "TileModelParams":
        """Quantizes the state, and drops the codes that fail `Codebook.is_anonymous`."""
        codebook = state.codebook
        is_anonymous = codebook.is_anonymous(population_size, min_item_count)
        codes = jnp.round(255 * codebook.means * is_anonymous[..., None]).astype(jnp.uint8)
        # A position with no anonymous code keeps its most frequent one, which is then all zeros.
        keep = is_anonymous | (codebook.counts == codebook.counts.max(axis=1, keepdims=True))
        return cls(codes, codebook.frequencies * keep, optax.tree.cast(state.params, jnp.float16))


def tile_train_step(
    state: TileTrainState,
    patches: jax.Array,
    key: PRNGKey,
    *,
    apply_fn: PriorApplyFn,
    optimizer: optax.GradientTransformation,
    is_real: jax.Array,
    max_code_count: ArrayLike,
    prior_step_size: ArrayLike = 1.0,
) -> tuple[TileTrainState, Metrics]:
    """Updates the codebook by k-means, and the prior by its cross-entropy on the batch's codes.

    Args:
        state: From `TileTrainState.create(params, optimizer, codebook=...)`, or an earlier step.
        patches: [P, B, D], from 0 to 1: the result of `patchify`.
        key: Draws new codes.
        apply_fn: The autoregressive prior.
        optimizer: The optimizer that created `state`.
        is_real: [B] bool. False for pseudo-items.
        max_code_count: Only this many codes of each position may be used.
        prior_step_size: The fraction of the optimizer's update that is applied to the prior.

    Returns:
        The new state, and metrics: `loss` in nats per image, and `tile_error`, the mean squared
        quantization error.
    """
    codes, distances = state.codebook.encode(patches)
    codebook = state.codebook.update(patches, (codes, distances), is_real, max_code_count, key)
    centred_codebook = centre_codebook(codebook.means, codebook.frequencies)

    def compute_loss(params: Params) -> jax.Array:
        logits = apply_fn(params, codes, centred_codebook, codebook.frequencies)
        labels = jax.nn.one_hot(codes, logits.shape[-1])
        return optax.softmax_cross_entropy(logits, labels).sum(axis=0).mean()

    loss, gradients = jax.value_and_grad(compute_loss)(state.params)
    updated = state.apply_gradients(gradients, optimizer)
    params = optax.incremental_update(updated.params, state.params, prior_step_size)
    state = updated.replace(params=params, codebook=codebook)
    tile_error = jnp.where(jnp.isfinite(distances), distances, 0).mean() / patches.shape[2]
    return state, {"loss": loss, "tile_error": tile_error}


def centre_codebook(codebook: jax.Array, frequencies: jax.Array) -> jax.Array:
    """Subtracts each position's mean patch, its background, from a [P, K, D] codebook."""
    return codebook - matmul(frequencies[:, None], codebook)


def blur_images(images: jax.Array, neighbour_weights: jax.Array) -> jax.Array:
    """Applies a separable three-tap blur.

    Patch borders are sharper than a photograph's pixels, and a classifier would learn to recognise
    old tasks by them.

    Args:
        images: [B, H, W, C].
        neighbour_weights: [B, 1, 1, 1]. The weight of each of a pixel's two neighbours.

    Returns:
        [B, H, W, C] float images.
    """
    for _ in range(2):
        padded = jnp.pad(images, [(0, 0), (1, 1), (0, 0), (0, 0)], "edge").astype(jnp.float32)
        neighbour_sums = padded[:, 2:] + padded[:, :-2]
        images = (1 - 2 * neighbour_weights) * images + neighbour_weights * neighbour_sums
        images = images.swapaxes(1, 2)
    return images
