"""`generator.kind=mixture`."""

import math

import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from repr_jax.data.specs import Spec
from repr_jax.generators.mixture import MixtureParams, MixtureTrainState, mixture_train_step
from repr_jax.memories.protocols import Batch, Context, GeneratorState
from repr_jax.utils.errors import UserError
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import Metrics, PRNGKey

_MAX_ITEM_SIZE = 1_024  # A covariance matrix has the square of this.


class MixtureGenerator:
    """A Gaussian mixture over flattened items."""

    def __init__(self, config: FrozenConfigDict, spec: Spec) -> None:
        self._config, self._spec = config.generator.mixture, spec
        self._item_size = math.prod(spec.shape)
        if self._item_size > _MAX_ITEM_SIZE:
            raise UserError(
                f"generator.kind=mixture takes items of up to {_MAX_ITEM_SIZE:,} values, and these"
                f" have {self._item_size:,}. Try generator.kind=vae."
            )

    def init(self, context: Context, key: PRNGKey) -> GeneratorState:
        state = MixtureTrainState.create(self._config.components, self._item_size)
        return GeneratorState(state.params, state.replace(params=None))

    def step(
        self, state: GeneratorState, batch: Batch, context: Context, key: PRNGKey
    ) -> tuple[GeneratorState, Metrics]:
        # Pseudo-items are unlimited, so an old task counts as large enough for every component.
        pseudo_count = self._config.components * self._config.least_items
        item_counts = jnp.where(batch.is_new, batch.real_count, pseudo_count)
        rows = batch.items.reshape(len(batch.items), -1) / 255
        # Even a single component would disclose so few rows, so uniform noise replaces them.
        is_withheld = batch.is_new & (batch.real_count < self._config.least_items)
        noise = jax.random.uniform(derive_key(key, "noise"), rows.shape)
        train_state, metrics = mixture_train_step(
            state.scratch.replace(params=state.weights),
            jnp.where(is_withheld[:, None], noise, rows),
            key,
            population_sizes=item_counts * (context.task + 1.0),
            min_item_count=self._config.least_items,
        )
        return GeneratorState(train_state.params, train_state.replace(params=None)), metrics

    def sample(
        self, weights: MixtureParams, context: Context, key: PRNGKey, count: int
    ) -> jax.Array:
        rows = weights.sample(key, count).reshape(-1, *self._spec.shape)
        return self._spec.as_items(255 * rows, derive_key(key, "pixels"))
