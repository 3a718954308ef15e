"""The evaluation after one visit to a game."""

import functools
from typing import TYPE_CHECKING

import jax
import numpy as np

from repr_jax.networks.model import Model
from repr_jax.reporting.figures import plot_densities, plot_item_rows
from repr_jax.training.domains.game_task import GameTask
from repr_jax.training.task_stages import LtmResult, TaskEvaluator
from repr_jax.utils.trees import count_bytes
from repr_jax.utils.types import JsonDict

if TYPE_CHECKING:
    from repr_jax.training.domains.games import GameExperiment  # noqa: F401

_PLOTTED_IMAGE_COUNT, _PLOTTED_VECTOR_COUNT = 8, 2048
_SINGLE_ENV_GROUP_COUNT = 8


class EpisodeEvaluator[Teacher](TaskEvaluator["GameExperiment", Teacher]):
    """An evaluator whose episodes are checkpointed, and reported to the callbacks."""

    def _evaluate(
        self,
        agent_name: str,
        task: GameTask,
        model: Model,
        epsilon: float | None = None,
        split: str = "eval",
    ) -> list[float]:
        return self.runner.run_evaluation(
            f"{agent_name} on {task.name}", lambda: task.evaluate_model(model, epsilon, split)
        )


class GameEvaluator(EpisodeEvaluator[Model]):
    """Scores the LTM on every game, and the teacher and two baselines on the current one."""

    def evaluate_tasks(self, teacher: Model) -> JsonDict:
        experiment = self.experiment
        get_model = functools.partial(experiment.get_task_model, self.state)
        tasks, current_task = experiment.get_distinct_tasks(), experiment.visits[self.index]
        is_last_visit = self.index + 1 == len(experiment.visit_names)
        named_teacher = experiment.named_teachers.load(self.index)
        return {
            "ltm": [
                self._evaluate("ltm", task, get_model(index)) for index, task in enumerate(tasks)
            ],
            "validation": [
                self._evaluate("validation", task, get_model(index), split="validation")
                for index, task in enumerate(tasks if is_last_visit else ())
            ],
            "teacher": self._evaluate("teacher", current_task, teacher),
            "teacher_steps": named_teacher.steps if named_teacher else self.config.stm.steps,
            "teacher_file": self.runner.record.teacher_file,
            "untrained": self._evaluate("untrained", current_task, experiment.untrained_ltm),
            # At this epsilon the network has no effect, and the teacher's is usually the smaller.
            "random": self._evaluate("random", current_task, teacher, epsilon=1.0),
            "memory_bytes": count_bytes(self.state.memory),
        }

    def plot_samples(self, result: LtmResult) -> bytes | None:
        spec, key = self.experiment.spec, self._derive_key("pictures")
        count = _PLOTTED_IMAGE_COUNT if spec.is_image else _PLOTTED_VECTOR_COUNT
        samples = {}
        if self.experiment.has_public_observations and result.real_items.count:
            samples["real"] = result.real_items.sample(key, count)
            if result.generated_items:
                samples["short-term"] = result.generated_items.sample(key, count)
        may_plot_memory = self.experiment.has_public_observations or self.experiment.has_generator
        if may_plot_memory and (recalled := self._recall(count)) is not None:
            samples["memory"] = recalled
        if not samples:
            return None
        rows = {name: jax.device_get(items) for name, items in samples.items()}
        if spec.is_image:
            return plot_item_rows(rows, spec)
        columns = [f"input {index + 1}" for index in range(spec.shape[-1])]
        return plot_densities(columns, {name: items[:, 0, 0] / 255 for name, items in rows.items()})

    def _get_item_groups(self, item_count: int) -> np.ndarray:
        """Groups states by environment or, with only one, by consecutive intervals of time."""
        if self.config.ltm.envs > 1:
            return np.arange(item_count) % self.config.ltm.envs
        return np.arange(item_count) * _SINGLE_ENV_GROUP_COUNT // item_count
