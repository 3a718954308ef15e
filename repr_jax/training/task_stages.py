"""The training and the evaluation of one visit to a task, which each domain specialises."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import FrozenConfigDict

from repr_jax.agents.hooks import Hooks, merge_hook_params, split_hook_params
from repr_jax.data.items import Items
from repr_jax.memories.protocols import Context, Fit
from repr_jax.memories.weighting import get_loss_weights
from repr_jax.metrics.nearest_neighbours import QUERY_COUNT, measure_memorisation
from repr_jax.networks.model import Model
from repr_jax.training.experiment import ContinualState, Experiment
from repr_jax.training.learners.base import Objective
from repr_jax.training.phases import LearningPhase, StepPhase
from repr_jax.training.runner import Runner
from repr_jax.utils.prng import derive_key
from repr_jax.utils.sharding import replicate_tree
from repr_jax.utils.types import JsonDict, PRNGKey, PyTree, Step


class LtmResult(NamedTuple):
    """The result of consolidation.

    Attributes:
        ltm: The trained LTM.
        real_items: The task's real items.
        generated_items: The items that the LTM was trained on instead, if any.
        hooks: The memory's hooks after the last update, if it made any.
    """

    ltm: Model
    real_items: Items
    generated_items: Items | None = None
    hooks: Hooks | None = None


@dataclasses.dataclass(frozen=True)
class _VisitContext[E: Experiment]:
    experiment: E
    runner: Runner
    index: int
    config: FrozenConfigDict  # With the task's own overrides.

    def _derive_key(self, purpose: str) -> PRNGKey:
        return derive_key(jax.random.key(self.config.seed), self.index, purpose)


@dataclasses.dataclass(frozen=True)
class TaskTrainer[E: Experiment, Teacher](_VisitContext[E], abc.ABC):
    """Trains the STM, the LTM and the memory on the visit at `index`, from the state `previous`."""

    previous: ContinualState

    @abc.abstractmethod
    def train_stm(self) -> Teacher:
        """Returns the task's teacher: a trained agent, or labelled data."""

    @abc.abstractmethod
    def train_ltm(self, teacher: Teacher) -> LtmResult:
        """Consolidates the teacher's knowledge into the LTM, with the memory's retention loss."""

    def update_memory(self, result: LtmResult) -> PyTree:
        """Returns the memory's state after this task."""
        context = self.experiment.make_context(self.index, result.ltm).replace(hooks=result.hooks)
        items = result.generated_items or result.real_items
        memory, memory_state = self.experiment.memory, self.previous.memory
        fit, key = self._make_fit("generator"), self._derive_key("remember")
        return self.runner.run_stage(
            "generator",
            memory_state,
            lambda: memory.remember(memory_state, context, items, fit, key),
        )

    def _run_ltm_stage(
        self,
        ltm: Model,
        update_count: int,
        train: Callable[[Model, Hooks], tuple[Any, Hooks]],
        empty_items: Items | None = None,
    ) -> tuple[Model, Items | None, Hooks | None]:
        """Runs the `ltm` stage with the memory's hooks.

        Args:
            ltm: The LTM before the task.
            update_count: The number of updates in the task.
            train: `(ltm, hooks) -> (result, hooks)`, such as a call of `_run_ltm_phase`.
            empty_items: If given, the result is the LTM and items like these, not the LTM alone.

        Returns:
            The trained LTM, those items, and the final hooks if the memory made any.
        """
        hooks = None
        if self.experiment.has_hooks:
            context = self.experiment.make_context(self.index, ltm).replace(
                update_count=update_count
            )
            make_hooks = self.experiment.memory.make_hooks  # type: ignore[attr-defined]
            hooks = make_hooks(self.previous.memory, context, self._derive_key("hooks"))
        if hooks is not None:
            ltm, hooks = merge_hook_params(ltm, hooks)
        template: Any = ltm if empty_items is None else (ltm, empty_items)
        if hooks is None:
            result = self.runner.run_stage("ltm", template, lambda: train(ltm, Hooks())[0])
        else:
            initial_hooks = replicate_tree(hooks)
            result, hooks = self.runner.run_stage(
                "ltm", (template, hooks), lambda: train(ltm, initial_hooks)
            )
        ltm, items = (result, None) if empty_items is None else result
        if hooks is not None:
            ltm, hooks = split_hook_params(ltm, hooks)
        return ltm, items, hooks

    def _run_ltm_phase(self, phase: LearningPhase, **options: Any) -> tuple[Any, Hooks]:
        """Returns the phase's result and its final hooks. `options` are `Runner.run_phase`'s."""
        return self.runner.run_phase(
            "ltm",
            phase,
            self._derive_key("ltm"),
            get_result=lambda state: (phase.get_result(state), phase.get_hooks(state)),
            **options,
        )

    def _make_objective(self) -> Objective:
        if self.index == 0:
            return Objective()
        context = Context(jnp.int32(self.index - 1), self.previous.ltm)
        retention_loss = self.experiment.memory.retention(
            self.previous.memory, context, self._derive_key("retention")
        )
        alpha, retention_weight = get_loss_weights(self.config.ltm, self.index)
        return Objective(
            retention_loss=replicate_tree(retention_loss),
            alpha=alpha,
            retention_weight=retention_weight,
        )

    def _make_fit(self, phase_name: str) -> Fit:
        config = self.config.generator
        # Until training ends, a codebook includes the codes of single items.
        is_private = self.experiment.spec.labelled and config.kind == "tiles"

        def fit(initial_state: PyTree, step: Step) -> PyTree:
            initial_state, step = replicate_tree((initial_state, step))
            phase = StepPhase(initial_state, step, config.steps, config.chunk_steps)
            key = self._derive_key(phase_name)
            return self.runner.run_phase(phase_name, phase, key, is_private=is_private)

        return fit


@dataclasses.dataclass(frozen=True)
class TaskEvaluator[E: Experiment, Teacher](_VisitContext[E], abc.ABC):
    """Measures the `state` after the visit at `index`. Nothing here affects training."""

    state: ContinualState

    @abc.abstractmethod
    def evaluate_tasks(self, teacher: Teacher) -> JsonDict:
        """Returns the visit's outcome: the LTM's scores on every task, and the baselines'."""

    @abc.abstractmethod
    def plot_samples(self, result: LtmResult) -> bytes | None:
        """Returns a PNG of the items that the memory rehearses, if there are any to show."""

    def measure_memorisation(self, real_items: Items) -> dict[str, float] | None:
        """Compares the generator's samples with the task's items, before those are discarded."""
        if not self.experiment.has_generator:
            return None
        groups = self._get_item_groups(real_items.count)
        if len(set(groups)) < 2:
            return None
        count = min(QUERY_COUNT, self.config.memory.pool_size)
        samples = np.concatenate([self._recall(count, index) for index in range(self.index + 1)])
        real_items, key = real_items.replace(validation=None), self._derive_key("nearness")
        return measure_memorisation(samples, real_items, groups, count, key)

    def _get_item_groups(self, item_count: int) -> np.ndarray:
        """Returns a group index for each real item. Items of different groups are independent."""
        return np.arange(item_count)

    def _recall(self, count: int, sample_index: int = 0) -> PyTree:
        context = Context(jnp.int32(self.index), self.state.ltm)
        key = derive_key(self._derive_key("recall"), sample_index)
        return self.experiment.memory.recall(self.state.memory, context, key, count)
