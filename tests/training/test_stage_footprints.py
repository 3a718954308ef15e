"""The memory estimate against XLA's memory analysis, and against the arrays of real runs."""

import functools
import gc

import fake_envs
import fake_images
import jax
import jax.extend
import jax.numpy as jnp
import optax
import pytest

import repr_jax
from repr_jax.agents.distillation import ltm_train_step
from repr_jax.agents.train_state import TrainState
from repr_jax.api.training import build_experiment
from repr_jax.data.items import Items
from repr_jax.data.labelled import LabelledBatch, LabelledItems
from repr_jax.data.replay import ReplayBuffer
from repr_jax.memories.plugins import build_generator
from repr_jax.memories.protocols import Batch, Context
from repr_jax.memories.rehearsal import AgentRehearsalLoss
from repr_jax.training.stage_footprints import StageEstimator

MAX_OVERESTIMATE = 6


def estimate_device_bytes(experiment):
    stages = StageEstimator(experiment).estimate_stages()
    return {name: sum(footprint.get_device_usage().values()) for name, footprint in stages.items()}


def compute_xla_bytes(function, *abstract_args):
    """Returns the peak of a call that donates its first argument. Nothing is allocated."""
    compiled = jax.jit(function, donate_argnums=0, keep_unused=True).lower(*abstract_args).compile()
    analysis = compiled.memory_analysis()
    return (
        analysis.argument_size_in_bytes
        + analysis.output_size_in_bytes
        - analysis.alias_size_in_bytes
        + analysis.temp_size_in_bytes
    )


@pytest.mark.parametrize("kind", ["wgan", "grim", "dcgan", "vae", "tiles", "mixture", "rbm"])
def test_generator_stage_bounds_xla_analysis(kind, tmp_path, key):
    batch_size = 128 if kind == "dcgan" else 20_000  # Its discriminator compares all pairs.
    overrides = {"generator.kind": kind, "generator.batch_size": batch_size}
    if kind == "grim":
        config = fake_envs.make_config("grim-repr", **overrides)
    else:
        path = fake_images.write_npz(tmp_path / "images.npz")
        config = repr_jax.get_config("split_mnist", tasks=path, data={"size": 12}, **overrides)
    experiment = build_experiment(config)
    spec, generator = experiment.spec, build_generator(experiment.config, experiment.spec)
    context = Context(jnp.int32(1), jax.eval_shape(experiment.create_ltm, key))

    def run_step(state, context, key):
        items = generator.sample(state.weights, context, key, batch_size)
        labels = jnp.zeros(len(items), int) if spec.labelled else None
        return generator.step(state, Batch(items, jnp.ones(len(items), bool), labels), context, key)

    actual = compute_xla_bytes(run_step, jax.eval_shape(generator.init, context, key), context, key)
    assert actual <= estimate_device_bytes(experiment)["generator"] <= MAX_OVERESTIMATE * actual


@pytest.mark.parametrize(
    ("name", "batch_size", "max_ratio"),
    [("atari", 32, 1.2), ("atari_extend:reh", 32, 1.2), ("atari_extend:reh", 16_384, 3)],
)
def test_ltm_stage_bounds_xla_analysis(name, batch_size, max_ratio, key):
    experiment = build_experiment(repr_jax.get_config(name, **{"ltm.batch_size": batch_size}))
    config, spec, optimizer = experiment.config, experiment.spec, optax.adam(1e-3)

    def create_arguments(key):
        ltm = experiment.create_ltm(key)
        replay = ReplayBuffer.create(spec, config.ltm.replay_size, 16, jnp.zeros(spec.outputs))
        if experiment.has_generator:
            items = Items.from_array(spec.zeros(config.memory.pool_size))
        else:
            earlier_tasks = [replay.items(config.ltm.replay_size)] * 5
            items = functools.reduce(Items.extend, earlier_tasks)
        pool = LabelledItems(items, jnp.zeros((items.count, spec.outputs)))
        retention_loss = AgentRehearsalLoss(ltm, pool, config.ltm)
        return TrainState.create(ltm.params, optimizer), replay, retention_loss, key

    def run_step(state, replay, retention_loss, key):
        return ltm_train_step(
            state,
            LabelledBatch(*replay.sample(key, batch_size)),
            key,
            apply_fn=retention_loss.ltm.apply,
            optimizer=optimizer,
            retention_loss=retention_loss,
        )

    actual = compute_xla_bytes(run_step, *jax.eval_shape(create_arguments, key))
    assert actual <= estimate_device_bytes(experiment)["ltm"] <= max_ratio * actual


class PeakRecorder(repr_jax.Callback):
    """Records the largest total of live arrays, and the largest workspace of any executable."""

    def __init__(self):
        gc.collect()
        self._backend = jax.extend.backend.get_backend()
        self._old_executables = set(self._backend.live_executables())
        self._old_arrays = jax.live_arrays()
        self._old_bytes = self._count_array_bytes()
        self.array_bytes = self.temporary_bytes = 0

    def on_metrics(self, task, phase, step, metrics):
        self.on_checkpoint(task)

    def on_checkpoint(self, task):
        self.array_bytes = max(self.array_bytes, self._count_array_bytes() - self._old_bytes)
        for executable in set(self._backend.live_executables()) - self._old_executables:
            size = executable.get_compiled_memory_stats().temp_size_in_bytes
            self.temporary_bytes = max(self.temporary_bytes, size)

    def _count_array_bytes(self):
        return sum(array.nbytes for array in jax.live_arrays())


def check_run_against_estimate(config, workdir, teachers=None):
    estimate = max(estimate_device_bytes(build_experiment(config)).values())
    recorder = PeakRecorder()
    repr_jax.train(config, workdir, teachers, [recorder])
    actual = recorder.array_bytes + recorder.temporary_bytes
    assert actual <= estimate <= MAX_OVERESTIMATE * actual


@pytest.mark.slow
@pytest.mark.parametrize("condition", ["reh", "reh-compressed", "dgdmn"])
def test_estimate_bounds_game_run(condition, tmp_path, teachers):
    overrides = {"ltm.steps": 16_384, "ltm.chunk_steps": 8_192, "eval.ltm_points": 1}
    if condition == "dgdmn":
        overrides |= {"memory.pool_size": 50_000, "generator.steps": 2}
    check_run_against_estimate(fake_envs.make_config(condition, **overrides), tmp_path, teachers)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("condition", "overrides"),
    [
        ("dgr", {"memory.pool_size": 50_000, "generator.steps": 2}),
        ("std", {"memory.kind": "ewc", "ltm.network.dense": (3_000,)}),
        ("reh-limit", {"ltm.batch_size": 3_000}),
    ],
)
def test_estimate_bounds_image_run(condition, overrides, tmp_path):
    path = fake_images.write_npz(tmp_path / "images.npz")
    config = fake_images.make_config(path, condition, **{"ltm.steps": 2}, **overrides)
    check_run_against_estimate(config, tmp_path / "run")
