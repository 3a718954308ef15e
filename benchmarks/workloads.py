"""The workload that measures each feature."""

import functools
import itertools
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

import repr_jax
from benchmarks.builders import build_single_task, build_teacher_phase, get_game_task
from benchmarks.limits import Workload, count_gflop, make_emulator
from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.data.items import Items
from repr_jax.data.specs import Spec
from repr_jax.envs.evaluation import evaluate_policy
from repr_jax.memories.protocols import Context
from repr_jax.memories.pseudo import PseudoRehearsalMemory
from repr_jax.networks.fisher import compute_fisher_diagonal
from repr_jax.reporting.run_report import write_run_report
from repr_jax.training.actor_learner import ActorLearnerPhase
from repr_jax.training.experiment import Experiment
from repr_jax.training.learners.base import GradientLearner, Objective, RoundSize
from repr_jax.training.learners.collection import make_collection_phase
from repr_jax.training.learners.distillation import DistillationLearner
from repr_jax.training.phases import Phase, StepPhase
from repr_jax.utils.types import PyTree, Step
from repr_jax.workdir.checkpoints import CheckpointStore
from repr_jax.workdir.serialization import flatten_arrays

_ITEM_COUNT = 1_000
_FRAMES_SHAPE = (40_000, 84, 84, 1)


def make_teacher(config_name: str, task_id: str, steps: int, **overrides: Any) -> Workload:
    """Returns STM training. The published learners also apply a network to the next states."""
    phase = build_teacher_phase(config_name, task_id, **overrides)
    target_batch_count = int(config_name.split(":")[0] == "atari")
    return _make_actor_learner(phase, task_id, steps, 1, target_batch_count)


def make_distillation(config_name: str, task_id: str, steps: int) -> Workload:
    """Returns LTM training with rehearsal."""
    experiment = build_single_task(f"{config_name}:reh", task_id, ltm={"warmup_steps": 0})
    ltm, config = experiment.untrained_ltm, experiment.config.ltm
    pool, context = Items.from_array(_sample_noise(experiment.spec)), Context(jnp.int32(0), ltm)
    retention_loss = experiment.memory.retention(pool, context, jax.random.key(0))
    objective = Objective(retention_loss=retention_loss, alpha=1.0, retention_weight=1.0)
    learner = DistillationLearner(config, config.steps, ltm, objective, ltm)
    phase = ActorLearnerPhase.create(learner, get_game_task(experiment).env_factory, config, None)
    return _make_actor_learner(phase, task_id, steps, 2, 0)


def make_collection(config_name: str, task_id: str, steps: int) -> Workload:
    """Returns the collection of a task's states into a replay buffer."""
    experiment = build_single_task(config_name, task_id)
    config, env_factory = experiment.config.ltm, get_game_task(experiment).env_factory
    round_size = RoundSize(config.envs, config.rollout)
    phase = make_collection_phase(
        config, env_factory, experiment.untrained_ltm, round_size, config.replay_size
    )
    return Workload(_make_step_runner(phase, steps), steps, "steps", is_emulated=True)


def make_generator(config_name: str, task_id: str | Path, steps: int, **overrides: Any) -> Workload:
    """Returns generator training on a later task, so each step also samples the previous one."""
    experiment, key = build_single_task(config_name, task_id, **overrides), jax.random.key(0)
    spec, phases = experiment.spec, []

    def capture_phase(initial_state: PyTree, step: Step) -> PyTree:
        phases.append(StepPhase(initial_state, step, steps, steps))
        return initial_state

    labels = jnp.zeros(_ITEM_COUNT, int) if spec.labelled else None
    items = Items.from_array(_sample_noise(spec), labels)
    context = Context(jnp.int32(experiment.config.generator.slots), experiment.untrained_ltm)
    experiment.memory.remember(experiment.initial_state.memory, context, items, capture_phase, key)
    (phase,) = phases
    gflop = _count_generator_gflop(
        experiment, lambda step, state: step(state, key), phase.step_fn, phase.initial_state
    )
    run, precision = _make_step_runner(phase, steps), experiment.config.precision
    return Workload(run, steps, "updates", steps * gflop, precision)


def make_pool(config_name: str, task_id: str, count: int) -> Workload:
    """Returns the sampling and labelling of a pool of pseudo-items."""
    # With several slots, a small pool would be sampled in smaller batches than a real one.
    overrides = {"memory.pool_size": count, "generator.slots": 1}
    experiment = build_single_task(config_name, task_id, **overrides)
    memory, state = cast(PseudoRehearsalMemory, experiment.memory), experiment.initial_state
    context, key = Context(jnp.int32(0), state.ltm), jax.random.key(0)
    gflop = _count_generator_gflop(
        experiment,
        lambda state: state.ltm(memory.generator.sample(state.memory, context, key, count)),
        state,
    )
    run = functools.partial(memory.retention, state.memory, context, key)
    return Workload(run, count, "items", gflop, experiment.config.precision)


def make_fisher(config_name: str, task_id: str, count: int) -> Workload:
    """Returns the computation of the LTM's Fisher diagonal."""
    experiment = build_single_task(config_name, task_id)
    ltm, items = experiment.untrained_ltm, _sample_noise(experiment.spec, count)
    return Workload(lambda: compute_fisher_diagonal(ltm, items, False), count, "items")


def make_evaluation(config_name: str, task_id: str, steps: int) -> Workload:
    """Returns an evaluation. Its limit is a vector emulator's time, including its start-up."""
    experiment = build_single_task(config_name, task_id)
    env_factory, episodes = get_game_task(experiment).env_factory, experiment.config.eval.episodes
    policy = EpsilonGreedy(experiment.untrained_ltm, 0.05)
    run = functools.partial(
        evaluate_policy, env_factory, policy, episodes, steps, jax.random.key(0)
    )

    def run_emulator() -> PyTree:
        return make_emulator(task_id, episodes * steps, episodes, episodes).run()

    return Workload(run, episodes * steps, "steps", run_limit=run_emulator)


def make_checkpoint(directory: Path, is_restore: bool) -> Workload:
    """Returns the saving or restoring of random frames, the worst case for the compressor."""
    frames = jnp.asarray(np.random.default_rng(0).integers(256, size=_FRAMES_SHAPE, dtype=np.uint8))
    store = CheckpointStore(Path(tempfile.mkdtemp(dir=directory)))

    def save_frames() -> None:
        store.save(flatten_arrays({"frames": frames.copy()}), {})  # JAX caches a host copy.

    def restore_frames() -> PyTree:
        return jax.device_put(store.load_latest())

    if is_restore:
        save_frames()
    return Workload(restore_frames if is_restore else save_frames, frames.nbytes / 1e6, "MB")


def make_report(directory: Path) -> Workload:
    """Returns the writing of a run's report."""
    results = repr_jax.train(repr_jax.get_config("quickstart:std", smoke=True), directory / "run")
    return Workload(lambda: write_run_report(directory / "run", results), 1, "reports")


def make_command(argument: str) -> Workload:
    """Returns a whole `repr-jax` process."""
    command = [sys.executable, "-m", "repr_jax", argument]
    return Workload(lambda: subprocess.check_output(command), 1, "runs")


def write_random_images(directory: Path) -> Path:
    """Writes a data set of ten classes, and returns its path."""
    images = np.random.default_rng(0).integers(256, size=(_ITEM_COUNT, 32, 32, 3), dtype=np.uint8)
    np.savez(directory / "images.npz", images=images, labels=np.arange(len(images)) % 10)
    return directory / "images.npz"


def _sample_noise(spec: Spec, count: int = _ITEM_COUNT) -> jax.Array:
    """Returns random items. An accelerator multiplies zeros faster than real data."""
    values = np.random.default_rng(0).integers(256, size=(count, *spec.shape), dtype=np.uint8)
    return jnp.asarray(values, spec.dtype)


def _count_generator_gflop(
    experiment: Experiment, function: Callable[..., PyTree], *args: PyTree
) -> float:
    """Returns zero for tiles, whose sampling is a loop that XLA would count once."""
    return 0 if experiment.config.generator.kind == "tiles" else count_gflop(function, *args)


def _make_actor_learner(
    phase: ActorLearnerPhase,
    task_id: str,
    steps: int,
    gradient_batch_count: int,
    target_batch_count: int,
) -> Workload:
    """An update has `gradient_batch_count` backward passes, and `target_batch_count` forward."""
    learner = cast(GradientLearner, phase.learner)
    model, config = learner.initial_model, learner.config
    batch = model.network.spec.zeros(config.batch_size)
    forward_gflop = count_gflop(model.apply, model.params, batch)
    gradient_fn = jax.value_and_grad(lambda params, batch: model.apply(params, batch).sum())
    gradient_gflop = count_gflop(gradient_fn, model.params, batch)
    update_gflop = gradient_batch_count * gradient_gflop + target_batch_count * forward_gflop
    update_count = steps * config.get("epochs", 1) / config.get("update_every", config.batch_size)
    gflop = update_count * update_gflop + steps / config.batch_size * forward_gflop
    run, is_emulated = _make_step_runner(phase, steps), task_id.startswith("atari/")
    return Workload(run, steps, "steps", gflop, model.network.precision, is_emulated)


def _make_step_runner(phase: Phase, step_count: int) -> Callable[[], PyTree]:
    """Returns a function that runs the next `step_count` steps, in chunks as a real run does."""
    key, starts = jax.random.key(0), itertools.count(0, step_count)
    state = phase.init(key)

    def run_next_steps() -> PyTree:
        nonlocal state
        start = next(starts)
        steps = range(start, start + step_count)
        for offset in range(0, step_count, phase.chunk_steps):
            state, _ = phase.run_chunk(state, steps[offset : offset + phase.chunk_steps], key)
        return state

    return run_next_steps
