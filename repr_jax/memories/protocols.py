"""The two plug-in protocols. An implementation is constructed as `Class(config, spec)`."""

from collections.abc import Callable
from typing import Protocol

import jax
from flax import struct

from repr_jax.agents.hooks import ForwardPass, Hooks, Update
from repr_jax.data.items import Items
from repr_jax.networks.model import Model
from repr_jax.utils.types import Metrics, Params, PRNGKey, PyTree, Step

__all__ = [
    "Batch",
    "Context",
    "Fit",
    "ForwardPass",
    "Generator",
    "GeneratorState",
    "Hooks",
    "Memory",
    "Retention",
    "Update",
]

Retention = Callable[[Params, PRNGKey], jax.Array]
"""`(LTM params, key) -> scalar loss`. It is an argument of a compiled step, so it must be a pytree
that holds its arrays: a `flax.struct` class with `__call__`, or a `jax.tree_util.Partial`.

One that rehearses may declare `replay_batch_size`, for `ltm.fill_batch`, and
`compute_validation_loss(ltm) -> float`, for early stopping."""

Fit = Callable[[PyTree, Step], PyTree]
"""`(initial state, step) -> the state after generator.steps steps`, with progress output, logging
and checkpoints. The step must be a pytree too. Call it at most once per task."""


class Context(struct.PyTreeNode):
    """What a plug-in may know of the run.

    Attributes:
        task: Scalar int. The zero-based index of the newest task that the call concerns.
        ltm: The frozen LTM. Call it on [B, *spec.shape] items.
        most_items: In `remember`, the maximum item count over all tasks. Arrays padded to it let
            the tasks share compiled steps.
        update_count: In `make_hooks`, the number of updates in the task, without early stopping.
        hooks: In `remember`, the task's hooks after its last update, if the memory made any.
        distinct_task: Scalar int, in `make_hooks` and `remember`. The task's index among the
            distinct tasks, in order of first visit. It is `task` until a game is revisited.
    """

    task: jax.Array
    ltm: Model
    most_items: int = struct.field(pytree_node=False, default=0)
    update_count: int = struct.field(pytree_node=False, default=0)
    hooks: Hooks | None = None
    distinct_task: jax.Array | None = None


class Memory(Protocol):
    """A continual-learning method. Its state is a pytree of fixed structure; shapes may change.

    It may also define `make_hooks(state, context, key) -> Hooks | None`, which is called before
    each task, including the first. `memories.declarations` lists its other optional members.
    """

    def init(self, context: Context, key: PRNGKey) -> PyTree:
        """Returns the state before the first task."""

    def retention(self, state: PyTree, context: Context, key: PRNGKey) -> Retention | None:
        """Returns the loss that protects the tasks so far while the next is learnt, if any."""

    def remember(
        self, state: PyTree, context: Context, items: Items, fit: Fit, key: PRNGKey
    ) -> PyTree:
        """Returns the state after a task. Its real `items` are discarded after this call."""

    def recall(self, state: PyTree, context: Context, key: PRNGKey, count: int) -> jax.Array | None:
        """Returns [count, *spec.shape] items such as it rehearses, for the report, or None."""


class Batch(struct.PyTreeNode):
    """A generator's training batch.

    Attributes:
        items: [B, *spec.shape].
        is_new: [B] bool. True for a real item of the newest task, false for a sample of the
            previous generator.
        labels: [B] int: true labels for real items, and the LTM's for the rest. None for games.
        real_count: The number of real items that the new ones are drawn from.
    """

    items: jax.Array
    is_new: jax.Array
    labels: jax.Array | None = None
    real_count: int = 1


class GeneratorState(struct.PyTreeNode):
    """A generator in training.

    Attributes:
        weights: All that `sample` needs. Only this is carried to the next task.
        scratch: Critics and optimizer states, which are discarded when training ends.
    """

    weights: PyTree
    scratch: PyTree = None


class Generator(Protocol):
    """A generative model as three pure functions, which the memory compiles."""

    def init(self, context: Context, key: PRNGKey) -> GeneratorState:
        """Returns the untrained state."""

    def step(
        self, state: GeneratorState, batch: Batch, context: Context, key: PRNGKey
    ) -> tuple[GeneratorState, Metrics]:
        """Applies one update, and returns the new state and scalar metrics."""

    def sample(
        self, weights: PyTree, context: Context, key: PRNGKey, count: int
    ) -> jax.Array | tuple[jax.Array, jax.Array | None]:
        """Returns [count, *spec.shape] independent items of `spec.dtype`.

        A class-conditional generator returns `(items, labels)`, with labels as in `Batch`.
        """
