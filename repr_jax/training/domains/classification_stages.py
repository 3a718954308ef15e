"""The training and the evaluation of one classification task. Labelled data is its own teacher."""

import dataclasses
import functools
from typing import TYPE_CHECKING, cast

import jax.numpy as jnp
import numpy as np
from ml_collections import FrozenConfigDict

from repr_jax.agents.hooks import Hooks
from repr_jax.data.items import Items
from repr_jax.data.near_duplicates import select_distinct_items
from repr_jax.memories.class_labels import label_items
from repr_jax.memories.declarations import get_declarations
from repr_jax.memories.item_scale import ItemScale
from repr_jax.metrics.near_copies import find_near_copies
from repr_jax.networks.classifier_model import Classifier
from repr_jax.networks.model import Model
from repr_jax.training.learners.classification import ClassificationPhase, count_task_updates
from repr_jax.training.task_stages import LtmResult, TaskEvaluator, TaskTrainer
from repr_jax.utils.progress import log_message
from repr_jax.utils.sharding import replicate_tree
from repr_jax.utils.trees import count_bytes
from repr_jax.utils.types import JsonDict

if TYPE_CHECKING:
    from repr_jax.training.domains.classification import ClassificationExperiment  # noqa: F401

_PLOT_SAMPLE_COUNT = 2048  # As in Figure 3.4.


class ClassificationTrainer(TaskTrainer["ClassificationExperiment", Items]):
    """A `TaskTrainer` whose teacher is the task's labelled items."""

    def train_stm(self) -> Items:
        return self._load_items("train").replace(validation=self._load_items("validation"))

    def train_ltm(self, teacher: Items) -> LtmResult:
        ltm, tasks = (
            cast(Classifier, self.previous.ltm),
            self.experiment.get_task_indices(self.index),
        )
        real_items = self._drop_duplicates(teacher) if self.experiment.has_generator else teacher
        if ltm.network.rbm_units:  # The upper layers must be trained on the updated RBM.
            rbm = self.update_memory(LtmResult(ltm, real_items)).rbm
            scale = ItemScale.for_task(self.experiment.spec, self.index)
            ltm = ltm.with_rbm_layer(scale.convert_rbm(rbm))

        steps = self.experiment.count_steps(self.index)

        def train_classifier(model: Model, hooks: Hooks) -> tuple[Classifier, Hooks]:
            phase = ClassificationPhase.create(
                self.config.ltm,
                steps,
                cast(Classifier, model),
                replicate_tree(label_items(teacher, ltm, tasks)),
                self._make_objective(),
                self.index,
                self.experiment.padded_item_count,
                hooks,
            )
            return self._run_ltm_phase(phase, should_stop=phase.should_stop)

        update_count = count_task_updates(self.config.ltm, steps, self.index)
        result, _, hooks = self._run_ltm_stage(
            ltm.with_task_index(self.index), update_count, train_classifier
        )
        return LtmResult(result, real_items, hooks=hooks)

    def _drop_duplicates(self, items: Items) -> Items:
        """Keeps one item per group of near-duplicates, among those that the generator is given."""
        with self.runner.stopwatch.measure("generator"):
            inputs = _get_generator_inputs(items, self.config)
            indices = select_distinct_items(inputs)
        if len(indices) == len(inputs):
            return items
        if get_declarations(self.experiment.memory).uses_items:
            log_message(
                f"{self.runner.title} the generator is trained on {len(indices):,} of"
                f" {len(inputs):,} items. The others are near-duplicates."
            )
        validation, is_training = items.validation, indices < items.count
        if validation and self.config.generator.sees_validation:
            validation = validation.subset(jnp.asarray(indices[~is_training] - items.count))
        return items.subset(jnp.asarray(indices[is_training])).replace(validation=validation)

    def _load_items(self, split_name: str) -> Items:
        tasks = self.experiment.get_task_indices(self.index)
        splits = [self.experiment.get_split(task, split_name) for task in tasks]
        items, labels = (
            jnp.asarray(np.concatenate(arrays)) for arrays in zip(*splits, strict=True)
        )
        return Items.from_array(items, labels)


@dataclasses.dataclass(frozen=True)
class ClassificationEvaluator(TaskEvaluator["ClassificationExperiment", Items]):
    """Computes the test and validation accuracies on every task."""

    _cache: dict[str, int] = dataclasses.field(default_factory=dict)

    def evaluate_tasks(self, teacher: Items) -> JsonDict:
        experiment, ltm = self.experiment, cast(Classifier, self.state.ltm)
        memory_bytes = count_bytes(self.state.memory) + ltm.count_task_bytes(self._task_count)
        get_model = functools.partial(experiment.get_task_model, self.state)
        outcome: JsonDict = {**experiment.compute_accuracies(get_model)}
        outcome["memory_bytes"] = memory_bytes
        if self.index == 0:
            untrained_ltm = experiment.untrained_ltm
            outcome["untrained"] = experiment.compute_accuracies(lambda task: untrained_ltm)
        return outcome

    def plot_samples(self, result: LtmResult) -> bytes | None:
        """Plots pseudo-items, unless the generator may reproduce a real item of any task."""
        if not self.experiment.has_generator:
            return None
        if copy_count := self._count_near_copies(result.real_items):
            log_message(
                f"{self.runner.title} {copy_count:,} of {len(self._samples):,} samples are near"
                " copies of training items. The generator in this workdir discloses those items,"
                " so no further samples are plotted."
            )
        earlier_checks = [outcome["nearness"] for outcome in self.runner.record.outcomes]
        # A task with a single distinct item has no check.
        if copy_count or result.real_items.count < 2:
            return None
        if any(check is None or check.get("near_copies") for check in earlier_checks):
            return None
        ltm = cast(Classifier, self.state.ltm)
        return self.experiment.plot_samples(self._samples, ltm, self._task_count)

    def measure_memorisation(self, real_items: Items) -> dict[str, float] | None:
        """Adds `near_copies`, a count among the samples that `plot_samples` draws from."""
        metrics = super().measure_memorisation(real_items)
        return metrics and metrics | {"near_copies": self._count_near_copies(real_items)}

    def _count_near_copies(self, real_items: Items) -> int:
        if not self._cache:
            with self.runner.stopwatch.measure("eval"):
                inputs = _get_generator_inputs(real_items, self.config)
                self._cache["near_copies"] = int(find_near_copies(self._samples, inputs).sum())
        return self._cache["near_copies"]

    @functools.cached_property
    def _samples(self) -> np.ndarray:
        return np.asarray(self._recall(min(_PLOT_SAMPLE_COUNT, self.config.memory.pool_size)))

    @property
    def _task_count(self) -> int:
        return self.experiment.get_task_indices(self.index).stop


def _get_generator_inputs(items: Items, config: FrozenConfigDict) -> np.ndarray:
    """Returns the training items, then the validation items if `generator.sees_validation`."""
    if items.validation and config.generator.sees_validation:
        return np.concatenate([items.frames, items.validation.frames])
    return np.asarray(items.frames)
