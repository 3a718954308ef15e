"""Trained runs, for inference. Loading reads no data, and imports a plug-in only on demand."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.api.training import build_experiment
from repr_jax.config.resolution import validate_config
from repr_jax.config.schema import flatten_config
from repr_jax.config.task_ids import GYM_PREFIX
from repr_jax.memories.protocols import Context
from repr_jax.networks.classifier_model import Classifier
from repr_jax.networks.model import Model
from repr_jax.training.experiment import ContinualState, Experiment
from repr_jax.utils.errors import UserError, make_unknown_name_error
from repr_jax.utils.process import configure_process
from repr_jax.utils.progress import log_message
from repr_jax.utils.types import FlatConfig, PRNGKey
from repr_jax.workdir.declarations import has_generator, has_task_params
from repr_jax.workdir.reading import (
    is_finished,
    read_config,
    read_inference_manifest,
    read_trained_run,
)
from repr_jax.workdir.results import list_trained_tasks
from repr_jax.workdir.snapshots import load_snapshot
from repr_jax.workdir.user_code import (
    check_trusted,
    resolve_trust,
    restrict_config,
    substitute_edited_objects,
)

if TYPE_CHECKING:
    import pandas as pd

    from repr_jax.envs.gym import GymFactory
    from repr_jax.training.domains.classification import ClassificationExperiment  # noqa: F401
    from repr_jax.training.domains.game_task import GameTask
    from repr_jax.training.domains.games import GameExperiment  # noqa: F401

type Sampler = Callable[[PRNGKey, int], jax.Array]
"""`(key, count) -> [count, *spec.shape] pseudo-items`."""


class TrainedRun[DomainExperiment: Experiment]:
    """A run as of its last completed visit. `load_run` describes the constructor's arguments.

    Attributes:
        workdir: The run's directory.
        config: The stored config, with any overrides, and without the tasks that are not trained.
        results: The content of results.json, or of progress.json if that has more visits.
        tasks: The names of the distinct trained tasks, in order.
        network: The final LTM, which maps [B, *spec.shape] items to raw outputs. See `get_network`.
        experiment: The parts that `config` names.
    """

    def __init__(
        self, workdir: Path, trusted_modules: list[str], overrides: FlatConfig, reads_data: bool
    ) -> None:
        stored_config, self.results = read_trained_run(workdir)
        if self.results["kind"] != "sequence":
            raise UserError(f"{workdir} contains a study, which saves no network to load.")
        self.workdir, self._trusted_modules = workdir, trusted_modules
        flat_config = flatten_config(validate_config(stored_config | overrides))
        self.config = validate_config(substitute_edited_objects(flat_config, trusted_modules))
        config = validate_config(restrict_config(flatten_config(self.config), trusted_modules))
        manifest = read_inference_manifest(workdir, reads_data)
        if not manifest.layout.get("spec" if self.config.domain == "games" else "room"):
            raise UserError(f"{workdir / 'data.json'} is missing or damaged.")
        self.experiment = cast(DomainExperiment, build_experiment(config, manifest))
        self.tasks = list_trained_tasks(self.results)
        self._has_task_params = has_task_params(self.results)
        self._task_networks: dict[int, Model] = {}
        self._last_visit = len(self.results["scores"]) - 1
        if not is_finished(workdir):
            last_name = self.results["visits"][self._last_visit]
            log_message(f"The run in {workdir} is not finished. Using its state after {last_name}.")
        self.network = self.load_network(self._last_visit)

    def generator(self, count: int, seed: int = 0) -> "np.ndarray | pd.DataFrame":
        """Samples pseudo-items of all the tasks from the final generator.

        Args:
            count: The number of items.
            seed: Seeds the sample.

        Returns:
            [count, *spec.shape] items or, for tables, a DataFrame of `count` rows.

        Raises:
            UserError: If `count` is invalid, or `load_sampler` fails.
        """
        if type(count) is not int or count < 1:
            raise UserError(f"count must be a positive integer, got {count!r}.")
        items = np.asarray(self._final_sampler(jax.random.key(seed), count))
        return self.experiment.decode_items(items)

    def get_network(self, task: str | int | None = None) -> Model:
        """Returns the final LTM, with the parameters that the memory has for a task, if any.

        Args:
            task: A name in `tasks`, or its index. Required only with such a memory.

        Raises:
            UserError: If `task` is missing or unknown, or the memory is an untrusted plug-in.
        """
        if not self._has_task_params:
            return self.network
        index = self._get_task_index(task, "each task has its own parameters")
        if index not in self._task_networks:
            self._task_networks[index] = self.load_network(self._last_visit, index)
        return self._task_networks[index]

    def load_network(self, visit: int, task: int | None = None) -> Model:
        """Loads the LTM after the visit at index `visit`, for any distinct task at index `task`."""
        if task is not None and self._has_task_params:
            return self.experiment.get_task_model(self._load_state(visit), task)
        return load_snapshot(self.workdir, visit, "ltm", self.experiment.untrained_ltm)

    def load_sampler(self, visit: int) -> Sampler:
        """Loads the generator as it was after the visit at index `visit`.

        Raises:
            UserError: If the run has no generator, or it is in an untrusted plug-in.
        """
        if not has_generator(self.results, flatten_config(self.config)):
            raise UserError(f"This run has no generator: memory.kind is {self.config.memory.kind}.")
        state = self._load_state(visit)
        context = Context(jnp.int32(visit), state.ltm)
        return cast(
            Sampler, functools.partial(self.experiment.memory.recall, state.memory, context)
        )

    def _load_state(self, visit: int) -> ContinualState:
        """The only path that constructs the memory, which may in turn construct the generator."""
        for kind in (self.config.memory.kind, self.config.generator.kind):
            check_trusted(kind, self._trusted_modules)
        return self.experiment.load_state(self.workdir, visit)

    @functools.cached_property
    def _final_sampler(self) -> Sampler:
        return self.load_sampler(self._last_visit)

    def _get_task_index(self, task: str | int | None, reason: str) -> int:
        """Resolves a name or an index. `reason` is why a run of several tasks rejects None."""
        if task is None:
            if len(self.tasks) > 1:
                raise UserError(f"task is required, because {reason}: {', '.join(self.tasks)}.")
            return 0
        if task in self.tasks:
            return self.tasks.index(str(task))
        if task in range(len(self.tasks)):
            return int(task)
        raise make_unknown_name_error("task", str(task), self.tasks)


class TrainedAgent(TrainedRun["GameExperiment"]):
    """A finished run of games."""

    def policy(self, observations: Any, task: str | int | None = None, seed: int = 0) -> np.ndarray:
        """Selects actions with the final LTM: greedy for a Q-network, and sampled for an actor.

        Args:
            observations: [B, *spec.shape] items or, for Gymnasium, B elements of the task's
                observation space.
            task: A name in `tasks`, or its index. Required only with several Gymnasium tasks,
                or with a memory that has parameters for each task.
            seed: Seeds an actor's sampling.

        Returns:
            [B] actions.

        Raises:
            UserError: If `observations` has the wrong shape, or `task` is missing or unknown.
        """
        spec, network = self.experiment.spec, self.get_network(task)
        if not self.experiment.entries[0].id.startswith(GYM_PREFIX):
            if np.shape(observations)[1:] != spec.shape:
                raise UserError(f"observations must be a batch of arrays of shape {spec.shape}.")
            actions = _select_actions(network, jnp.asarray(observations), spec.outputs, seed)
            return np.asarray(actions)
        index = self._get_task_index(task, "each task scales its observations by its own bounds")
        factory = cast("GymFactory", self.resolve_tasks()[index].env_factory)
        space = factory.encoder.space
        if space.shape is not None and np.shape(observations)[1:] != space.shape:
            raise UserError(f"observations must be a batch of elements of {space}.")
        items = factory.encoder.encode(observations, spec)
        actions = _select_actions(network, items, len(factory.actions), seed)
        return factory.actions.start + np.asarray(actions)

    def resolve_tasks(self) -> "list[GameTask]":
        """Returns the task of each name in `tasks`, with its environment.

        Raises:
            UserError: If an environment is in an untrusted module.
        """
        for entry in self.experiment.entries:
            check_trusted(entry.id.removeprefix(GYM_PREFIX), self._trusted_modules)
        return self.experiment.get_distinct_tasks()


class TrainedClassifier(TrainedRun["ClassificationExperiment"]):
    """A finished run of images or tables."""

    network: Classifier

    def classifier(self, inputs: Any, task: str | int | None = None) -> np.ndarray:
        """Classifies images or rows with the final LTM.

        Args:
            inputs: B images, as an array or PIL images, or B rows, as the path of a table, a
                DataFrame or an array.
            task: A name in `tasks`, or its index. Only that task's classes are predicted. With
                `data.scenario=class` and no per-task parameters, None predicts among all classes,
                and a class name that several tasks use is prefixed with its task's name.

        Returns:
            [B] class names. None for a row with a missing value.

        Raises:
            UserError: If `inputs` is invalid, or `task` is missing or unknown.
        """
        config, experiment = self.config, self.experiment
        network = cast(Classifier, self.get_network(task))
        needs_task = config.ltm.network.task_gains or config.data.get("permutations")
        if task is None and config.data.scenario == "class" and not needs_task:
            # Only the last task's encoding has every category of a table.
            index = len(self.tasks) - 1 if config.domain == "tables" else 0
            names_by_output = experiment.get_output_names(len(self.tasks))
        else:
            noun = "permutation" if config.data.get("permutations") else "classes"
            index = self._get_task_index(task, f"each task has its own {noun}")
            outputs, class_names = experiment.heads.ranges[index], self.results["classes"][index]
            names_by_output = dict(zip(outputs, class_names, strict=True))
        items = experiment.encode_inputs(inputs, index)
        log_probs = network.with_task_index(index).predict(items)[:, list(names_by_output)]
        names = np.array(list(names_by_output.values()))[log_probs.argmax(axis=1)]
        is_incomplete = np.isnan(items[:, 0, 0, 0])
        return np.where(is_incomplete, np.array(None), names) if is_incomplete.any() else names


def load_run(
    workdir: Path, trust: object, overrides: FlatConfig, reads_data: bool = False
) -> TrainedAgent | TrainedClassifier:
    """Implements `repr_jax.load`.

    Args:
        workdir: The directory of a run that has completed at least one visit.
        trust: See `resolve_trust`.
        overrides: Values that replace those of the stored config.
        reads_data: Whether to read the run's data sets, which only evaluation needs.

    Returns:
        A `TrainedAgent` for games, and otherwise a `TrainedClassifier`.

    Raises:
        UserError: If the run is missing or damaged, has no completed visit, or is a study.
    """
    configure_process()
    trusted_modules = resolve_trust(trust)
    if read_config(workdir).get("domain") == "games":
        return TrainedAgent(workdir, trusted_modules, overrides, reads_data)
    return TrainedClassifier(workdir, trusted_modules, overrides, reads_data)


@functools.partial(jax.jit, static_argnames="action_count")
def _select_actions(network: Model, items: jax.Array, action_count: int, seed: int) -> jax.Array:
    """Selects among the first `action_count` actions, with an epsilon of 0."""
    outputs = network(items)[:, :action_count]
    return EpsilonGreedy(network, 0).select_action(outputs, jax.random.key(seed))
