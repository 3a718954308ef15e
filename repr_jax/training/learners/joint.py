"""The learner of `ltm.joint` for games: distillation from several teachers at once."""

import math
from collections.abc import Sequence
from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from ml_collections import FrozenConfigDict

from repr_jax.data.items import Items
from repr_jax.data.labelled import LabelledBatch, LabelledItems
from repr_jax.envs.protocols import EnvFactory
from repr_jax.losses.target_transform import TargetTransform
from repr_jax.networks.model import Model
from repr_jax.training.learners.base import Objective
from repr_jax.training.learners.distillation import DistillationState, PoolDistillationLearner
from repr_jax.utils.sharding import replicate_tree
from repr_jax.utils.types import PRNGKey


class JointPool(struct.PyTreeNode):
    """A pool for each task. They are not concatenated, which would copy every state."""

    pools: tuple[LabelledItems, ...]

    @classmethod
    def from_teachers(cls, teachers: Sequence[Model], states: Sequence[Items], target: str) -> Self:
        """Labels each task's states with its teacher's outputs, normalised for `ltm.target`."""
        pools = []
        for teacher, items in zip(teachers, states, strict=True):
            outputs = LabelledItems.from_network(teacher, items).targets
            transform = TargetTransform.from_q_values(target, outputs)
            pools.append(LabelledItems(items, transform(outputs)))
        return cls(tuple(pools))

    def sample(self, key: PRNGKey, batch_size: int) -> LabelledBatch:
        """Returns a batch in which every task has the same expected number of items."""
        subset_key, *pool_keys = jax.random.split(key, 1 + len(self.pools))
        count = math.ceil(batch_size / len(self.pools))
        batches = [pool.sample(k, count) for pool, k in zip(self.pools, pool_keys, strict=True)]
        indices = jax.random.permutation(subset_key, count * len(self.pools))[:batch_size]
        return jax.tree.map(lambda *arrays: jnp.concatenate(arrays)[indices], *batches)


class JointDistillationLearner(PoolDistillationLearner):
    """A `PoolDistillationLearner` on a `JointPool`, whose targets are already normalised."""

    @classmethod
    def create(
        cls, ltm_config: FrozenConfigDict, task_steps: Sequence[int], ltm: Model, pool: JointPool
    ) -> Self:
        """Returns a learner with the update count and the batch size of sequential rehearsal.

        Args:
            ltm_config: `config.ltm`. A batch has twice its `batch_size`, as a rehearsal update has
                one batch of the new task and one of the earlier tasks.
            task_steps: `ltm.steps` of each entry of `config.tasks`. Each loses `ltm.warmup_steps`,
                in which sequential training applies no update.
            ltm: The model to train.
            pool: The states of all the tasks.
        """
        steps = sum(steps - ltm_config.warmup_steps for steps in task_steps)
        overrides = {"batch_size": 2 * ltm_config.batch_size, "warmup_steps": 0}
        config = FrozenConfigDict(ltm_config.to_dict() | overrides)
        return cls(config, steps, ltm, Objective(), replicate_tree(pool))  # type: ignore[arg-type]

    def calibrate(
        self, state: DistillationState, env_factory: EnvFactory, key: PRNGKey
    ) -> DistillationState:
        return state
