"""The footprint of each stage of a run, from the shapes of its arrays. None is allocated."""

import functools
import math
from collections.abc import Sequence

import jax

from repr_jax.agents.hooks import Hooks
from repr_jax.config.schema import get_learner_section
from repr_jax.memories.footprints import WORD_BYTES, MemoryFootprint, Workload
from repr_jax.memories.generator_footprints import POOL_KEY, GeneratorEstimator
from repr_jax.metrics.nearest_neighbours import QUERY_COUNT
from repr_jax.networks.model import Model
from repr_jax.training import step_workspaces
from repr_jax.training.domains.classification import ClassificationExperiment
from repr_jax.training.domains.games import GameExperiment
from repr_jax.training.experiment import Experiment
from repr_jax.training.memory_footprints import MEMORY_KEY, estimate_memory_footprint, trace_hooks
from repr_jax.training.teacher import initialize_teacher
from repr_jax.utils.footprint import Footprint, select_workspace_key
from repr_jax.utils.trees import count_bytes

_LABELLING_BATCH_SIZE = 250  # The largest in which items are labelled.
_CENTRING_ITEM_COUNT = 2048
_EVALUATION_ITEM_COUNT = 2048  # For a figure, or as queries of the nearest-neighbour search.
_SEARCH_BATCH_VALUES = 2**24
_TRAINING_STATE_COPIES = 5  # The parameters, two moments, a target network and the best so far.
_TRAINING_BUFFER_COPIES = 3  # Two policies, and the next best parameters.
_ROLLOUT_COPIES = 5  # One is collected and stacked, while another is flattened and shuffled.


class StageEstimator:
    """Upper bounds for the stages of an experiment's last task, at the size of its largest task.

    Attributes:
        ltm: The shapes of the LTM.
    """

    def __init__(
        self,
        experiment: Experiment,
        device_limit: float = math.inf,
        stored_memory_sizes: Sequence[int] = (),
    ) -> None:
        """Traces the LTM.

        Args:
            experiment: The run.
            device_limit: The accelerator's memory in bytes, which determines where the pool is.
            stored_memory_sizes: The bytes of the memory's state after each completed visit.
        """
        self._experiment, self._config, self._spec = experiment, experiment.config, experiment.spec
        self._is_game = not self._spec.labelled
        self._has_generated_states = self._is_game and self._config.ltm.states == "generated"
        is_joint = len(experiment.visit_names) < len(experiment.item_counts)
        item_counts = [sum(experiment.item_counts)] if is_joint else experiment.item_counts
        self._max_item_count = max(item_counts)
        self.ltm = jax.eval_shape(experiment.create_ltm, jax.random.key(0))
        min_count = self._config.memory.pool_size if self._has_generated_states else 0
        self._workload = Workload(
            self._spec,
            experiment.make_context(0, self.ltm),
            tuple(max(count, min_count) for count in item_counts),
            tuple(stored_memory_sizes),
            self._has_generated_states,
            device_limit,
        )
        self._items_key = self._workload.items_key

    @functools.cached_property
    def memory(self) -> MemoryFootprint:
        """The memory's arrays in the last visit."""
        return estimate_memory_footprint(self._experiment, self._workload)

    def estimate_stages(self) -> dict[str, Footprint]:
        """Returns `retention`, `ltm`, `generator`, `eval`, and any `stm` and `stm_generator`."""
        memory, task_arrays = self.memory, self._estimate_task_arrays()
        retention = memory.retention if self._workload.visit_count > 1 else Footprint()
        labelling = Footprint(
            buffers={"ltm.network": self._estimate_inference(_LABELLING_BATCH_SIZE)}
        )
        sampling = memory.recall if self._experiment.has_generator else Footprint()
        stages = {
            "retention": task_arrays + retention + labelling + sampling,
            "ltm": task_arrays + retention + self._estimate_ltm_training(),
            "generator": task_arrays + memory.state + memory.remember,
            "eval": task_arrays + memory.state + labelling + self._estimate_evaluation(),
        }
        if self._trains_teacher:
            stages["stm"] = self._estimate_reinforcement("stm.network", self._stm, batch_count=1)
        if self._has_generated_states:
            generator = self._short_term_generator
            workspaces = generator.estimate_training() + generator.estimate_sampling()
            stages["stm_generator"] = task_arrays + workspaces
        resident = self._estimate_resident_arrays()
        return {name: resident + footprint for name, footprint in stages.items()}

    @property
    def _trains_teacher(self) -> bool:
        if not isinstance(self._experiment, GameExperiment):
            return False
        return not all(entry.teacher for entry in self._experiment.entries)

    @property
    def _named_teachers(self) -> list[Model]:
        assert isinstance(self._experiment, GameExperiment)
        return [teacher.model for teacher in self._experiment.named_teachers.load_pending()]

    @functools.cached_property
    def _stm(self) -> Model:
        initialize = functools.partial(initialize_teacher, self._config, self._spec)
        return jax.eval_shape(initialize, jax.random.key(0))

    @functools.cached_property
    def _short_term_generator(self) -> GeneratorEstimator:
        return GeneratorEstimator(self._config, self._workload)

    @functools.cached_property
    def _hooks(self) -> Hooks:
        return trace_hooks(self._experiment, self._workload)

    def _estimate_resident_arrays(self) -> Footprint:
        """The previous and the new LTM, the previous memory state, and the teacher or the data."""
        ltm_bytes = count_bytes(self.ltm)
        footprint = Footprint({"ltm.network": 2 * ltm_bytes}, {"ltm.network": 2 * ltm_bytes})
        footprint += self.memory.previous_state
        if isinstance(self._experiment, ClassificationExperiment):
            data_bytes = self._experiment.count_data_bytes()
            return footprint + Footprint(host_buffers={self._items_key: data_bytes})
        # A teacher and its twin, each beside its initial parameters.
        teachers = {"stm.network": 2 * count_bytes(self._stm)}
        named_teachers = Footprint(buffers={"tasks": count_bytes(self._named_teachers)})
        return footprint + Footprint(teachers, teachers) + named_teachers

    def _estimate_task_arrays(self) -> Footprint:
        """The task's real items, its hooks, and any pool that `ltm.states=generated` samples."""
        label_bytes = self._workload.label_bytes
        item_bytes = self._max_item_count * self._workload.stored_item_bytes
        footprint = Footprint(
            {MEMORY_KEY: count_bytes(self._hooks)},
            {self._items_key: self._max_item_count * label_bytes},
        )
        if not self._is_game:  # The items, a padded copy, and the subset that a generator learns.
            copy_count = 3 if self._experiment.has_generator else 2
            return footprint + Footprint(buffers={self._items_key: copy_count * item_bytes})
        if self._has_generated_states:
            generator = self._short_term_generator
            pool_bytes = generator.pool_bytes + self._config.memory.pool_size * label_bytes
            footprint += Footprint(generator.weights, generator.weights | {POOL_KEY: pool_bytes})
        return footprint + Footprint({self._items_key: item_bytes})

    def _estimate_ltm_training(self) -> Footprint:
        hook_param_bytes = count_bytes(self._hooks.params)
        # The initial hooks are kept, and an update may copy the current ones.
        buffer_bytes = 2 * count_bytes(self._hooks) + _TRAINING_BUFFER_COPIES * hook_param_bytes
        hooks = Footprint(
            {MEMORY_KEY: _TRAINING_STATE_COPIES * hook_param_bytes}, {MEMORY_KEY: buffer_bytes}
        )
        is_reinforcement = self._is_game and not self._config.dual_memory
        section = (
            f"stm.{get_learner_section(self._config.stm.learner)}" if is_reinforcement else "ltm"
        )
        # A new batch, and one that is rehearsed or that `ltm.fill_batch` adds.
        batch_count = 1 + max(self._hooks.replay_batch_size / self._config[section].batch_size, 1)
        if is_reinforcement:
            return hooks + self._estimate_reinforcement("ltm.network", self.ltm, batch_count)
        return hooks + self._estimate_training("ltm.network", "ltm", self.ltm, batch_count)

    def _estimate_reinforcement(
        self, network_key: str, model: Model, batch_count: float
    ) -> Footprint:
        stm = self._config.stm
        section = f"stm.{get_learner_section(stm.learner)}"
        steps = max(config.stm.steps for config in self._experiment.visit_configs)
        replay_size = min(self._config[section].get("replay_size", 0), steps)
        # A row also has an action, a reward and two flags.
        replay_bytes = replay_size * (self._workload.stored_item_bytes + 2 * WORD_BYTES)
        footprint = Footprint({f"{section}.replay_size": replay_bytes})
        if stm.centre_inputs:  # The observations, and two float32 arrays of deviations.
            values = _CENTRING_ITEM_COUNT * math.prod(self._spec.shape)
            footprint += Footprint(buffers={"stm.centre_inputs": 3 * WORD_BYTES * values})
        return footprint + self._estimate_training(network_key, section, model, batch_count)

    def _estimate_training(
        self, network_key: str, section: str, model: Model, batch_count: float
    ) -> Footprint:
        config, model_bytes = self._config[section], count_bytes(model)
        batch_size = math.ceil(batch_count * config.batch_size)
        workspace = step_workspaces.estimate_training_workspace(model, self._spec, batch_size)
        workspace_key = select_workspace_key(
            workspace, network_key, section, config.batch_size, self._workload.item_bytes
        )
        footprint = Footprint(
            {network_key: _TRAINING_STATE_COPIES * model_bytes},
            {network_key: _TRAINING_BUFFER_COPIES * model_bytes},
        ) + Footprint(buffers={workspace_key: workspace})
        if not self._is_game:
            return footprint
        step_count = config.envs * config.rollout
        step_bytes = self._workload.item_bytes + self._workload.label_bytes
        rollout_bytes = _ROLLOUT_COPIES * step_count * step_bytes
        # Some learners label a whole rollout at once, and all select an action per environment.
        labels_rollouts = section == "ltm" and config.player != "teacher"
        item_count = step_count if labels_rollouts else config.envs
        rollout_bytes += max(
            step_workspaces.estimate_inference_workspace(teacher, self._spec, item_count)
            for teacher in (self._stm, *self._named_teachers)
        )
        return footprint + Footprint(
            buffers={f"{section}.envs or {section}.rollout": rollout_bytes}
        )

    def _estimate_evaluation(self) -> Footprint:
        footprint = self.memory.recall
        if self._is_game:
            policy_bytes = self._estimate_inference(self._config.eval.episodes)
            footprint += Footprint(buffers={"eval.episodes": policy_bytes})
        if not self._experiment.has_generator:
            return footprint
        item_values = math.prod(self._spec.shape)
        sample_values = min(_EVALUATION_ITEM_COUNT, self._config.memory.pool_size) * item_values
        # The search holds a padded batch of real items, and their distances to a batch of queries.
        row_values = max(item_values, QUERY_COUNT)
        batch_values = min(2 * self._max_item_count * row_values, _SEARCH_BATCH_VALUES)
        # Each exists as float32, and again centred.
        search = {self._items_key: 2 * WORD_BYTES * (sample_values + batch_values)}
        return footprint + Footprint(buffers=search)

    def _estimate_inference(self, batch_size: int) -> int:
        return step_workspaces.estimate_inference_workspace(self.ltm, self._spec, batch_size)
