"""Experience replay with a reservoir (Chaudhry et al., 2019), and the base of its variants."""

import dataclasses
from typing import ClassVar, Self, cast

import jax
import jax.numpy as jnp
from flax import struct
from ml_collections import FrozenConfigDict

from repr_jax.data.items import Items
from repr_jax.data.labelled import LabelledBatch
from repr_jax.data.reservoir import COUNTER_BYTES, Reservoir
from repr_jax.data.specs import Spec
from repr_jax.losses.classification import multi_head_nll_loss
from repr_jax.memories.capacity import get_capacity
from repr_jax.memories.protocols import Context, Fit, ForwardPass, Hooks, Update
from repr_jax.memories.weighting import get_loss_weights
from repr_jax.networks.classifier_model import Classifier
from repr_jax.utils.trees import count_bytes
from repr_jax.utils.types import Metrics, PRNGKey

type Examples = dict[str, jax.Array]
"""`items` before augmentation, their `labels`, and whatever else a variant stores."""


class ErHooks(Hooks):
    """Replays a batch from the buffer in each update, then offers the new batch to the buffer.

    Attributes:
        ltm: The classifier without its parameters, for its augmentation and its heads.
        flip_mask: [outputs] bool. True for a class whose images may be flipped.
        weights: [2]. Of the new task's loss, and of the replay loss.
        config: The `memory` section.
    """

    buffer: Reservoir
    ltm: Classifier
    flip_mask: jax.Array
    weights: jax.Array
    batch_size: int = struct.field(pytree_node=False)
    config: FrozenConfigDict = struct.field(pytree_node=False)

    @property
    def replay_batch_size(self) -> int:
        return self.batch_size

    def sample_replay(self, key: PRNGKey) -> LabelledBatch:
        sample_key, augmentation_key = jax.random.split(key)
        examples = self.buffer.sample(sample_key, self.replay_batch_size)
        flip_mask = self.flip_mask[examples["labels"][:, 0]]
        views = self.ltm.augment(examples["items"], flip_mask, augmentation_key)
        return LabelledBatch(views, examples)

    def compute_loss(
        self, loss: jax.Array, forward: ForwardPass, key: PRNGKey
    ) -> tuple[jax.Array, Metrics]:
        assert forward.replay is not None and forward.replay_outputs is not None
        replay_loss = self.compute_replay_loss(forward.replay_outputs, forward.replay.targets)
        replay_loss = jnp.where(self.buffer.size > 0, replay_loss, 0)
        total = self.weights[0] * loss + self.weights[1] * replay_loss
        return total, {"new_task_loss": loss, "retention_loss": replay_loss}

    def observe_update(self, update: Update, key: PRNGKey) -> Self:
        forward = update.forward
        examples = {"items": forward.items, "labels": forward.targets, "logits": forward.outputs}
        stored = {name: examples[name] for name in self.buffer.examples}
        return self.replace(buffer=self.buffer.add(stored, key))

    def compute_replay_loss(self, logits: jax.Array, examples: Examples) -> jax.Array:
        """Returns the cross-entropy of [R, outputs] logits on replayed examples."""
        log_probs = self.ltm.network.heads.compute_log_probs(logits)
        return multi_head_nll_loss(log_probs, examples["labels"])


@dataclasses.dataclass(frozen=True)
class ErMemory:
    """`memory.kind=er`. Its state is a reservoir of `memory.capacity` examples."""

    hooks_class: ClassVar[type[ErHooks]] = ErHooks

    config: FrozenConfigDict
    spec: Spec

    def init(self, context: Context, key: PRNGKey) -> Reservoir:
        example = self.make_example()
        capacity = get_capacity(
            self.config, self.spec, context, count_bytes(example), COUNTER_BYTES
        )
        return Reservoir.create(example, capacity)

    def make_example(self) -> Examples:
        """Returns arrays with the shapes and dtypes of one stored example."""
        return {"items": self.spec.zeros(1)[0], "labels": jnp.zeros(1, jnp.int32)}

    def make_hooks(self, state: Reservoir, context: Context, key: PRNGKey) -> ErHooks:
        ltm, task, config = cast(Classifier, context.ltm), int(context.task), self.config
        is_shared = config.memory.batch_size == "ltm"
        return self.hooks_class(
            buffer=state,
            ltm=ltm.replace(params=None),
            flip_mask=jnp.asarray(ltm.network.heads.get_flip_mask(range(task + 1))),
            weights=jnp.array(get_loss_weights(config.ltm, task)),
            batch_size=config.ltm.batch_size if is_shared else config.memory.batch_size,
            config=config.memory,
        )

    def retention(self, state: Reservoir, context: Context, key: PRNGKey) -> None:
        return None

    def remember(
        self, state: Reservoir, context: Context, items: Items, fit: Fit, key: PRNGKey
    ) -> Reservoir:
        return cast(ErHooks, context.hooks).buffer

    def recall(self, state: Reservoir, context: Context, key: PRNGKey, count: int) -> jax.Array:
        return state.sample(key, count)["items"]
