"""`generator.kind=rbm`."""

import math

import jax
import jax.numpy as jnp
import optax
from ml_collections import FrozenConfigDict

from repr_jax.agents.train_state import TrainState
from repr_jax.data.specs import Spec
from repr_jax.generators.rbm import RejectionSampler, RejectionSamples, rbm_train_step
from repr_jax.memories.protocols import Batch, Context, GeneratorState
from repr_jax.networks.rbm import Rbm
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import Metrics, PRNGKey

_REMARK_SAMPLE_COUNT = 100


class RbmGenerator:
    """An RBM over flattened items, sampled by rejection."""

    def __init__(self, config: FrozenConfigDict, spec: Spec) -> None:
        self._config, self._spec = config.generator.rbm, spec
        self._optimizer = optax.sgd(self._config.learning_rate, self._config.momentum)

    def init(self, context: Context, key: PRNGKey) -> GeneratorState:
        rbm = Rbm.create(math.prod(self._spec.shape), self._config.hidden, key)
        scratch = TrainState.create(rbm, self._optimizer).replace(params=None)
        return GeneratorState(RejectionSampler(rbm, jnp.zeros(()), jnp.zeros(())), scratch)

    def step(
        self, state: GeneratorState, batch: Batch, context: Context, key: PRNGKey
    ) -> tuple[GeneratorState, Metrics]:
        rows = batch.items.reshape(len(batch.items), -1) / 255
        train_state, metrics = rbm_train_step(
            state.scratch.replace(params=state.weights.rbm),
            rows,
            key,
            optimizer=self._optimizer,
            sample_hidden=self._config.sample_hidden,
        )
        sampler = RejectionSampler.from_rows(train_state.params, rows)
        return GeneratorState(sampler, train_state.replace(params=None)), metrics

    def sample(
        self, weights: RejectionSampler, context: Context, key: PRNGKey, count: int
    ) -> jax.Array:
        rows = self._sample_rows(weights, key, count).rows.reshape(-1, *self._spec.shape)
        return self._spec.as_items(255 * rows, derive_key(key, "pixels"))

    def remark(self, weights: RejectionSampler, key: PRNGKey) -> str:
        samples = self._sample_rows(weights, key, _REMARK_SAMPLE_COUNT)
        message = f"The RBM accepts {float(samples.acceptance_rate):.3%} of uniform inputs."
        rejected_fraction = 1 - int(samples.accepted_count) / _REMARK_SAMPLE_COUNT
        if rejected_fraction > 0:
            message += (
                f" After generator.rbm.most_draws rounds, {rejected_fraction:.0%} of samples are"
                " the rejected inputs with the lowest error."
            )
        return message

    def _sample_rows(self, sampler: RejectionSampler, key: PRNGKey, count: int) -> RejectionSamples:
        config = self._config
        return sampler.sample(key, count, config.sampler, config.most_draws, config.oscillations)
