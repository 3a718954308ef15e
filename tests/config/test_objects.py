"""Parts as Python objects: their names, and what another process can do with those."""

import functools
import importlib
import json
import os
import subprocess
import sys
import threading
import types

import flax.linen as nn
import optax
import pytest

import repr_jax
from repr_jax import UserError, get_config
from repr_jax.config.objects import register_object
from repr_jax.config.parts import import_part
from repr_jax.config.resolution import rehash_objects, validate_config
from repr_jax.memories.baselines import NoMemory

NETWORK_CELL = """
import flax.linen as nn, jax

WIDTHS, NAMES = {"hidden": 8}, {"a", "b", "c"}

@jax.jit
def activate(inputs):
    return nn.relu(inputs) * len(NAMES)

class Block(nn.Module):
    scale: float = 1.0

    @nn.compact
    def __call__(self, inputs):
        return self.scale * activate(nn.Dense(WIDTHS["hidden"])(inputs))

RematBlock = nn.remat(Block)

class Network(nn.Module):
    @nn.compact
    def __call__(self, inputs):
        return RematBlock()(inputs)
"""
GENERATOR_SCRIPT = """
import sys, jax.numpy as jnp, optax, repr_jax
from repr_jax.memories.protocols import GeneratorState

class Constant:
    def __init__(self, config, spec):
        self.spec = spec

    def init(self, context, key):
        return GeneratorState(jnp.zeros(self.spec.shape))

    def step(self, state, batch, context, key):
        return GeneratorState(batch.items.mean(axis=0)), {}

    def sample(self, weights, context, key, count):
        return jnp.tile(weights, (count, 1, 1, 1))

def get_config():
    parts = {"generator.kind": Constant, "ltm.optimiser.name": optax.sgd(0.1)}
    return repr_jax.get_config("table", smoke=True, tasks="gaussians/2/1", **parts)

if __name__ == "__main__":
    repr_jax.train(get_config(), "run")
"""


def run_cell(source):
    """Executes `source` as a notebook does, and returns its globals."""
    exec(source, namespace := {"__name__": "__main__"})
    return namespace


def get_network_name(source):
    return register_object("network", run_cell(source)["Network"])


def test_importable_object_is_stored_as_import_path():
    config = get_config("table:std", allow_unused=True, **{"ltm.optimiser.name": optax.lion})
    assert config.ltm.optimiser.name == "optax:lion"
    assert get_config("table", memory={"kind": NoMemory}).memory.kind == "none"


def test_assigned_object_is_named_on_validation():
    config, optimizer = get_config("table"), optax.sgd(0.1)
    config.ltm.optimiser.name = optimizer
    name = json.loads(json.dumps(validate_config(config).to_dict()))["ltm"]["optimiser"]["name"]
    assert name.startswith("optax:GradientTransformation")
    assert import_part("optimizer", name, {}) is optimizer


def test_name_ignores_comments_line_numbers_and_use(key):
    namespace = run_cell(NETWORK_CELL)
    name = register_object("network", namespace["Network"]())
    namespace["Network"]().lazy_init(key, namespace["jax"].ShapeDtypeStruct((1, 2), "float32"))
    assert register_object("network", namespace["Network"]()) == name
    assert name.startswith("__main__:Network()@")
    assert get_network_name(f"# A comment.\n\n{NETWORK_CELL}") == get_network_name(NETWORK_CELL)


@pytest.mark.parametrize(
    ("old", "new"),
    [('"hidden": 8', '"hidden": 9'), ("nn.relu", "nn.gelu"), ("= 1.0", "= 2.0"), (', "c"', "")],
)
def test_name_covers_what_class_refers_to(old, new):
    assert get_network_name(NETWORK_CELL.replace(old, new)) != get_network_name(NETWORK_CELL)


def test_name_covers_attributes_of_user_module():
    namespace = run_cell("def get_rate(count): return settings.rate")
    names = set()
    for rate in (0.1, 0.2):
        namespace["settings"] = types.ModuleType("settings")
        namespace["settings"].rate = rate
        names.add(register_object("schedule", namespace["get_rate"]))
    assert len(names) == 2


@pytest.mark.parametrize(
    "make_object",
    [
        optax.adam,
        lambda value: optax.MultiSteps(optax.sgd(value), 2),
        lambda value: optax.adam(optax.cosine_decay_schedule(value, 10)),
        lambda value: functools.partial(optax.lion, b1=value),
        lambda value: functools.wraps(optax.lion)(functools.partial(optax.lion, b1=value)),
        lambda value: lambda count: value,
        lambda value: nn.Sequential([nn.Dense(2), nn.Dropout(value)]),
    ],
)
def test_name_depends_only_on_values(make_object):
    first, equal, different = (register_object("part", make_object(v)) for v in (0.1, 0.1, 0.2))
    assert first == equal != different


def test_changed_global_renames_object_before_training():
    namespace = run_cell("RATE = 0.1\ndef get_rate(count): return RATE")
    config = get_config("table", **{"ltm.optimiser.schedule": namespace["get_rate"]})
    assert rehash_objects(config).ltm.optimiser.schedule == config.ltm.optimiser.schedule
    namespace["RATE"] = 0.2
    assert rehash_objects(config).ltm.optimiser.schedule != config.ltm.optimiser.schedule


def test_reloaded_class_gets_new_name_and_clears_traces(tmp_path, monkeypatch):
    (tmp_path / "reloaded_part.py").write_text("class Part: ...")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("jax.clear_caches", lambda: calls.append("clear_caches"))
    module, calls = importlib.import_module("reloaded_part"), []
    name = register_object("part", module.Part)
    assert import_part("part", name, {}) is import_part("part", name, {}) and not calls
    importlib.reload(module)
    assert name == "reloaded_part:Part" != register_object("part", module.Part)
    assert import_part("part", name, {}) is module.Part and calls == ["clear_caches"]


def test_unhashable_reference_raises():
    lock = threading.Lock()
    with pytest.raises(UserError, match=r"optimiser\.schedule is .*<lambda>.* of type lock"):
        get_config("table", **{"ltm.optimiser.schedule": lambda count: lock})


@pytest.mark.parametrize("value", [3, None, "", ["a:B"]])
def test_value_that_is_no_part_raises(value):
    with pytest.raises(UserError, match=r"memory\.kind must be a name, a class"):
        get_config("table", memory={"kind": value})


@pytest.mark.slow
def test_other_optimizer_instance_reuses_neither_step_nor_workdir(tmp_path):
    class Memory(NoMemory):
        def __init__(self, config, spec, strength):
            super().__init__(config, spec)

    def train_bias(workdir, learning_rate):
        config = get_config("table:std", smoke=True, tasks="gaussians/2/1", **{"ltm.steps": 1})
        config.memory.kind = functools.partial(Memory, strength=1)
        config.ltm.optimiser.name = optax.sgd(learning_rate)
        repr_jax.train(config, tmp_path / workdir)
        return repr_jax.load(tmp_path / workdir).network.params["output"]["bias"]

    bias = train_bias("first", 0.1)
    assert bias.any() and train_bias("second", 0.2) == pytest.approx(2 * bias)
    assert train_bias("first", 0.1) == pytest.approx(bias)
    with pytest.raises(UserError, match=r"(?s)ltm\.optimiser\.name: stored .* digits after @"):
        train_bias("first", 0.2)


@pytest.mark.slow
def test_run_of_script_resumes_and_loads_in_another_process(tmp_path, capsys):
    path, workdir = tmp_path / "script.py", tmp_path / "run"
    path.write_text(GENERATOR_SCRIPT)
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    subprocess.run([sys.executable, path], cwd=tmp_path, env=environment, check=True)

    assert repr_jax.load(workdir).classifier([[0.0, 0.0]]).shape == (1,)
    with pytest.raises(UserError, match=r"__main__:Constant@\w+ is a Python object .* trust="):
        repr_jax.load(workdir).generator(2)
    # A config file's classes are in another module, so they are matched by their short names.
    expected = repr_jax.load(workdir, trust=path).generator(2)
    assert "Using __config__:Constant@" in capsys.readouterr().err

    namespace = run_cell(GENERATOR_SCRIPT.partition("if __name__")[0])
    assert repr_jax.load(workdir, trust=namespace["Constant"]).generator(2).equals(expected)
    metrics = (workdir / "metrics.jsonl").read_text()
    repr_jax.train(namespace["get_config"](), workdir)
    assert (workdir / "metrics.jsonl").read_text() == metrics
