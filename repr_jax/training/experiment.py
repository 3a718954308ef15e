"""The parts of a run that its config names, as every domain provides them to the task loop."""

import abc
import functools
import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from ml_collections import FrozenConfigDict

from repr_jax.agents.hooks import remove_hook_params
from repr_jax.config.schema import MEMORIES
from repr_jax.data.labelled import LabelledBatch
from repr_jax.data.specs import Spec
from repr_jax.data.transitions import Rollout
from repr_jax.memories.declarations import check_declarations, check_members, get_declarations
from repr_jax.memories.memory_checks import DRY_RUN_ITEM_COUNT, check_memory_plugin
from repr_jax.memories.plugins import build_memory
from repr_jax.memories.protocols import Context, Memory
from repr_jax.networks.model import Model
from repr_jax.training.optimizer_checks import check_optimizers
from repr_jax.training.runner import Runner
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import JsonDict, JsonValue, PRNGKey, PyTree
from repr_jax.workdir.reading import strip_task_directories
from repr_jax.workdir.snapshots import SnapshotPart, load_snapshot, save_snapshot

if TYPE_CHECKING:
    from repr_jax.training.task_stages import TaskEvaluator, TaskTrainer

type TaskModels = Callable[[int], Model]
"""`(a task's index among the distinct tasks) -> the LTM with that task's parameters`."""


class ContinualState(struct.PyTreeNode):
    """All that passes from one task to the next: the LTM, and the memory's state."""

    ltm: Model
    memory: PyTree


class Experiment(abc.ABC):
    """A sequence of tasks. A subclass is constructed as `Class(config, data_manifest)`.

    A visit is one entry of the sequence, so a task that returns has several. The user's own code
    is imported only when a part that names it is first used.

    Attributes:
        config: The config that the tasks share.
        visit_names: The task's name for each visit.
        visit_configs: The config for each visit, with its task's overrides.
        origins: For each visit, its entry of `config.tasks` as JSON.
        spec: The network's inputs and outputs.
        item_counts: For each task, the number of real items that the memory is given.
        padded_item_count: Each task's items are padded to this count. Zero for no padding.
    """

    visit_configs: list[FrozenConfigDict]
    spec: Spec
    item_counts: list[int]
    padded_item_count = 0

    def __init__(
        self, config: FrozenConfigDict, visit_names: list[str], task_entries: Iterable[JsonValue]
    ) -> None:
        self.config, self.visit_names = config, visit_names
        entries = strip_task_directories(task_entries)
        self.origins = [json.dumps(entry, sort_keys=True) for entry in entries]

    @property
    def has_generator(self) -> bool:
        return get_declarations(self.memory).generates

    @property
    def has_task_params(self) -> bool:
        return get_declarations(self.memory).has_task_params

    @property
    def needs_items(self) -> bool:
        """Whether the memory, or the memorisation check, reads a task's real items."""
        return self.has_generator or get_declarations(self.memory).uses_items

    @property
    def snapshot_part(self) -> SnapshotPart | None:
        """The name of the memory's state in a snapshot, or None if snapshots omit it."""
        if self.has_generator:
            return "generator"
        return "memory" if self.has_task_params else None

    @property
    def has_hooks(self) -> bool:
        return hasattr(self.memory, "make_hooks")

    @functools.cached_property
    def untrained_ltm(self) -> Model:
        return self.create_ltm(derive_key(jax.random.key(self.config.seed), "ltm"))

    @functools.cached_property
    def memory(self) -> Memory:
        memory = build_memory(self.config, self.spec)
        check_members(memory, self.config.memory.kind)
        return memory

    @functools.cached_property
    def initial_state(self) -> ContinualState:
        key = derive_key(jax.random.key(self.config.seed), "memory")
        # With the same structure as in `remember`, a generator's `init` is compiled once.
        context = self.make_context(0, self.untrained_ltm)
        return ContinualState(self.untrained_ltm, self.memory.init(context, key))

    def check_parts(self) -> None:
        """Builds every part, so that a faulty one raises before any training."""
        state = jax.block_until_ready(self.initial_state)
        context = Context(jnp.int32(0), state.ltm)
        check_declarations(self.memory, state.memory, self.config, self.spec, context)
        check_optimizers(self.visit_configs, self.spec, self.untrained_ltm)
        if (kind := self.config.memory.kind) not in MEMORIES:  # The tests cover the others.
            config = self.config.to_dict()
            config["memory"]["pool_size"] = min(self.config.memory.pool_size, DRY_RUN_ITEM_COUNT)
            memory = build_memory(FrozenConfigDict(config), self.spec)
            context = self.make_context(0, state.ltm)
            check_memory_plugin(kind, memory, self.spec, context, *self.make_zero_batches())

    def get_distinct_index(self, visit: int) -> int:
        """Returns the index of a visit's task among the distinct tasks, in order of first visit."""
        return list(dict.fromkeys(self.visit_names)).index(self.visit_names[visit])

    def make_context(self, visit: int, ltm: Model) -> Context:
        """Returns the memory's context during the visit at index `visit`."""
        distinct_task = jnp.int32(self.get_distinct_index(visit))
        return Context(jnp.int32(visit), ltm, self.padded_item_count, distinct_task=distinct_task)

    def get_task_model(self, state: ContinualState, task: int) -> Model:
        """Returns the LTM with the parameters for the distinct task at index `task`."""
        if not self.has_task_params:
            return state.ltm
        # A learning curve scores an LTM in training, which also holds the hooks' parameters.
        params = remove_hook_params(state.ltm.params)
        get_task_params = self.memory.get_task_params  # type: ignore[attr-defined]
        return state.ltm.replace(params=get_task_params(state.memory, params, task))

    def save_state(self, workdir: Path, visit: int, state: ContinualState) -> None:
        """Writes the snapshot after the visit at index `visit`."""
        parts: dict[SnapshotPart, PyTree] = {"ltm": state.ltm}
        if self.snapshot_part:
            parts[self.snapshot_part] = state.memory
        save_snapshot(workdir, visit, parts)

    def load_state(self, workdir: Path, visit: int) -> ContinualState:
        """Inverts `save_state`. The memory's state is None if snapshots omit it."""
        ltm, part = load_snapshot(workdir, visit, "ltm", self.untrained_ltm), self.snapshot_part
        memory_state = part and load_snapshot(workdir, visit, part, self.initial_state.memory)
        return ContinualState(ltm, memory_state)

    def decode_items(self, items: np.ndarray) -> Any:
        """Returns [N, *spec.shape] items in the form of this domain's input data."""
        return items

    @abc.abstractmethod
    def create_ltm(self, key: PRNGKey) -> Model:
        """Returns an LTM with random weights."""

    @abc.abstractmethod
    def make_zero_batches(self) -> tuple[LabelledBatch, Rollout | None]:
        """Returns zeros like a batch of the LTM's items and targets and, for games, a rollout."""

    @abc.abstractmethod
    def describe_data(self) -> JsonDict:
        """Returns the content of data.json."""

    @abc.abstractmethod
    def make_trainer(
        self, runner: Runner, index: int, previous: ContinualState, teacher_directory: Path
    ) -> "TaskTrainer":
        """Returns the trainer of the visit at `index`, which starts from the state `previous`."""

    @abc.abstractmethod
    def make_evaluator(self, runner: Runner, index: int, state: ContinualState) -> "TaskEvaluator":
        """Returns the evaluator of the `state` after the visit at `index`."""

    @abc.abstractmethod
    def update_outcomes(
        self, outcomes: list[JsonDict], unchanged_count: int, load_ltm: Callable[[int], TaskModels]
    ) -> None:
        """Scores the completed visits' networks on tasks that were added or changed, in place.

        Args:
            outcomes: The evaluation results of each completed visit.
            unchanged_count: The number of leading visits that are as they were.
            load_ltm: Maps a visit's index to each task's LTM after it.
        """

    @abc.abstractmethod
    def compute_results(self, outcomes: list[JsonDict]) -> JsonDict:
        """Returns this domain's part of results.json, from the completed visits' outcomes."""
