"""Pseudo-rehearsal: a generator replaces the old tasks' data, and is retrained recursively."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike
from ml_collections import FrozenConfigDict

from repr_jax.config.schema import GENERATORS
from repr_jax.data.batching import pad_rows
from repr_jax.data.items import Items
from repr_jax.data.specs import Spec
from repr_jax.generators.recursion import mix_batches
from repr_jax.memories.footprints import MemoryFootprint, Workload
from repr_jax.memories.generator_checks import Samples, check_generator, split_samples
from repr_jax.memories.generator_footprints import POOL_KEY, SAMPLING_BATCH_SIZE, GeneratorEstimator
from repr_jax.memories.host_pool import HostBuffer, needs_host_pool
from repr_jax.memories.item_scale import ItemScale
from repr_jax.memories.plugins import build_generator
from repr_jax.memories.protocols import Batch, Context, Fit, GeneratorState, Retention
from repr_jax.memories.rehearsal import make_rehearsal_loss
from repr_jax.memories.slots import Slots
from repr_jax.utils.errors import UserError
from repr_jax.utils.footprint import Footprint
from repr_jax.utils.lockstep import jit_over_seeds
from repr_jax.utils.prng import derive_key
from repr_jax.utils.progress import log_message
from repr_jax.utils.sharding import shard_batch
from repr_jax.utils.types import Metrics, PRNGKey, PyTree

_MIN_BATCH_COUNT = 100  # With several slots, since each batch comes from one of them.


@dataclasses.dataclass(unsafe_hash=True)
class PseudoRehearsalMemory:
    """`memory.kind=pseudo`. Its state is the generator's weights.

    Compiled functions take this object as their static argument, so a user's generator need not
    be hashable. Runs of one config in one process share those functions.
    """

    config: FrozenConfigDict
    _spec: Spec
    _generator_class: type
    generates = True

    def __init__(self, config: FrozenConfigDict, spec: Spec) -> None:
        if config.generator.kind in GENERATORS:  # They use only their keys, so seeds share a trace.
            config = FrozenConfigDict({k: v for k, v in config.items() if k != "seed"})
        self.config, self._spec = config, spec
        self.generator = build_generator(config, spec)
        self._generator_class = type(self.generator)
        self._slots = Slots(config.generator.slots)
        self._host_buffer = HostBuffer(spec)

    def init(self, context: Context, key: PRNGKey) -> PyTree:
        state = self._init_generator(context, key)
        check_generator(self.generator, state, self.config, self._spec, context, key)
        return self._slots.init(state.weights)

    def retention(self, state: PyTree, context: Context, key: PRNGKey) -> Retention:
        pool_size = self.config.memory.pool_size
        if not needs_host_pool(self._spec, pool_size):
            pool = Items.from_array(*self._sample_pool(state, context, key, pool_size))
            self._check_labels(pool.labels)
            return make_rehearsal_loss(pool, context, self.config)
        self._host_buffer.allocate(pool_size)
        for index in range(math.ceil(pool_size / self._get_batch_size(pool_size))):
            batch = self._sample_batch(state, context, key, pool_size, index)
            start, (items, _) = jax.device_get(batch)  # Only games have a host pool, and no labels.
            self._host_buffer.items[start : start + len(items)] = items
        return make_rehearsal_loss(self._host_buffer.to_items(), context, self.config)

    def remember(
        self, state: PyTree, context: Context, items: Items, fit: Fit, key: PRNGKey
    ) -> PyTree:
        self._host_buffer.allocate(0)
        task = context.task
        previous_weights, context = self._slots.read_slot(task, state, context)
        # The thesis's generators start from scratch on each task (section 3.1.2).
        initial_state = self._init_generator(context, key)
        if self.config.generator.warm_start:
            initial_state = initial_state.replace(weights=previous_weights)
        if items.validation and self.config.generator.sees_validation:
            items = items.extend(items.validation)
        padded_items = pad_rows(items.replace(validation=None), context.most_items)
        step = _RecursiveStep(
            self, previous_weights, context, padded_items, items.count, task - self._slots.count
        )
        weights = fit(initial_state, step).weights
        if hasattr(self.generator, "remark"):
            log_message(self.generator.remark(weights, key))
        return self._slots.write_slot(task, state, weights)

    @jit_over_seeds(static_argnums=(0, 4))
    def recall(self, state: PyTree, context: Context, key: PRNGKey, count: int) -> jax.Array:
        return self._sample_pool(state, context, key, count)[0]

    def estimate_bytes(self, workload: Workload) -> MemoryFootprint:
        generator, pool_size = (
            GeneratorEstimator(self.config, workload),
            self.config.memory.pool_size,
        )
        pool = Footprint(buffers={POOL_KEY: pool_size * workload.label_bytes})
        if needs_host_pool(self._spec, pool_size, workload.device_limit):
            pool += Footprint(host_buffers={POOL_KEY: generator.pool_bytes})
        else:  # `Items.split_validation` copies a classifier's.
            copy_count = 2 if self._spec.labelled else 1
            pool += Footprint(buffers={POOL_KEY: copy_count * generator.pool_bytes})
        return MemoryFootprint(
            state=Footprint(generator.weights),
            previous_state=Footprint(generator.weights, generator.weights),  # And the initial one.
            retention=pool,
            remember=generator.estimate_training(),
            recall=generator.estimate_sampling(),
        )

    @jit_over_seeds(static_argnums=(0, 4))
    def _sample_pool(self, state: PyTree, context: Context, key: PRNGKey, count: int) -> Samples:
        """Samples batch by batch into one buffer, since the published pool is 7 GB."""

        def sample_batch(index: jax.Array) -> tuple[jax.Array, Samples]:
            return self._sample_batch(state, context, key, count, index)

        def write_batch(index: jax.Array, pool: Samples) -> Samples:
            start, batch = sample_batch(index)
            return jax.tree.map(
                lambda array, rows: jax.lax.dynamic_update_slice_in_dim(array, rows, start, axis=0),
                *(pool, batch),
            )

        _, shapes = jax.eval_shape(sample_batch, 0)
        pool = jax.tree.map(lambda rows: jnp.zeros((count, *rows.shape[1:]), rows.dtype), shapes)
        batch_count = math.ceil(count / self._get_batch_size(count))
        return jax.lax.fori_loop(0, batch_count, write_batch, pool)

    @functools.partial(jax.jit, static_argnums=(0, 4))
    def _sample_batch(
        self, state: PyTree, context: Context, key: PRNGKey, pool_size: int, index: ArrayLike
    ) -> tuple[jax.Array, Samples]:
        """Returns the start row in the pool, and the samples, of the batch at `index`."""
        batch_size, task_count = self._get_batch_size(pool_size), context.task + 1
        task = (index + jax.random.randint(derive_key(key, "task"), (), 0, task_count)) % task_count
        scale = ItemScale.for_task(self._spec, self._slots.get_last_task(task, context.task))
        weights, context = self._slots.read_slot(task, state, context)
        samples = self._sample(weights, context, scale, jax.random.fold_in(key, index), batch_size)
        return jnp.minimum(index * batch_size, pool_size - batch_size), samples

    def _sample(
        self, weights: PyTree, context: Context, scale: ItemScale, key: PRNGKey, count: int
    ) -> Samples:
        samples = self.generator.sample(weights, scale.convert_context(context), key, count)
        items, labels = split_samples(samples)
        return scale.from_generator(items), labels

    def _check_labels(self, labels: jax.Array | None) -> None:
        if labels is not None and not 0 <= labels.min() <= labels.max() < self._spec.outputs:
            raise UserError(
                f"The sample method of {self.config.generator.kind!r} must return labels from 0 to"
                f" {self._spec.outputs - 1}, not from {labels.min()} to {labels.max()}."
            )

    def _get_batch_size(self, pool_size: int) -> int:
        min_batch_count = 1 if self._slots.count == 1 else _MIN_BATCH_COUNT
        return min(math.ceil(pool_size / min_batch_count), SAMPLING_BATCH_SIZE)

    @functools.partial(jax.jit, static_argnums=0)
    def _init_generator(self, context: Context, key: PRNGKey) -> GeneratorState:
        return self.generator.init(context, key)


class _RecursiveStep(struct.PyTreeNode):
    """One generator update on a mixture of real items and the previous generator's samples.

    Attributes:
        items: The new task's real items, padded after the first `item_count`.
        previous_task: The index of this slot's previous task, whose head labels unlabelled samples.
    """

    memory: PseudoRehearsalMemory = struct.field(pytree_node=False)
    previous_weights: PyTree
    context: Context
    items: Items
    item_count: int
    previous_task: jax.Array

    def __call__(self, state: GeneratorState, key: PRNGKey) -> tuple[GeneratorState, Metrics]:
        memory, config = self.memory, self.memory.config.generator
        batch_size = config.batch_size
        previous_scale = ItemScale.for_task(memory._spec, self.previous_task)
        scale = ItemScale.for_task(memory._spec, self.previous_task + config.slots)
        real_key, pseudo_key, mix_key, step_key = jax.random.split(key, 4)
        indices = jax.random.randint(real_key, (batch_size,), 0, self.item_count)
        real_batch = self.items.take(indices)
        previous_context = self.context.replace(task=self.context.task - 1)

        def sample_previous() -> Samples:
            return memory._sample(
                self.previous_weights, previous_context, previous_scale, pseudo_key, batch_size
            )

        is_conditional = jax.eval_shape(sample_previous)[1] is not None
        real_labels = None if self.items.labels is None else self.items.labels[indices]
        pseudo_batch, pseudo_labels = jax.lax.cond(
            self.context.task > 0,
            sample_previous,
            lambda: (real_batch, real_labels if is_conditional else None),
        )
        items, is_real = mix_batches(real_batch, pseudo_batch, mix_key, self.context.task + 1)
        labels = None
        if real_labels is not None:
            if pseudo_labels is None:  # The compiler removes this if the generator ignores labels.
                log_probs = self.context.ltm.replace(task=self.previous_task)(pseudo_batch)
                pseudo_labels = log_probs.argmax(axis=1)
            labels = jnp.where(is_real, real_labels, pseudo_labels)
        batch = Batch(shard_batch(scale.to_generator(items)), is_real, labels, self.item_count)
        return memory.generator.step(state, batch, scale.convert_context(self.context), step_key)
