"""Brain-inspired replay: BI-R (van de Ven, Siegelmann and Tolias, 2020), at the level of pixels."""

import dataclasses
from typing import cast

import jax
import jax.numpy as jnp
import optax
from flax import struct
from ml_collections import FrozenConfigDict

from repr_jax.agents.hooks import HOOK_PARAMS_NAME
from repr_jax.data.items import Items
from repr_jax.data.labelled import LabelledBatch
from repr_jax.data.specs import Spec
from repr_jax.losses.classification import MASKED_LOGIT
from repr_jax.memories.protocols import Context, Fit, ForwardPass, Hooks
from repr_jax.memories.weighting import get_loss_weights
from repr_jax.networks.classifier_model import Classifier
from repr_jax.networks.feedback import FeedbackNetwork
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import Metrics, Params, PRNGKey


class BirState(struct.PyTreeNode):
    """The feedback network's parameters, and for each hidden layer its [contexts, width] gates."""

    params: Params
    gates: list[jax.Array]


class BirHooks(Hooks):
    """Trains the feedback network with the classifier, on the new batch and on its own samples.

    Attributes:
        previous: The classifier before the task.
        state: The memory before the task.
        weights: [2]. Of the loss on the new batch, and of the loss on the samples.
    """

    previous: Classifier
    state: BirState
    weights: jax.Array
    memory: "BirMemory" = struct.field(pytree_node=False)
    batch_size: int = struct.field(pytree_node=False)

    @property
    def replay_batch_size(self) -> int:
        return self.batch_size

    def sample_replay(self, key: PRNGKey) -> LabelledBatch | None:
        if not self.batch_size:
            return None
        previous, heads = self.previous, self.previous.network.heads
        sample_key, augmentation_key = jax.random.split(key)
        context = Context(previous.task - 1, previous)
        items, tasks = self.memory.sample(self.state, context, sample_key, self.batch_size)
        views = previous.augment(items, jnp.array(heads.flips)[tasks], augmentation_key)
        return LabelledBatch(views, (items, tasks))

    def compute_loss(
        self, loss: jax.Array, forward: ForwardPass, key: PRNGKey
    ) -> tuple[jax.Array, Metrics]:
        previous, heads, size = self.previous, self.previous.network.heads, len(forward.items)
        items, tasks = forward.items, jnp.full(size, previous.task)
        class_probs = jax.nn.one_hot(forward.targets[:, 0], heads.outputs)
        if forward.replay is not None:
            replay_items, replay_tasks = forward.replay.targets
            items, tasks = jnp.vstack([items, replay_items]), jnp.hstack([tasks, replay_tasks])
            targets = previous.compute_logits(previous.params, forward.replay.inputs)
            targets = jax.nn.softmax(self._soften(targets, replay_tasks))
            class_probs = jnp.vstack([class_probs, targets])
        features = forward.activations[-1].astype(jnp.float32).reshape(len(items), -1)
        gates = self.memory.select_gates(self.state, class_probs, tasks)
        elbos = self.memory.make_network(previous).apply(
            forward.params[HOOK_PARAMS_NAME], features, items / 255, class_probs, gates, key
        )
        elbos = cast(jax.Array, elbos)
        loss += elbos[:size].mean()
        if forward.replay_outputs is None:
            return loss, {}
        logits = self._soften(forward.replay_outputs, replay_tasks)
        replay_loss = optax.softmax_cross_entropy(logits, targets).mean() + elbos[size:].mean()
        total = self.weights[0] * loss + self.weights[1] * replay_loss
        return total, {"new_task_loss": loss, "retention_loss": replay_loss}

    def _soften(self, logits: jax.Array, tasks: jax.Array) -> jax.Array:
        """Divides logits by the temperature, and masks the heads of tasks other than `tasks`."""
        heads, logits = self.previous.network.heads, logits / self.memory.config.memory.temperature
        if not heads.separate:
            return logits
        output_tasks = jnp.array([task for task, head in enumerate(heads.ranges) for _ in head])
        return jnp.where(tasks[:, None] == output_tasks, logits, MASKED_LOGIT)


@dataclasses.dataclass(frozen=True)
class BirMemory:
    """`memory.kind=bir`. Gates depend on the class or, if tasks share outputs, on the task."""

    config: FrozenConfigDict
    spec: Spec

    generates = True
    uses_items = False

    def init(self, context: Context, key: PRNGKey) -> BirState:
        ltm, config, item = (
            cast(Classifier, context.ltm),
            self.config.memory.bir,
            self.spec.zeros(1),
        )
        _, activations = jax.eval_shape(ltm.apply_with_activations, item)
        if not activations:
            raise UserError("memory.kind=bir needs an ltm.network with hidden activations.")
        init_key, *gate_keys = jax.random.split(key, 1 + len(config.dense))
        gates = [
            jax.random.bernoulli(gate_key, 1 - config.gating, (self._count_contexts(ltm), width))
            for gate_key, width in zip(gate_keys, config.dense, strict=True)
        ]
        inputs = (jnp.zeros((1, activations[-1].size)), item / 255, jnp.ones((1, 1)))
        init = jax.jit(self.make_network(ltm).init)
        return BirState(init(init_key, *inputs, [gate[:1] for gate in gates], key), gates)

    def make_hooks(self, state: BirState, context: Context, key: PRNGKey) -> BirHooks:
        ltm, task = cast(Classifier, context.ltm), int(context.task)
        if task >= len(state.gates[0]) and self.config.data.scenario == "domain":
            raise UserError(f"memory.kind=bir has gates for {task} tasks, and this is one more.")
        weights = jnp.array(get_loss_weights(self.config.ltm, task))
        batch_size = self.config.ltm.batch_size if task else 0
        return BirHooks(ltm, state, weights, self, batch_size, params=state.params)

    def retention(self, state: BirState, context: Context, key: PRNGKey) -> None:
        return None

    def remember(
        self, state: BirState, context: Context, items: Items, fit: Fit, key: PRNGKey
    ) -> BirState:
        return state.replace(params=cast(BirHooks, context.hooks).params)

    def recall(self, state: BirState, context: Context, key: PRNGKey, count: int) -> jax.Array:
        return jax.jit(BirMemory.sample, static_argnums=(0, 4))(self, state, context, key, count)[0]

    def sample(
        self, state: BirState, context: Context, key: PRNGKey, count: int
    ) -> tuple[jax.Array, jax.Array]:
        """Returns items of the classes of the tasks up to `context.task`, and their [B] tasks."""
        ltm, (class_key, latent_key, item_key) = context.ltm, jax.random.split(key, 3)
        heads, network = ltm.network.heads, self.make_network(cast(Classifier, ltm))
        pairs = jnp.array([(t, label) for t, head in enumerate(heads.ranges) for label in head])
        learnt_count = jnp.sum(pairs[:, 0] <= context.task)
        tasks, labels = pairs[jax.random.randint(class_key, (count,), 0, learnt_count)].T
        gates = self.select_gates(state, jax.nn.one_hot(labels, heads.outputs), tasks)
        pixels = network.apply(state.params, labels, gates, latent_key, method=network.sample)
        return self.spec.as_items(255 * cast(jax.Array, pixels), item_key), tasks

    def select_gates(
        self, state: BirState, class_probs: jax.Array, tasks: jax.Array
    ) -> list[jax.Array]:
        """Returns each hidden layer's [B, width] gates."""
        if self.config.data.scenario == "domain":
            return [gate[tasks] for gate in state.gates]
        return [class_probs @ gate[: class_probs.shape[1]] for gate in state.gates]

    def make_network(self, ltm: Classifier) -> FeedbackNetwork:
        """Returns the feedback network, with a prior for each output, spare ones included."""
        config, (class_count, _) = self.config.memory.bir, ltm.network.heads.capacity
        return FeedbackNetwork(self.spec.shape, config.dense, config.latents, class_count)

    def _count_contexts(self, ltm: Classifier) -> int:
        class_count, task_count = ltm.network.heads.capacity
        return task_count if self.config.data.scenario == "domain" else class_count
