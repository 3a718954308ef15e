"""A faulty memory is refused with one message, before the workdir is created."""

import dataclasses

import fake_envs
import jax
import jax.numpy as jnp
import pytest

import repr_jax
from repr_jax.api.training import build_experiment
from repr_jax.data.labelled import LabelledBatch
from repr_jax.memories.baselines import NoMemory
from repr_jax.memories.protocols import Hooks


def make_memory(hook_methods=(), **methods):
    """Returns a subclass of `NoMemory` with these methods, whose hooks have a float counter."""

    class CounterHooks(Hooks):
        count: jax.Array

    hooks_class = type("FaultyHooks", (CounterHooks,), dict(hook_methods))
    methods = {"make_hooks": lambda self, state, context, key: hooks_class(jnp.zeros(()))} | methods
    return type("Faulty", (NoMemory,), methods)


def return_vector(params, key):
    return jnp.zeros(3)


@pytest.fixture
def name_part(monkeypatch):
    def name_part(part):
        monkeypatch.setattr(fake_envs, "Part", part, raising=False)
        return "fake_envs:Part"

    return name_part


@pytest.mark.parametrize(
    ("hook_methods", "methods", "message"),
    [
        ({}, {"make_hooks": lambda self, state: None}, "make_hooks method .* raised TypeError"),
        ({}, {"make_hooks": lambda *_: {}}, "make_hooks .* a subclass of Hooks"),
        ({}, {"remember": lambda *_: jnp.zeros(2)}, r"remember .* returned float32\[2\]"),
        ({}, {"remember": lambda self, *_: self.typo}, "remember .* AttributeError"),
        ({}, {"retention": lambda *_: return_vector}, "retention .* returned a function"),
        (
            {},
            {"retention": lambda *_: jax.tree_util.Partial(return_vector)},
            r"retention .* float32 scalar, and returned float32\[3\]",
        ),
        ({"compute_loss": lambda self, loss, *_: loss}, {}, r"compute_loss .* \(loss, metrics\)"),
        ({"compute_loss": lambda self, loss: loss}, {}, "compute_loss .* raised TypeError"),
        (
            {"sample_replay": lambda *_: LabelledBatch(jnp.zeros((2, 5)), None)},
            {},
            "sample_replay .* rows of shape",
        ),
        ({"compute_validation_loss": lambda self, ltm: 0}, {}, r"must take \(loss, ltm\)"),
        ({"transform_gradients": lambda *_: None}, {}, "transform_gradients .* returned None"),
        (
            {"observe_update": lambda self, *_: self.replace(count=jnp.int32(1))},
            {},
            r"observe_update .* float32\[\] in .count, and returned int32\[\]",
        ),
    ],
)
def test_faulty_memory_is_refused(hook_methods, methods, message, name_part, tmp_path):
    memory = {"kind": name_part(make_memory(hook_methods, **methods))}
    config = repr_jax.get_config("table:std", smoke=True, tasks="gaussians/2/1", memory=memory)
    with pytest.raises(repr_jax.UserError, match=message) as error:
        repr_jax.train(config, tmp_path / "run")
    assert "fake_envs:Part" in str(error.value) and not (tmp_path / "run").exists()


def test_loss_that_needs_more_items_is_accepted(name_part):
    def sample_without_replacement(frames, params, key):
        return jax.random.choice(key, frames, (100,), replace=False).sum()

    part = make_memory(
        init=lambda *_: jnp.zeros(0),
        remember=lambda self, state, context, items, fit, key: items.frames,
        retention=lambda self, state, *_: jax.tree_util.Partial(sample_without_replacement, state),
    )
    experiment = build_experiment(
        repr_jax.get_config("table:std", memory={"kind": name_part(part)})
    )
    experiment.check_parts()
    assert experiment.has_hooks


def test_faulty_rollout_hook_is_refused_before_teacher(name_part, tmp_path):
    def observe_rollout(self, rollout):
        return dataclasses.replace(self, count=rollout.rewards)

    kind = name_part(make_memory({"observe_rollout": observe_rollout}))
    with pytest.raises(repr_jax.UserError, match="observe_rollout"):
        repr_jax.train(fake_envs.make_config(**{"memory.kind": kind}), tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config_name", "kind"),
    [
        ("table:derpp", "repr_jax.memories.derpp:DerppMemory"),
        ("table:agem", "repr_jax.memories.agem:AgemMemory"),
        ("table:si", "repr_jax.memories.si:SiMemory"),
        ("quickstart:clear", "repr_jax.memories.clear:ClearMemory"),
    ],
)
def test_builtin_memory_passes_as_plugin(config_name, kind):
    experiment = build_experiment(repr_jax.get_config(config_name, memory={"kind": kind}))
    experiment.check_parts()
    assert experiment.has_hooks
