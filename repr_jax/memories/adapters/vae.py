"""`generator.kind=vae`."""

from typing import cast

import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from repr_jax.agents.optimizers import build_optimizer
from repr_jax.agents.train_state import TrainState
from repr_jax.data.specs import Spec
from repr_jax.generators.vae import VaeApplyFn, vae_train_step
from repr_jax.memories.protocols import Batch, Context, GeneratorState
from repr_jax.networks.autoencoder import Autoencoder
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import Metrics, Params, PRNGKey


class VaeGenerator:
    """The carried weights include the encoder, which `generator.warm_start` needs."""

    def __init__(self, config: FrozenConfigDict, spec: Spec) -> None:
        self._config, self._spec = config.generator, spec
        self._network = Autoencoder(
            spec.shape, self._config.vae.dense, self._config.latents, config.precision
        )
        self._optimizer = build_optimizer(self._config.optimiser, self._config.steps)

    def init(self, context: Context, key: PRNGKey) -> GeneratorState:
        params = self._network.init(key, jnp.zeros((1, *self._spec.shape)), key)
        return GeneratorState(
            params, TrainState.create(params, self._optimizer).replace(params=None)
        )

    def step(
        self, state: GeneratorState, batch: Batch, context: Context, key: PRNGKey
    ) -> tuple[GeneratorState, Metrics]:
        train_state, metrics = vae_train_step(
            state.scratch.replace(params=state.weights),
            batch.items / 255,
            key,
            apply_fn=cast(VaeApplyFn, self._network.apply),
            optimizer=self._optimizer,
        )
        return GeneratorState(train_state.params, train_state.replace(params=None)), metrics

    def sample(self, weights: Params, context: Context, key: PRNGKey, count: int) -> jax.Array:
        latents = jax.random.normal(key, (count, self._config.latents))
        logits = cast(jax.Array, self._network.apply(weights, latents, method="decode"))
        return self._spec.as_items(255 * jax.nn.sigmoid(logits), derive_key(key, "pixels"))
