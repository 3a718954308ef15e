"""The footprints of a generator, from traces of its methods."""

import functools
from typing import cast

import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from repr_jax.memories.footprints import WORD_BYTES, Workload
from repr_jax.memories.generator_checks import split_samples
from repr_jax.memories.plugins import build_generator
from repr_jax.memories.protocols import Batch, Context, GeneratorState
from repr_jax.utils.footprint import Footprint, select_workspace_key
from repr_jax.utils.trees import count_bytes
from repr_jax.utils.types import PRNGKey, PyTree
from repr_jax.utils.workspace import estimate_workspace

POOL_KEY = "memory.pool_size"
SAMPLING_BATCH_SIZE = 100  # The largest in which a pool is sampled.


class GeneratorEstimator:
    """Upper bounds for the generator of a config.

    Attributes:
        key: The config key that determines the generator's size.
        pool_bytes: The size of a pool of its samples.
    """

    def __init__(self, config: FrozenConfigDict, workload: Workload) -> None:
        self._config, self._workload = config.generator, workload
        self._generator = build_generator(config, workload.spec)
        self.pool_bytes = config.memory.pool_size * (workload.item_bytes + WORD_BYTES)
        kind = config.generator.kind
        self.key = f"generator.{kind}" if kind in config.generator else "generator.kind"
        if kind in ("wgan", "grim", "dcgan"):
            self.key = "generator.network or generator.critic"

    @property
    def weights(self) -> dict[str, float]:
        """The weights in all slots."""
        return {self.key: self._config.slots * count_bytes(self._state.weights)}

    def estimate_sampling(self) -> Footprint:
        """Returns the workspace that samples one batch of a pool."""

        def sample(weights: PyTree, context: Context, key: PRNGKey) -> PyTree:
            return self._generator.sample(weights, context, key, SAMPLING_BATCH_SIZE)

        arguments = (self._state.weights, self._workload.context, jax.random.key(0))
        return Footprint(buffers={self.key: estimate_workspace(sample, *arguments)})

    def estimate_training(self) -> Footprint:
        """Returns the training state, and the workspace that samples, labels and learns a batch."""
        workload, batch_size = self._workload, self._config.batch_size

        def run_step(state: GeneratorState, context: Context, key: PRNGKey) -> PyTree:
            items, _ = split_samples(
                self._generator.sample(state.weights, context, key, batch_size)
            )
            labels = context.ltm(items).argmax(axis=1) if workload.spec.labelled else None
            batch = Batch(items, jnp.ones(batch_size, bool), labels, cast(int, jnp.int32(1)))
            return self._generator.step(state, batch, context, key)

        workspace = estimate_workspace(run_step, self._state, workload.context, jax.random.key(0))
        workspace_key = select_workspace_key(
            workspace, self.key, "generator", batch_size, workload.item_bytes
        )
        sizes = {self.key: count_bytes(self._state)}  # The initial state is kept beside it.
        footprint = Footprint(sizes, sizes) + Footprint(buffers={workspace_key: workspace})
        if not workload.spec.labelled:
            return footprint
        # `generator.sees_validation` joins the splits before they are padded.
        items = {workload.items_key: max(workload.item_counts) * workload.stored_item_bytes}
        return footprint + Footprint(buffers=items)

    @functools.cached_property
    def _state(self) -> GeneratorState:
        return jax.eval_shape(self._generator.init, self._workload.context, jax.random.key(0))
