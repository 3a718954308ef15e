"""`generator.kind=noise`."""

import jax
from ml_collections import FrozenConfigDict

from repr_jax.data.specs import Spec
from repr_jax.memories.protocols import Batch, Context, GeneratorState
from repr_jax.utils.types import Metrics, PRNGKey


class NoiseGenerator:
    """Uniform noise, as in Robins's pseudo-rehearsal (Figures 3.4 and 3.5). It has no weights."""

    def __init__(self, config: FrozenConfigDict, spec: Spec) -> None:
        self._spec = spec

    def init(self, context: Context, key: PRNGKey) -> GeneratorState:
        return GeneratorState(None)

    def step(
        self, state: GeneratorState, batch: Batch, context: Context, key: PRNGKey
    ) -> tuple[GeneratorState, Metrics]:
        return state, {}

    def sample(self, weights: None, context: Context, key: PRNGKey, count: int) -> jax.Array:
        shape = (count, *self._spec.shape)
        if self._spec.is_image:
            return jax.random.bits(key, shape, "uint8")
        return jax.random.uniform(key, shape, maxval=255)
