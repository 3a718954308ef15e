"""Checks of the STM's and the LTM's optimizers, so that a fault precedes all training.

A generator's optimizer is checked by the generator's `init`, which precedes training anyway.
"""

from collections.abc import Sequence

import jax
from ml_collections import FrozenConfigDict

from repr_jax.agents.optimizers import check_optimizer, has_custom_arguments
from repr_jax.data.specs import Spec
from repr_jax.networks.model import Model
from repr_jax.training.learners.base import GradientLearner, Objective
from repr_jax.training.learners.classification import count_task_updates
from repr_jax.training.teacher import build_learner, initialize_teacher


def check_optimizers(visit_configs: Sequence[FrozenConfigDict], spec: Spec, ltm: Model) -> None:
    """Builds each optimizer for the update count of each visit, and traces it on its network.

    Raises:
        UserError: If an optimizer or a schedule is faulty.
    """
    if visit_configs[0].domain == "games":
        for config in dict.fromkeys(visit_configs):
            _check_game_optimizers(config, spec, ltm)
    elif has_custom_arguments(optimiser := visit_configs[0].ltm.optimiser):
        for update_count in {
            count_task_updates(config.ltm, config.ltm.steps, task)
            for task, config in enumerate(visit_configs)
        }:
            check_optimizer(optimiser, update_count, ltm.params)


def _check_game_optimizers(config: FrozenConfigDict, spec: Spec, ltm: Model) -> None:
    if config.dual_memory and has_custom_arguments(config.ltm.optimiser):
        update_count = GradientLearner(config.ltm, config.ltm.steps, ltm, Objective()).update_count
        check_optimizer(config.ltm.optimiser, update_count, ltm.params)
    sections = [value for value in config.stm.values() if isinstance(value, FrozenConfigDict)]
    optimisers = [section.optimiser for section in sections if "optimiser" in section]
    if any(map(has_custom_arguments, optimisers)):
        teacher = jax.eval_shape(lambda: initialize_teacher(config, spec, jax.random.key(0)))
        for model in (teacher,) if config.dual_memory else (teacher, ltm):
            learner = build_learner(config, model)
            check_optimizer(learner.config.optimiser, learner.update_count, model.params)
