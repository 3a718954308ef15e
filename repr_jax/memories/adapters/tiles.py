"""`generator.kind=tiles`."""

from typing import cast

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from ml_collections import FrozenConfigDict

from repr_jax.agents.optimizers import build_optimizer
from repr_jax.data.specs import Spec
from repr_jax.generators.codebook import Codebook, get_patch_grid, patchify, unpatchify
from repr_jax.generators.tiles import (
    PriorApplyFn,
    TileModelParams,
    TileTrainState,
    blur_images,
    centre_codebook,
    tile_train_step,
)
from repr_jax.memories.protocols import Batch, Context, GeneratorState
from repr_jax.networks.tile_prior import TilePrior
from repr_jax.utils.errors import UserError
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import Metrics, PRNGKey

# With more passes over a data set, the prior would memorise the code sequences of its images.
_MAX_PRIOR_EPOCHS = 25


class TileGenerator:
    """`repr-plus`. Its `weights` are quantized, so its `scratch` is the whole train state."""

    def __init__(self, config: FrozenConfigDict, spec: Spec) -> None:
        if not spec.is_image:
            raise UserError("generator.kind=tiles is for images. Try generator.kind=mixture.")
        self._config, self._spec = config.generator.tiles, spec
        self._draw_count = float(config.generator.steps * config.generator.batch_size)
        grid = get_patch_grid(spec.shape, self._config.size)
        self._prior = TilePrior(grid, self._config.features, self._config.width)
        self._optimizer = build_optimizer(config.generator.optimiser, config.generator.steps)

    def init(self, context: Context, key: PRNGKey) -> GeneratorState:
        position_count, _, patch_length = patchify(self._spec.zeros(1), self._config.size).shape
        codebook = Codebook.create(position_count, self._config.codes, patch_length)
        codes = jnp.zeros((position_count, 1), int)
        params = self._prior.init(key, codes, codebook.means, codebook.counts)
        state = TileTrainState.create(params, self._optimizer, codebook=codebook)
        return self._to_generator_state(state, population_size=1)

    def step(
        self, state: GeneratorState, batch: Batch, context: Context, key: PRNGKey
    ) -> tuple[GeneratorState, Metrics]:
        # A small data set supports only a few anonymous codes. Pseudo-items are unlimited.
        supported_code_count = jnp.maximum(batch.real_count // (2 * self._config.least_items), 1)
        population_size = batch.real_count * (context.task + 1)
        epoch_count = self._draw_count / population_size if self._spec.labelled else 1.0
        train_state, metrics = tile_train_step(
            state.scratch,
            patchify(batch.items, self._config.size) / 255,
            key,
            apply_fn=cast(PriorApplyFn, self._prior.apply),
            optimizer=self._optimizer,
            is_real=batch.is_new,
            max_code_count=jnp.where(context.task > 0, self._config.codes, supported_code_count),
            prior_step_size=jnp.minimum(_MAX_PRIOR_EPOCHS / epoch_count, 1.0),
        )
        return self._to_generator_state(train_state, population_size), metrics

    def sample(
        self, weights: TileModelParams, context: Context, key: PRNGKey, count: int
    ) -> jax.Array:
        params = optax.tree.cast(weights.prior_params, jnp.float32)
        centred = centre_codebook(weights.codebook / 255, weights.frequencies)
        codes = cast(
            jax.Array,
            self._prior.apply(params, centred, weights.frequencies, key, count, method="sample"),
        )
        patches = weights.codebook[jnp.arange(len(codes))[:, None], codes]
        images = unpatchify(patches, self._spec.shape, self._config.size)
        if self._config.blur:
            fractions = jax.random.uniform(derive_key(key, "blur"), (count, 1, 1, 1))
            images = blur_images(images, self._config.blur * fractions)
        return self._spec.as_items(images, derive_key(key, "pixels"))

    def _to_generator_state(
        self, state: TileTrainState, population_size: ArrayLike
    ) -> GeneratorState:
        weights = TileModelParams.from_train_state(state, population_size, self._config.least_items)
        return GeneratorState(weights, state)
