"""A sequence of classification tasks, of images or of tables."""

import abc
import dataclasses
import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
from ml_collections import ConfigDict

from repr_jax.config.task_entries import get_shared_config
from repr_jax.data.labelled import LabelledBatch
from repr_jax.datasets.dataset import DataSource, Split
from repr_jax.datasets.manifest import DataManifest
from repr_jax.networks.classifier_model import Classifier
from repr_jax.networks.heads import Heads
from repr_jax.training.domains.classification_stages import (
    ClassificationEvaluator,
    ClassificationTrainer,
)
from repr_jax.training.experiment import ContinualState, Experiment, TaskModels
from repr_jax.training.runner import Runner
from repr_jax.utils.errors import UserError
from repr_jax.utils.trees import count_bytes
from repr_jax.utils.types import JsonDict
from repr_jax.workdir.results import compute_classification_results


class ClassificationExperiment(Experiment):
    """Labelled data sets, learnt in order or, with `ltm.joint`, in a single visit.

    Attributes:
        sources: The data set of each entry of `config.tasks`.
        tasks: Their tasks. `data.classes_per_task` or `data.permutations` makes several of one.
        heads: Each task's outputs.
    """

    def __init__(
        self, config: ConfigDict, sources: list[DataSource], manifest: DataManifest
    ) -> None:
        self.sources, self.tasks = sources, [task for source in sources for task in source.tasks]
        names = [task.name for task in self.tasks]
        if len(set(names)) < len(names):
            raise UserError(f"Two tasks have the same name, among {', '.join(names)}.")
        pairs = zip(config.tasks, sources, strict=True)
        entries = [entry for entry, source in pairs for _ in source.tasks]
        is_joint = config.ltm.joint
        super().__init__(get_shared_config(config), ["all tasks"] if is_joint else names, entries)
        self.visit_configs = [self.config] if is_joint else [task.config for task in self.tasks]
        self.heads = self._allocate_heads(manifest)
        self.item_counts = [
            len(task.data.train.labels) + len(task.data.validation.labels) for task in self.tasks
        ]
        self.padded_item_count = max(map(_count_largest_task, sources))

    @abc.abstractmethod
    def plot_samples(self, samples: np.ndarray, ltm: Classifier, task_count: int) -> bytes:
        """Returns a PNG of the generator's [N, *spec.shape] samples after `task_count` tasks."""

    @abc.abstractmethod
    def encode_inputs(self, inputs: Any, task: int) -> np.ndarray:
        """Converts a user's images or rows, of the task at index `task`, to [N, *spec.shape]."""

    def get_task_indices(self, visit: int) -> range:
        """Returns the tasks that a visit trains on."""
        return range(len(self.tasks)) if self.config.ltm.joint else range(visit, visit + 1)

    def get_split(self, task: int, split_name: str) -> Split:
        """Returns a split of a task, whose labels are indices of the network's outputs."""
        items, labels = self.tasks[task].data.splits[split_name]
        items = self.tasks[task].permute_pixels(items)
        return Split(items, labels + self.heads.ranges[task].start)

    def count_steps(self, visit: int) -> int:
        """Returns a visit's budget, from `ltm.epochs` or `ltm.steps`, summed over its tasks."""
        tasks, ltm = [self.tasks[task] for task in self.get_task_indices(visit)], self.config.ltm
        if not ltm.epochs:
            return sum(task.config.ltm.steps for task in tasks)
        item_count = sum(len(task.data.train.labels) for task in tasks)
        return math.ceil(ltm.epochs * item_count / ltm.batch_size)

    def count_data_bytes(self) -> int:
        """Returns the size of the data sets in host memory."""
        return count_bytes([data.splits for source in self.sources for data in source.datasets])

    def get_output_names(self, task_count: int) -> dict[int, str]:
        """Names the first `task_count` tasks' outputs, with the task's name if ambiguous."""
        tasks = self.tasks[:task_count]
        classes = [
            (output, task.name, name)
            for task, outputs in zip(tasks, self.heads.ranges, strict=False)
            for output, name in zip(outputs, task.data.classes, strict=True)
        ]
        output_counts = Counter(name for _, name in {(output, name) for output, _, name in classes})
        names_by_output: dict[int, list[str]] = {}
        for output, task_name, name in classes:
            unique_name = name if output_counts[name] == 1 else f"{task_name} {name}"
            names_by_output.setdefault(output, []).append(unique_name)
        return {
            output: " / ".join(dict.fromkeys(names)) for output, names in names_by_output.items()
        }

    def compute_accuracies(
        self, get_model: TaskModels, first_task: int = 0
    ) -> dict[str, list[float | None]]:
        """Scores a classifier, which is given the task's index for its task heads and task gains.

        Args:
            get_model: Gives each task's classifier.
            first_task: The index of the first task to score.

        Returns:
            For `test` and `validation`, each task's accuracy, or None if that split is empty. In
            the class scenario, also `task_il`: the test accuracy of the argmax over the task's own
            outputs.
        """

        def score_split(task: int, split_name: str) -> tuple[float | None, float | None]:
            """Returns the accuracy over all outputs, and that over the outputs of `task`."""
            items, labels = self.get_split(task, split_name)
            if not len(labels):
                return None, None
            log_probs = cast(Classifier, get_model(task)).with_task_index(task).predict(items)
            outputs = self.heads.ranges[task]
            task_il_predictions = outputs.start + log_probs[:, outputs].argmax(axis=1)
            accuracy = float(np.mean(log_probs.argmax(axis=1) == labels))
            return accuracy, float(np.mean(task_il_predictions == labels))

        tasks = range(first_task, len(self.tasks))
        test_scores = [score_split(task, "test") for task in tasks]
        accuracies = {
            "test": [accuracy for accuracy, _ in test_scores],
            "validation": [score_split(task, "validation")[0] for task in tasks],
        }
        if self.config.data.scenario == "class":
            accuracies["task_il"] = [accuracy for _, accuracy in test_scores]
        return accuracies

    def make_zero_batches(self) -> tuple[LabelledBatch, None]:
        size = self.config.ltm.batch_size
        return LabelledBatch(self.spec.zeros(size), np.zeros((size, 1), np.int32)), None

    def describe_data(self) -> JsonDict:
        visit_counts = [len(source.tasks) for source in self.sources]
        if self.config.ltm.joint:
            visit_counts = [1] + [0] * (len(self.sources) - 1)
        sources = [
            {
                "name": source.name,
                "classes": source.classes,
                "visits": count,
                "sha256": source.digests,
            }
            for source, count in zip(self.sources, visit_counts, strict=True)
        ]
        return {"layout": {"room": self.heads.capacity}, "sources": sources}

    def make_trainer(
        self, runner: Runner, index: int, previous: ContinualState, teacher_directory: Path
    ) -> ClassificationTrainer:
        return ClassificationTrainer(self, runner, index, self.visit_configs[index], previous)

    def make_evaluator(
        self, runner: Runner, index: int, state: ContinualState
    ) -> ClassificationEvaluator:
        return ClassificationEvaluator(self, runner, index, self.visit_configs[index], state)

    def update_outcomes(
        self, outcomes: list[JsonDict], unchanged_count: int, load_ltm: Callable[[int], TaskModels]
    ) -> None:
        scored_models = [(outcome, load_ltm(visit)) for visit, outcome in enumerate(outcomes)]
        scored_models.append((outcomes[0]["untrained"], lambda task: self.untrained_ltm))
        for scores, model in scored_models:
            for name, added in self.compute_accuracies(model, unchanged_count).items():
                # An earlier release stored no `task_il`.
                scores[name] = scores.get(name, [None] * unchanged_count)[:unchanged_count] + added

    def compute_results(self, outcomes: list[JsonDict]) -> JsonDict:
        classes = {task.name: list(task.data.classes) for task in self.tasks}
        return compute_classification_results(
            self.visit_names, classes, self.heads.chance_accuracies, outcomes
        )

    def _allocate_heads(self, manifest: DataManifest) -> Heads:
        """A new run reserves outputs for `ltm.network.spare_tasks`. A resumed run keeps its own."""
        network, task_count = self.config.ltm.network, len(self.tasks)
        class_counts = [len(task.data.classes) for task in self.tasks]
        flips = [task.random_flip for task in self.tasks]
        heads = Heads.from_class_counts(self.config.data.scenario, class_counts, flips)
        new_capacity = (
            heads.outputs + network.spare_tasks * max(class_counts),
            task_count + network.spare_tasks,
        )
        max_outputs, max_tasks = manifest.layout.get("room", new_capacity)
        if heads.outputs > max_outputs or (network.task_gains and task_count > max_tasks):
            raise UserError(
                f"The network has capacity for {max_outputs} classes in {max_tasks} tasks, and"
                f" these are {heads.outputs} in {task_count}. Start a new run with a higher"
                " ltm.network.spare_tasks."
            )
        return dataclasses.replace(heads, capacity=(max_outputs, max_tasks))


def _count_largest_task(source: DataSource) -> int:
    """Bounds a task's item count under any class order, so that all seeds pad to one shape."""
    class_sizes = [
        np.bincount(np.concatenate([data.train.labels, data.validation.labels]))
        for data in source.datasets
    ]
    classes_per_task = max(len(task.data.classes) for task in source.tasks)
    return int(np.sort(np.concatenate(class_sizes))[-classes_per_task:].sum())
