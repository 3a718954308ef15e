"""A learner on the public contract: the example of docs/learners.md, `vtrace`, and faulty ones."""

import sys

import doc_examples
import fake_envs
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import repr_jax
from repr_jax.agents.learner import RolloutLearner
from repr_jax.api.training import build_experiment
from repr_jax.config.schema import LEARNERS
from repr_jax.training.teacher import get_teacher_config, import_learner, make_teacher_phase

SECTION = {"envs": 16, "batch_size": 32, "discount": 0, "optimiser.learning_rate": 1e-2}


def make_config(learner, condition="std", **overrides):
    defaults = {"tasks": "cue/1", "stm.learner": learner, "stm.plugin": SECTION}
    return fake_envs.make_config(condition, **defaults | overrides)


class Recorder(RolloutLearner):
    """Reports what it was given, and learns nothing."""

    def compute_epsilon(self, progress):
        return 0.5

    def update(self, state, unrolls, key, **step_arguments):
        min_probability = jnp.exp(unrolls.log_probs.min())
        metrics = {"steps": unrolls.actions.size, "min_probability": min_probability}
        return state.replace(step=state.step + 1), metrics


def define_learner(monkeypatch, base=Recorder, **members):
    monkeypatch.setitem(sys.modules, "learners", module := type(sys)("learners"))
    module.Mine = type("Mine", (base,), members)
    return "learners:Mine"


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"base": object}, "must be a subclass of"),
        ({"base": RolloutLearner}, "lacks the method update"),
        ({"__init__": lambda self: None}, r"takes \(config, spec\)"),
        ({"__init__": lambda self, config, spec: config.ltm}, "__init__.*AttributeError"),
        ({"init": lambda self, params: None}, r"init\(params, optimizer, key\).*TypeError"),
        ({"init": lambda self, params, optimizer, key: params}, "expected a TrainState, got dict"),
        ({"compute_epsilon": lambda self, progress: jnp.ones(2)}, r"scalar, got float32\[2\]"),
        ({"update": lambda self, state, unrolls, key: None}, "update.*keyword argument"),
        ({"update": lambda self, state, *_, **__: state}, r"expected \(state, metrics dict\)"),
        ({"update": lambda self, state, *_, **__: (state.params, {})}, "structure of state"),
        (
            {"update": lambda self, state, *_, **__: (state.replace(step=state.step / 2), {})},
            r"expected state.step int32\[\], got float32\[\]",
        ),
        (
            {"update": lambda self, state, unrolls, key, **_: (state, {"a": unrolls.rewards})},
            r"expected a to be a scalar, got float32\[8, 4\]",
        ),
    ],
)
def test_faulty_learner_is_rejected(members, message, monkeypatch):
    config = make_config(define_learner(monkeypatch, **members))
    with pytest.raises(repr_jax.UserError, match=message) as error:
        build_experiment(config).check_parts()
    assert "learners:Mine" in str(error.value)


def test_learner_that_ignores_memory_is_rejected(monkeypatch):
    name = define_learner(monkeypatch)
    build_experiment(make_config(name, "ewc")).check_parts()
    config = make_config(name, "ewc", dual_memory=False, **{"ltm.target": "q"})
    with pytest.raises(repr_jax.UserError, match=r"ignore memory.kind=ewc.*retention_loss"):
        build_experiment(config).check_parts()


def test_declared_actor_critic_needs_policy_target(monkeypatch):
    config = make_config(define_learner(monkeypatch, actor_critic=True))
    with pytest.raises(repr_jax.UserError, match=r"Mine has no Q-values: set ltm\.target=policy"):
        build_experiment(config).check_parts()


def test_batch_must_have_whole_unrolls(monkeypatch):
    config = make_config(define_learner(monkeypatch), **{"stm.plugin.batch_size": 4})
    with pytest.raises(repr_jax.UserError, match=r"batch_size=4 must be a multiple of .*rollout=8"):
        build_experiment(config).check_parts()


def test_schema_agrees_with_declarations():
    assert {name: import_learner(name).actor_critic for name in LEARNERS} == LEARNERS


def test_teacher_config_has_options_and_own_section_only():
    config = make_config("mine:Learner", **{"stm.options.rate": 2})
    stm = get_teacher_config(config)["stm"]
    assert stm["options"] == {"rate": 2} and "plugin" in stm and not stm.keys() & LEARNERS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("is_host_loop", [False, True])
def test_updates_get_behaviour_policy(is_host_loop, monkeypatch, key):
    config = make_config(define_learner(monkeypatch), **{"stm.steps": 256, "stm.plugin.epochs": 3})
    env = fake_envs.CueEnv(1)
    if is_host_loop:
        env = fake_envs._ObservedCueEnv(env, lambda env, policy: None)
    config = fake_envs.get_shared_config(config)
    phase = make_teacher_phase(config, env, fake_envs.make_model(env.spec))
    state, metrics = phase.run_chunk(phase.init(key), range(256), key)
    assert state.learner.train_state.step == 3 * 256 / 32
    assert metrics["steps"] == 32
    assert metrics["min_probability"] == pytest.approx(0.5 / 4)


@pytest.mark.slow
def test_vtrace_critic_learns_discounted_return(key):
    overrides = {"stm.learner": "vtrace", "ltm.target": "policy", "stm.steps": 20_000}
    overrides["stm.vtrace"] = SECTION | {"discount": 0.5}
    env, config = fake_envs.CounterEnv(), fake_envs.make_shared_config(**overrides)
    model = fake_envs.make_model(env.spec, actor_critic=True, dense=())
    phase = make_teacher_phase(config, env, model)
    state = phase.init(key)
    for start in range(0, phase.steps, phase.chunk_steps):
        steps = range(start, min(start + phase.chunk_steps, phase.steps))
        state, _ = phase.run_chunk(state, steps, key)
    observations = 255 * np.eye(5, 8, dtype="uint8").reshape(5, *env.spec.shape)
    values = jax.device_get(phase.get_result(state)(observations))[:, -1]
    np.testing.assert_allclose(values, [1.9375, 1.875, 1.75, 1.5, 1], atol=0.03)


@pytest.mark.slow
def test_documented_learner_trains_teachers_and_ltm(tmp_path, monkeypatch, teachers):
    monkeypatch.syspath_prepend(tmp_path)
    doc_examples.write_example_files("learners.md", tmp_path)
    overrides = {"tasks": "cue/1,cue/2", "dual_memory": False, "ltm.target": "q"}
    overrides |= {"stm.options.target_rate": 0.1, "eval.ltm_points": 1}
    config = make_config("my_learner:HuberQ", "reh", **overrides)
    results = repr_jax.train(config, tmp_path / "run", teachers)
    assert min(results["teacher_scores"]) > 8
    assert results["retention"] > 0.8 and results["acquisition"] > 0.8
    assert (teachers / results["teacher_files"]["cue/1"]).is_file()

    del sys.modules["my_learner"]
    assert repr_jax.load(tmp_path / "run").network.network.output_size == 4
    assert "my_learner" not in sys.modules
