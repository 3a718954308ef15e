"""The phase in which a classifier learns a task and retains the earlier ones (section 3.2.3)."""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from ml_collections import FrozenConfigDict

from repr_jax.agents.best_params import BestParams
from repr_jax.agents.classification import classifier_train_step
from repr_jax.agents.hooks import Hooks
from repr_jax.agents.optimizers import build_optimizer
from repr_jax.agents.train_state import TrainState
from repr_jax.data.batching import pad_rows
from repr_jax.data.labelled import LabelledItems
from repr_jax.losses.classification import lwf_loss, multi_head_nll_loss
from repr_jax.memories.class_labels import compute_validation_loss, take_augmented_batch
from repr_jax.networks.classifier_model import Classifier
from repr_jax.training.learners.base import Objective
from repr_jax.utils.lockstep import jit_over_seeds
from repr_jax.utils.loops import run_steps
from repr_jax.utils.prng import derive_key
from repr_jax.utils.trees import copy_tree
from repr_jax.utils.types import Metrics, PRNGKey


class ClassificationState(struct.PyTreeNode):
    """The train state, and the state of early stopping."""

    train_state: TrainState
    best: BestParams
    chunks_since_best: jax.Array


class ClassificationPhase(struct.PyTreeNode):
    """A phase whose steps are updates. It computes the validation loss after each chunk.

    Attributes:
        config: `config.ltm`.
        rate_factor: Multiplies the learning rate.
        examples: The new task's examples, padded after the first `example_count`.
    """

    config: FrozenConfigDict = struct.field(pytree_node=False)
    steps: int = struct.field(pytree_node=False)
    batch_size: int = struct.field(pytree_node=False)
    rate_factor: float = struct.field(pytree_node=False)
    initial_model: Classifier
    examples: LabelledItems
    example_count: int
    objective: Objective
    hooks: Hooks

    @classmethod
    def create(
        cls,
        config: FrozenConfigDict,
        steps: int,
        initial_model: Classifier,
        examples: LabelledItems,
        objective: Objective,
        task: int,
        padded_count: int = 0,
        hooks: Hooks | None = None,
    ) -> "ClassificationPhase":
        """Makes the phase for one task.

        Args:
            config: `config.ltm`.
            steps: The number of updates, before `config.later_steps_factor`.
            initial_model: The classifier to train, with its task index set.
            examples: The task's examples, from `label_items`.
            objective: The retention loss and its weight.
            task: The task's index.
            padded_count: `examples` are padded to this count, so that tasks share a compilation.
            hooks: The memory's hooks.

        Returns:
            A phase whose result is the trained `Classifier`.
        """
        hooks = hooks or Hooks()
        parts = (objective.get("retention_loss"), hooks)
        rehearses = any(getattr(part, "replay_batch_size", 0) for part in parts)
        padded = pad_rows(examples.replace(validation=None), padded_count)
        return cls(
            config=config,
            steps=count_task_updates(config, steps, task),
            batch_size=config.batch_size * (2 if config.fill_batch and not rehearses else 1),
            rate_factor=config.later_rate_factor if task else 1.0,
            initial_model=initial_model,
            examples=padded.replace(validation=examples.validation),
            example_count=examples.items.count,
            objective=objective,
            hooks=hooks,
        )

    @property
    def chunk_steps(self) -> int:
        return self._get_chunk_steps(self.example_count)

    def init(self, key: PRNGKey) -> ClassificationState:
        params = self.initial_model.params
        train_state = TrainState.create(
            copy_tree(params), self._optimizer, hooks=copy_tree(self.hooks)
        )
        return ClassificationState(train_state, BestParams.create(params), jnp.int32(0))

    def run_chunk(
        self, state: ClassificationState, steps: range, key: PRNGKey
    ) -> tuple[ClassificationState, Metrics]:
        order_key = derive_key(key, "order")
        batches = make_epoch_batches(self.example_count, self.batch_size, steps, order_key)
        max_chunk_steps = min(self._get_chunk_steps(self.examples.items.count), self.steps)
        # The validation set's size differs between tasks, and would cause a recompilation.
        phase = self.replace(examples=self.examples.replace(validation=None))
        train_state, metrics = phase._run_updates(
            state.train_state,
            pad_rows(batches, max_chunk_steps),
            len(steps),
            derive_key(key, steps.start),
        )
        if self.examples.validation is None:  # data.validation_share=0
            return state.replace(train_state=train_state), metrics
        loss = self._compute_validation_loss(train_state)
        state = state.replace(
            train_state=train_state,
            best=state.best.update(train_state.params, loss, replace_on_tie=False),
            chunks_since_best=jnp.where(loss < state.best.loss, 0, state.chunks_since_best + 1),
        )
        return state, {**metrics, "validation_loss": loss}

    def should_stop(self, state: ClassificationState) -> bool:
        """Returns whether the validation loss has not improved for `ltm.patience` chunks."""
        return int(state.chunks_since_best) == self.config.patience

    def get_result(self, state: ClassificationState) -> Classifier:
        params = state.train_state.params if self.config.patience == "never" else state.best.params
        model = self.initial_model.replace(params=params)
        return model.apply_logit_margin(self.config.margin) if self._has_retention else model

    def get_hooks(self, state: ClassificationState) -> Hooks:
        return state.train_state.hooks

    def compute_task_loss(
        self, views: jax.Array, logits: jax.Array, labels: jax.Array
    ) -> jax.Array:
        """Computes the new task's loss: cross-entropy, plus `ltm.order_weight` times LwF's loss."""
        log_probs = self.initial_model.network.heads.compute_log_probs(logits)
        loss = multi_head_nll_loss(log_probs, labels)
        if not (self.config.order_weight and self._has_retention):
            return loss
        previous, heads = self.initial_model, self.initial_model.network.heads
        order_loss = lwf_loss(
            log_probs,
            previous.apply_to_views(previous.params, views),
            jnp.array([outputs.start for outputs in heads.ranges])[previous.task],
            heads.softmax_ranges,
            self.config.temperature,
        )
        order_loss /= jnp.maximum(previous.task, 1) if heads.separate else 1
        return loss + self.config.order_weight * order_loss

    @property
    def _has_retention(self) -> bool:
        return self.objective.get("retention_loss") is not None

    @property
    def _optimizer(self) -> optax.GradientTransformation:
        optimizer = build_optimizer(self.config.optimiser, self.steps)
        return optax.chain(optimizer, optax.scale(self.rate_factor))

    def _get_chunk_steps(self, example_count: int) -> int:
        if self.config.chunk_steps == "epoch":
            return math.ceil(example_count / self.batch_size)
        return self.config.chunk_steps

    def _compute_validation_loss(self, state: TrainState) -> float:
        """Weights the new task's validation loss and the memory's, as in training."""
        model = self.initial_model.replace(params=state.params)
        loss = state.hooks.compute_validation_loss(
            compute_validation_loss(model, self.examples), model
        )
        retention_loss = self.objective.get("retention_loss")
        if retention_loss is None or not hasattr(retention_loss, "compute_validation_loss"):
            return loss
        pool_loss = retention_loss.compute_validation_loss(model)
        return self.objective["alpha"] * loss + self.objective["retention_weight"] * pool_loss

    @jit_over_seeds(donate_argnums=(1,))
    def _run_updates(
        self, state: TrainState, batches: np.ndarray, step_count: int, key: PRNGKey
    ) -> tuple[TrainState, Metrics]:
        """Applies an update for each of the first `step_count` rows of indices in `batches`."""

        def update(
            state: TrainState, inputs: tuple[jax.Array, PRNGKey]
        ) -> tuple[TrainState, Metrics]:
            indices, (augmentation_key, retention_key) = inputs
            model = self.initial_model
            batch = take_augmented_batch(model, self.examples, indices, augmentation_key)
            return classifier_train_step(
                state,
                batch,
                retention_key,
                apply_fn=model.compute_logits,
                train_fn=model.compute_training_logits,
                items=self.examples.items.take(indices),
                optimizer=self._optimizer,
                loss_fn=functools.partial(self.compute_task_loss, batch.inputs),
                **self.objective,
            )

        keys = jax.random.split(key, (len(batches), 2))
        return run_steps(update, state, (batches, keys), step_count)


def count_task_updates(config: FrozenConfigDict, steps: int, task: int) -> int:
    """Returns `steps`, times `config.later_steps_factor` unless `task` is the first."""
    return math.ceil(steps * (config.later_steps_factor if task else 1))


def make_epoch_batches(count: int, batch_size: int, steps: range, key: PRNGKey) -> np.ndarray:
    """Draws batches from an endless series of shuffled epochs, each with every example once.

    Args:
        count: The number of examples.
        batch_size: The number in a batch.
        steps: Which batches of the series to return.
        key: Determines the series.

    Returns:
        [len(steps), batch_size] indices.
    """
    epochs, offsets = np.divmod(np.arange(steps.start * batch_size, steps.stop * batch_size), count)
    seed = np.asarray(jax.random.key_data(key)).tolist()
    orders = [np.random.default_rng([*seed, e]).permutation(count) for e in np.unique(epochs)]
    return np.array(orders, np.int32)[epochs - epochs[0], offsets].reshape(-1, batch_size)
