"""The parts of a run, built as `repr_jax.train` builds them."""

from pathlib import Path
from typing import Any, cast

import jax

import repr_jax
from repr_jax.api.training import build_experiment
from repr_jax.training.actor_learner import ActorLearnerPhase
from repr_jax.training.domains.game_task import GameTask
from repr_jax.training.domains.games import GameExperiment
from repr_jax.training.experiment import Experiment
from repr_jax.training.teacher import initialize_teacher, make_teacher_phase
from repr_jax.utils.process import configure_process


def build_single_task(config_name: str, task_id: str | Path, **overrides: Any) -> Experiment:
    """Returns the experiment of a config on one task."""
    configure_process()
    config = repr_jax.get_config(config_name, tasks=task_id, **overrides)
    return cast(Experiment, build_experiment(config))


def get_game_task(experiment: Experiment) -> GameTask:
    """Returns the task of a single-game experiment."""
    return cast(GameExperiment, experiment).visits[0]


def build_teacher_phase(config_name: str, task_id: str, **overrides: Any) -> ActorLearnerPhase:
    """Returns the STM phase of a config on one game."""
    task = get_game_task(build_single_task(config_name, task_id, **overrides))
    model = initialize_teacher(task.config, task.env_factory.spec, jax.random.key(0))
    return make_teacher_phase(task.config, task.env_factory, model)
