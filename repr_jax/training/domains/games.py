"""A sequence of games (chapters 4 and 5)."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from repr_jax.config.consistency import check_distillation_target
from repr_jax.config.env_options import get_environment_key
from repr_jax.config.network_kinds import DEFAULT_NETWORK
from repr_jax.config.schema import LEARNERS, flatten_config, get_learner_section
from repr_jax.config.task_entries import TaskEntry, get_shared_config, read_task_entries
from repr_jax.config.task_ids import GYM_PREFIX
from repr_jax.data.labelled import LabelledBatch
from repr_jax.data.specs import Spec
from repr_jax.data.transitions import Rollout
from repr_jax.datasets.manifest import DataManifest
from repr_jax.envs.encodings import Encoding
from repr_jax.envs.gym import GymFactory, get_shared_spec
from repr_jax.envs.protocols import EnvFactory
from repr_jax.envs.registry import is_gym_task, make_env_factory
from repr_jax.memories.protocols import Context
from repr_jax.memories.pseudo import PseudoRehearsalMemory
from repr_jax.networks.agent import check_convolutions
from repr_jax.networks.model import Model
from repr_jax.training.domains.dependent_stm import check_dependent_stm, has_dependent_stm
from repr_jax.training.domains.game_evaluator import GameEvaluator
from repr_jax.training.domains.game_task import GameTask
from repr_jax.training.domains.game_trainer import GameTrainer
from repr_jax.training.domains.joint_games import (
    JOINT_VISIT_NAME,
    JointGameEvaluator,
    JointGameTrainer,
    compute_joint_results,
)
from repr_jax.training.domains.named_teachers import NamedTeachers
from repr_jax.training.experiment import ContinualState, Experiment, TaskModels
from repr_jax.training.learners.checks import check_learner
from repr_jax.training.runner import Runner
from repr_jax.training.task_stages import TaskEvaluator, TaskTrainer
from repr_jax.training.teacher import build_agent_network, import_learner, initialize_teacher
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import JsonDict, PRNGKey
from repr_jax.workdir.results import compute_game_results


class GameExperiment(Experiment):
    """Atari, MinAtar, Gymnasium or registered environments.

    They are learnt in order or, with `ltm.joint`, in a single visit. In both cases `visits` and
    `item_counts` have an element for each entry of `config.tasks`.
    """

    def __init__(self, config: ConfigDict, manifest: DataManifest) -> None:
        self.entries = list(read_task_entries(config))
        is_joint = config.ltm.joint
        names = [JOINT_VISIT_NAME] if is_joint else [entry.name for entry in self.entries]
        super().__init__(get_shared_config(config), names, config.tasks)
        entry_configs = [entry.config for entry in self.entries]
        self.visit_configs = [self.config] if is_joint else entry_configs
        self._stored_encodings = manifest.layout.get("encodings", {})
        self._stored_actor_critic = manifest.layout.get("actor_critic")
        self._stored_spec = None
        if fields := manifest.layout.get("spec"):
            self._stored_spec = Spec(**fields | {"shape": tuple(fields["shape"])})
        self.spec = self._stored_spec or self._infer_spec()
        for section in ("stm", "ltm"):
            layers = self.config[section].network.conv
            if self.config[section].network.kind == DEFAULT_NETWORK:
                check_convolutions(f"{section}.network.conv", layers, self.spec)
            if self.config[section].network.centre_rows and self.spec.shape[1] == 1:
                raise UserError(
                    f"{section}.network.centre_rows would set every input to zero, since these"
                    " observations have one column. Set it to false."
                )
        completed_count = len(manifest.completed_classes)
        self.named_teachers = NamedTeachers(self.entries, self._make_env_factory, completed_count)
        self.item_counts = [min(c.ltm.replay_size, c.ltm.steps) for c in entry_configs]

    @functools.cached_property
    def visits(self) -> list[GameTask]:
        return [GameTask.from_entry(entry, self._make_env_factory(entry)) for entry in self.entries]

    @functools.cached_property
    def short_term_memory(self) -> PseudoRehearsalMemory:
        """The generator of a single task, for `ltm.states=generated`."""
        return PseudoRehearsalMemory(self.config, self.spec)

    @property
    def has_public_observations(self) -> bool:
        """False with an environment of the user's own, whose observations are never plotted."""
        factories = (task.env_factory for task in self.visits)
        return all(getattr(factory, "has_public_observations", False) for factory in factories)

    def get_distinct_tasks(self, visit_count: int | None = None) -> list[GameTask]:
        """Returns the tasks of the first `visit_count` visits, or of all, in order."""
        return list({task.name: task for task in self.visits[:visit_count]}.values())

    def is_revisit(self, index: int) -> bool:
        """Returns whether the visit's task has an earlier visit."""
        return any(entry.name == self.entries[index].name for entry in self.entries[:index])

    def initializes_stm_from_ltm(self, index: int) -> bool:
        """Returns whether `stm.init` gives the visit's STM the LTM's parameters."""
        config = self.config
        return self.is_revisit(index) and config.stm.init != "fresh" and config.dual_memory

    def has_fresh_teacher(self, index: int) -> bool:
        """Returns whether the visit's teacher is trained from scratch, and so can be cached."""
        if self.entries[index].teacher or self.initializes_stm_from_ltm(index):
            return False
        if self.config.ltm.joint:  # A task has one teacher, however many entries it has.
            return not self.is_revisit(index)
        return index == 0 or not has_dependent_stm(self)

    def check_parts(self) -> None:
        config, ltm = self.config, self.untrained_ltm
        check_distillation_target(flatten_config(config), ltm.network.actor_critic)
        check_learner(config, ltm, not config.dual_memory and config.memory.kind != "none")
        super().check_parts()
        self.named_teachers.load_pending()
        build_agent_network(self.config, self.config.stm.network, self.spec)
        if self.config.dual_memory and self.config.stm.init == "trunk":
            self.untrained_ltm.network.get_value_head()
        if has_dependent_stm(self):
            check_dependent_stm(self)
        if self.visits and self.config.ltm.states == "generated":
            teacher = initialize_teacher(self.config, self.spec, jax.random.key(0))
            self.short_term_memory.init(Context(jnp.int32(0), teacher), jax.random.key(0))

    def create_ltm(self, key: PRNGKey) -> Model:
        # With the stored declaration, loading a run does not import the user's learner.
        network = build_agent_network(
            self.config, self.config.ltm.network, self.spec, False, self._stored_actor_critic
        )
        return Model.create(network, key)

    def make_zero_batches(self) -> tuple[LabelledBatch, Rollout]:
        config, output_size = self.config, self.untrained_ltm.network.output_size
        if config.dual_memory:
            section, targets = config.ltm, jnp.zeros((config.ltm.batch_size, output_size))
        else:
            section = config.stm[get_learner_section(config.stm.learner)]
            targets = jnp.zeros(section.batch_size, jnp.int32)
        rollout = Rollout.zeros(self.spec, section.rollout, section.envs, output_size)
        return LabelledBatch(self.spec.zeros(len(targets)), targets), rollout

    def describe_data(self) -> JsonDict:
        layout: JsonDict = {"spec": dataclasses.asdict(self.spec)}
        if self.config.stm.learner not in LEARNERS:
            layout["actor_critic"] = bool(import_learner(self.config.stm.learner).actor_critic)
        if is_gym_task(self.entries[0].id):
            layout["encodings"] = {
                key: dataclasses.asdict(factory.encoding)
                for key, factory in self._gym_factories.items()
            }
        sources = self.named_teachers.describe_sources(self.config.ltm.joint)
        return {"layout": layout, "sources": sources}

    def make_trainer(
        self, runner: Runner, index: int, previous: ContinualState, teacher_directory: Path
    ) -> TaskTrainer:
        trainer_class = JointGameTrainer if self.config.ltm.joint else GameTrainer
        config = self.visit_configs[index]
        return trainer_class(self, runner, index, config, previous, teacher_directory)

    def make_evaluator(self, runner: Runner, index: int, state: ContinualState) -> TaskEvaluator:
        evaluator_class = JointGameEvaluator if self.config.ltm.joint else GameEvaluator
        return evaluator_class(self, runner, index, self.visit_configs[index], state)

    def update_outcomes(
        self, outcomes: list[JsonDict], unchanged_count: int, load_ltm: Callable[[int], TaskModels]
    ) -> None:
        tasks, scored_count = (
            self.get_distinct_tasks(),
            len(self.get_distinct_tasks(unchanged_count)),
        )
        for visit, outcome in enumerate(outcomes):
            added = [
                tasks[index].evaluate_model(load_ltm(visit)(index))
                for index in range(scored_count, len(tasks))
            ]
            outcome["ltm"] = outcome["ltm"][:scored_count] + added
        if len(outcomes) == len(self.visit_names):
            get_model = load_ltm(len(outcomes) - 1)
            outcomes[-1]["validation"] = [
                task.evaluate_model(get_model(index), split="validation")
                for index, task in enumerate(tasks)
            ]

    def compute_results(self, outcomes: list[JsonDict]) -> JsonDict:
        task_ids = {task.name: task.id for task in self.get_distinct_tasks()}
        if self.config.ltm.joint:
            return compute_joint_results(task_ids, *outcomes)
        return compute_game_results(self.visit_names, task_ids, outcomes)

    @functools.cached_property
    def _gym_factories(self) -> dict[str, GymFactory]:
        """The Gymnasium tasks with their own specs, by `get_environment_key`."""
        networks = (self.config.stm.network, self.config.ltm.network)
        prefers_image = any(network.conv or network.kind != DEFAULT_NETWORK for network in networks)
        if self._stored_spec:
            prefers_image = self._stored_spec.is_image
        factories = {}
        for task_id, _, config, _ in self.entries:
            key = get_environment_key(task_id, config.env)
            if key not in factories:
                fields = self._stored_encodings.get(key)
                encoding = Encoding(**fields) if fields else None
                name = task_id.removeprefix(GYM_PREFIX)
                factories[key] = GymFactory.from_id(name, config.env, encoding, prefers_image)
                prefers_image |= factories[key].spec.is_image
        return factories

    def _infer_spec(self) -> Spec:
        entry = self.entries[0]
        if is_gym_task(entry.id):
            return get_shared_spec(list(self._gym_factories.values()), self.config.gym)
        return make_env_factory(entry.id, entry.config.env).spec

    def _make_env_factory(self, entry: TaskEntry) -> EnvFactory:
        if is_gym_task(entry.id):
            gym_factory = self._gym_factories[get_environment_key(entry.id, entry.config.env)]
            gym_factory = dataclasses.replace(gym_factory, config=entry.config.env)
            return gym_factory.with_spec(self.spec, self.config.gym)
        factory = make_env_factory(entry.id, entry.config.env)
        if factory.spec != self.spec:
            raise UserError(
                f"All tasks must have the same spec: expected {self.spec}, and {entry.id} has"
                f" {factory.spec}."
            )
        return factory
