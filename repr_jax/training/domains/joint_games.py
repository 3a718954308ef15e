"""`ltm.joint` for games: one visit, in which the LTM is distilled from every game's teacher."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from repr_jax.data.items import Items
from repr_jax.metrics.transfer import METRIC_NAMES
from repr_jax.networks.model import Model
from repr_jax.training.actor_learner import ActorLearnerPhase
from repr_jax.training.domains.game_evaluator import EpisodeEvaluator
from repr_jax.training.domains.game_trainer import GameTrainer, make_eval_callback
from repr_jax.training.learners.joint import JointDistillationLearner, JointPool
from repr_jax.training.task_stages import LtmResult, TaskTrainer
from repr_jax.utils.types import JsonDict
from repr_jax.workdir.results import compute_game_results

if TYPE_CHECKING:
    from repr_jax.training.domains.games import GameExperiment  # noqa: F401

JOINT_VISIT_NAME = "all tasks"
_VISIT_MATRIX_KEYS = ("scores", "episode_returns", "normalised_scores", "human_normalised_scores")

type _Teachers = dict[int, Model]
"""Each distinct task's teacher, by the index of its first entry in `config.tasks`."""


@dataclasses.dataclass(frozen=True)
class JointGameTrainer(TaskTrainer["GameExperiment", _Teachers]):
    """Trains the teachers, collects each one's states, and distils them all in one phase."""

    teacher_directory: Path

    def train_stm(self) -> _Teachers:
        indices = range(len(self.experiment.entries))
        return {
            index: self._make_task_trainer(index).train_stm()
            for index in indices
            if not self.experiment.is_revisit(index)
        }

    def train_ltm(self, teacher: _Teachers) -> LtmResult:
        states = [
            self._make_task_trainer(index).collect_states(model) for index, model in teacher.items()
        ]
        distil = functools.partial(self._distil_teachers, list(teacher.values()), states)
        ltm = self.runner.run_stage("ltm", self.previous.ltm, distil)
        return LtmResult(ltm, Items.empty(self.experiment.spec))  # There is no memory to fit.

    def _distil_teachers(self, teachers: Sequence[Model], states: Sequence[Items]) -> Model:
        config, tasks = self.config.ltm, self.experiment.get_distinct_tasks()
        pool = JointPool.from_teachers(teachers, states, config.target)
        task_steps = [entry.config.ltm.steps for entry in self.experiment.entries]
        learner = JointDistillationLearner.create(config, task_steps, self.previous.ltm, pool)
        # The learner has no policy, so the environment is never stepped.
        phase = ActorLearnerPhase.create(learner, tasks[0].env_factory, config, "loss")
        eval_callback = make_eval_callback(self.runner, tasks, phase, self.config.eval.ltm_points)
        return self.runner.run_phase("ltm", phase, self._derive_key("ltm"), eval_callback)

    def _make_task_trainer(self, index: int) -> GameTrainer:
        # The first teacher's stage is `stm`, so that a sweep of any condition can resume its job.
        return GameTrainer(
            self.experiment,
            self.runner,
            index,
            self.experiment.entries[index].config,
            self.previous,
            self.teacher_directory,
            stage_suffix=f"_{index}" if index else "",
        )


class JointGameEvaluator(EpisodeEvaluator[_Teachers]):
    """Scores the LTM, the teacher and two baselines on every game."""

    def evaluate_tasks(self, teacher: _Teachers) -> JsonDict:
        tasks, ltm = self.experiment.get_distinct_tasks(), self.state.ltm
        return {
            "ltm": [self._evaluate("ltm", task, ltm) for task in tasks],
            "validation": [
                self._evaluate("validation", task, ltm, split="validation") for task in tasks
            ],
            "baselines": [self._evaluate_baselines(*item) for item in teacher.items()],
            "memory_bytes": 0,
        }

    def plot_samples(self, result: LtmResult) -> None:
        return None

    def _evaluate_baselines(self, index: int, teacher: Model) -> JsonDict:
        experiment = self.experiment
        task, named_teacher = experiment.visits[index], experiment.named_teachers.load(index)
        teacher_path = named_teacher.path if named_teacher else task.get_teacher_path(Path())
        return {
            "teacher": self._evaluate("teacher", task, teacher),
            "teacher_file": teacher_path.name,
            "untrained": self._evaluate("untrained", task, experiment.untrained_ltm),
            "random": self._evaluate("random", task, teacher, epsilon=1.0),
        }


def compute_joint_results(env_ids: dict[str, str], outcome: JsonDict) -> JsonDict:
    """Computes the results of joint training: one row of scores, and `final_mean`.

    Args:
        env_ids: The environment id of each task name, in order.
        outcome: The result of `JointGameEvaluator.evaluate_tasks`.

    Returns:
        The keys of `compute_game_results`. The metrics that need a task order are None.
    """
    # The normalisation is that of a sequence in which every visit ends with the same LTM.
    outcomes = [outcome | baselines | {"teacher_steps": None} for baselines in outcome["baselines"]]
    results = compute_game_results(list(env_ids), env_ids, outcomes)
    return {
        **results,
        **{key: results[key][-1:] for key in _VISIT_MATRIX_KEYS},
        **{name: None for name in METRIC_NAMES if name != "final_mean"},
        "visits": [JOINT_VISIT_NAME],
        "visit_teacher_scores": [None],
        "visit_teacher_steps": [None],
    }
