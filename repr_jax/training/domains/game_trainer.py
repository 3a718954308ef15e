"""The training of one visit to a game: the STM, and each way of consolidating it into the LTM."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, cast

import jax
import jax.numpy as jnp
import numpy as np

from repr_jax.agents.hooks import Hooks
from repr_jax.data.items import Items
from repr_jax.data.labelled import LabelledItems
from repr_jax.memories.protocols import Context
from repr_jax.networks.model import Model
from repr_jax.training.actor_learner import ActorLearnerPhase, ActorLearnerState
from repr_jax.training.domains.dependent_stm import has_dependent_stm, make_dependent_stm
from repr_jax.training.domains.game_task import GameTask
from repr_jax.training.learners.base import GradientLearner, Objective, RoundSize
from repr_jax.training.learners.collection import make_collection_phase
from repr_jax.training.learners.distillation import (
    DistillationLearner,
    PoolDistillationLearner,
    can_copy_teacher,
    copy_teacher,
)
from repr_jax.training.phases import completes_interval
from repr_jax.training.rounds import Learner
from repr_jax.training.runner import EvalCallback, Runner
from repr_jax.training.task_stages import LtmResult, TaskTrainer
from repr_jax.training.teacher import (
    build_learner,
    derive_teacher_key,
    initialize_teacher,
    make_teacher_phase,
)
from repr_jax.training.teacher_cache import load_or_train_teacher
from repr_jax.utils.progress import log_message
from repr_jax.utils.sharding import replicate_tree
from repr_jax.utils.types import Metrics, PRNGKey, PyTree

if TYPE_CHECKING:
    from repr_jax.training.domains.games import GameExperiment  # noqa: F401


@dataclasses.dataclass(frozen=True)
class GameTrainer(TaskTrainer["GameExperiment", Model]):
    """A `TaskTrainer` whose teacher is an agent, which may come from a file or the cache.

    Attributes:
        teacher_directory: The teacher cache.
        stage_suffix: Distinguishes the `stm` and `states` stages of tasks that share a visit.
    """

    teacher_directory: Path
    stage_suffix: str = ""

    @property
    def _task(self) -> GameTask:
        return self.experiment.visits[self.index]

    def train_stm(self) -> Model:
        """Returns the teacher. With `dual_memory=false`, it only normalises the scores."""
        if teacher := self.experiment.named_teachers.load(self.index):
            log_message(f"Using the teacher in {teacher.path}")
            self.runner.record.teacher_file = teacher.path.name
            return teacher.model
        if self.experiment.has_fresh_teacher(self.index):
            return self._get_fresh_teacher()
        return self._train_uncached_teacher()

    def train_ltm(self, teacher: Model) -> LtmResult:
        config, run_stage, ltm = self.config, self.runner.run_stage, self.previous.ltm
        # The thesis copies the first teacher. If the architectures differ, the closest equivalent
        # is distillation on real states, whatever `ltm.states` says of later tasks.
        copies_teacher = self.index == 0 and config.ltm.copy_first
        # A copy has no updates for the hooks to observe.
        can_copy = can_copy_teacher(config.ltm, teacher, ltm) and not self.experiment.has_hooks
        if copies_teacher and can_copy:
            env_factory, key = self._task.env_factory, self._derive_key("copy")
            result = run_stage(
                "ltm", ltm, lambda: copy_teacher(config.ltm, teacher, env_factory, key)
            )
            return LtmResult(result, self.collect_states(result))
        if not config.dual_memory:
            update_count = build_learner(config, ltm).update_count
            result, _, hooks = self._run_ltm_stage(ltm, update_count, self._train_on_rewards)
            if not self.experiment.needs_items:
                return LtmResult(result, Items.empty(self.experiment.spec), hooks=hooks)
            return LtmResult(result, self.collect_states(result), hooks=hooks)
        update_count = GradientLearner(config.ltm, config.ltm.steps, ltm, Objective()).update_count
        if config.ltm.states == "generated" and not copies_teacher:
            real_items = self.collect_states(teacher)
            pool = self._generate_states(real_items, teacher)
            distil = functools.partial(self._distil_teacher, teacher, pool)
            result, _, hooks = self._run_ltm_stage(ltm, update_count, distil)
            return LtmResult(result, real_items, pool, hooks)
        distil = functools.partial(self._distil_teacher, teacher, None)
        empty_items = Items.empty(self.experiment.spec)
        result, items, hooks = self._run_ltm_stage(ltm, update_count, distil, empty_items)
        return LtmResult(result, cast(Items, items), hooks=hooks)

    def collect_states(self, model: Model) -> Items:
        """Collects as many states as distillation would leave in its replay buffer."""
        stage = f"states{self.stage_suffix}"

        def collect_items() -> Items:
            config, count = self.config.ltm, self.experiment.item_counts[self.index]
            round_size = RoundSize(config.envs, config.rollout)
            phase = make_collection_phase(config, self._task.env_factory, model, round_size, count)
            return self.runner.run_phase(stage, phase, self._derive_key("states"))

        template = Items.empty(self.experiment.spec)
        return self.runner.run_stage(stage, template, collect_items, timer="ltm")

    def _get_fresh_teacher(self, is_twin: bool = False) -> Model:
        """A twin is a second teacher of the same task, trained with other random numbers."""
        task, stage = self._task, "twin" if is_twin else f"stm{self.stage_suffix}"
        key = derive_teacher_key(task.config, task.id, is_twin)
        model = initialize_teacher(task.config, task.env_factory.spec, key)
        path = task.get_teacher_path(self.teacher_directory, is_twin)

        def train_teacher() -> Model:
            phase = make_teacher_phase(task.config, task.env_factory, model)
            eval_callback = self._make_eval_callback(phase, task.config.eval.stm_points)
            return self.runner.run_phase(stage, phase, key, eval_callback, version=path.name)

        def get_teacher() -> Model:
            if not is_twin:
                self.runner.record.teacher_file = path.name
            entry = self.experiment.entries[self.index]
            teacher = load_or_train_teacher(
                path, entry, task.env_factory, train_teacher, self.runner, stage
            )
            self.runner.reset_task_seconds()  # Any next teacher is cached with its own time.
            return teacher

        return self.runner.run_stage(stage, model, get_teacher, timer="stm")

    def _train_uncached_teacher(self) -> Model:
        """Trains an STM that depends on the LTM, through `stm.init` or the memory's `make_stm`."""
        experiment, config = self.experiment, self.config
        continues_ltm = experiment.initializes_stm_from_ltm(self.index)
        model, key = self._initialize_stm(continues_ltm)
        if has_dependent_stm(experiment):
            stm_key = self._derive_key("make_stm")
            model = make_dependent_stm(experiment, self.previous, self.index, model, stm_key)

        def train_teacher() -> Model:
            env_factory = self._task.env_factory
            phase = make_teacher_phase(config, env_factory, model, skip_exploration=continues_ltm)
            eval_callback = self._make_eval_callback(phase, config.eval.stm_points)
            return self.runner.run_phase("stm", phase, key, eval_callback)

        return self.runner.run_stage("stm", model, train_teacher)

    def _initialize_stm(self, continues_ltm: bool) -> tuple[Model, PRNGKey]:
        """Returns the STM before training, and the key of its phase."""
        if not continues_ltm:
            # A first visit has the cached teacher's key, so that conditions are paired by seed.
            key = derive_teacher_key(self.config, self._task.id)
            if self.experiment.is_revisit(self.index):
                key = self._derive_key("stm")
            return initialize_teacher(self.config, self.experiment.spec, key), key
        task_index = self.experiment.get_distinct_index(self.index)
        model = self.experiment.get_task_model(self.previous, task_index)
        if self.config.stm.init == "trunk":
            model = model.reinitialize_value_head(self._derive_key("values"))
        return model, self._derive_key("stm")

    def _train_on_rewards(self, ltm: Model, hooks: Hooks) -> tuple[Model, Hooks]:
        is_revisit = self.experiment.is_revisit(self.index)
        phase = make_teacher_phase(
            self.config, self._task.env_factory, ltm, self._make_objective(), is_revisit, hooks
        )
        eval_callback = self._make_eval_callback(phase, self.config.eval.ltm_points, is_ltm=True)
        return self._run_ltm_phase(phase, eval_callback=eval_callback)

    def _distil_teacher(
        self, teacher: Model, pool: Items | None, ltm: Model, hooks: Hooks
    ) -> tuple[PyTree, Hooks]:
        config = self.config.ltm
        arguments = (config, config.steps, ltm, self._make_objective())
        learner: Learner
        if pool is None:
            learner = DistillationLearner(*arguments, teacher, hooks=hooks)
        else:
            labelled_pool = replicate_tree(LabelledItems.from_network(teacher, pool))
            learner = PoolDistillationLearner(*arguments, labelled_pool, hooks=hooks)
        phase = ActorLearnerPhase.create(learner, self._task.env_factory, config, "loss")
        eval_callback = self._make_eval_callback(phase, self.config.eval.ltm_points, is_ltm=True)
        return self._run_ltm_phase(phase, eval_callback=eval_callback)

    def _generate_states(self, real_items: Items, teacher: Model) -> Items:
        """Trains a short-term generator on this task alone, and samples a pool from it."""
        if self.config.generator.grim.mismatch:
            teacher = self._get_fresh_teacher(is_twin=True)
        memory, context = self.experiment.short_term_memory, Context(jnp.int32(0), teacher)
        key, fit = self._derive_key("imitate"), self._make_fit("stm_generator")
        initial_weights = memory.init(context, key)
        weights = self.runner.run_stage(
            "stm_generator",
            initial_weights,
            lambda: memory.remember(initial_weights, context, real_items, fit, key),
            timer="generator",
        )
        with self.runner.stopwatch.measure("generator"):
            pool_size = self.config.memory.pool_size
            pool = memory.recall(weights, context, self._derive_key("pool"), pool_size)
            return Items.from_array(jax.block_until_ready(pool))

    def _make_eval_callback(
        self, phase: ActorLearnerPhase, point_count: int, is_ltm: bool = False
    ) -> EvalCallback:
        def get_task_model(model: Model, index: int) -> Model:
            if not is_ltm or index == self.experiment.get_distinct_index(self.index):
                return model
            return self.experiment.get_task_model(self.previous.replace(ltm=model), index)

        tasks = self.experiment.get_distinct_tasks(self.index + 1)
        return make_eval_callback(self.runner, tasks, phase, point_count, get_task_model)


def make_eval_callback(
    runner: Runner,
    tasks: list[GameTask],
    phase: ActorLearnerPhase,
    point_count: int,
    get_task_model: Callable[[Model, int], Model] = lambda model, index: model,
) -> EvalCallback:
    """Scores the learning curves. Their last point is the evaluation that ends the visit."""

    def evaluate_tasks(state: ActorLearnerState, steps: range) -> Metrics:
        if steps.stop == phase.steps or not completes_interval(steps, phase.steps, point_count):
            return {}
        with runner.stopwatch.measure("eval"):
            returns = {
                task.name: task.evaluate_model(get_task_model(state.learner.model, index))
                for index, task in enumerate(tasks)
            }
        return {f"eval/{name}": float(np.mean(values)) for name, values in returns.items()}

    return evaluate_tasks
