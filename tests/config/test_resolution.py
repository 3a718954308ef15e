"""Resolution of config names, files, conditions and overrides."""

import importlib
import re
import shutil
import subprocess
import sys

import pytest

from repr_jax import UserError, get_config
from repr_jax.config.conditions import CONDITION_DEFINITIONS
from repr_jax.config.resolution import list_config_conditions, validate_config
from repr_jax.config.task_entries import read_task_entries


@pytest.mark.parametrize("name", list_config_conditions())
@pytest.mark.parametrize("smoke", [False, True])
def test_builtin_conditions_match_definitions(name, smoke):
    supported = list_config_conditions()[name]
    assert get_config(name).condition in supported
    for condition in supported:
        config = get_config(f"{name}:{condition}", smoke=smoke)
        expected = CONDITION_DEFINITIONS[config.domain][condition].overrides
        if condition == "ewc" and name in ("split_mnist", "permuted_mnist"):
            expected = expected | {"ltm.network.task_gains": False}  # These give no task identity.
        assert config.is_locked and validate_config(config).condition == condition
        assert {key: config[key] for key in expected} == expected


def test_every_condition_is_supported():
    pairs = list_config_conditions()
    assert set().union(*pairs.values()) == set().union(*CONDITION_DEFINITIONS.values())
    for name in ("minatar", "atari_cpu"):
        assert set(pairs["atari"]) - set(pairs[name]) == {"reh-rev", "repr-rev"}


def test_config_file_inherits_base_conditions(tmp_path):
    (tmp_path / "custom.py").write_text(
        "import repr_jax\nget_config = lambda: repr_jax.get_config('minatar', seed=4)\n"
    )
    custom, base = (
        get_config(f"{name}:ewc-policy") for name in (tmp_path / "custom.py", "minatar")
    )
    assert (custom.ltm, custom.memory) == (base.ltm, base.memory)


@pytest.mark.parametrize(
    "initial_name",
    ["quickstart", "atari:ac-repr", "atari:ewc-policy", "atari_grim:repr-norm-scratch"],
)
def test_config_file_reverts_initial_condition(initial_name, tmp_path):
    (tmp_path / "custom.py").write_text(
        f"import repr_jax\nget_config = lambda: repr_jax.get_config({initial_name!r}, seed=4)\n"
    )
    expected = get_config(f"{initial_name.split(':')[0]}:repr", seed=4)
    assert get_config(f"{tmp_path}/custom.py:repr").to_dict() == expected.to_dict()


@pytest.mark.parametrize("name", ["atari", "quickstart"])
def test_copied_builtin_config_file(name, tmp_path):
    copy = shutil.copy(importlib.import_module(f"repr_jax.configs.{name}").__file__, tmp_path)
    for condition in ("", ":std", ":online-ewc-policy"):
        copied = get_config(f"{copy}{condition}").to_dict()
        assert copied | {"base": name} == get_config(f"{name}{condition}").to_dict()


def test_condition_label_lists_deviations():
    assert get_config("atari", memory={"kind": "none"}).condition == "repr with memory.kind=none"
    assert get_config("atari:ewc", memory={"ewc": {"strength": 5}}).condition == "ewc"
    assert get_config("atari", ltm={"states": "generated"}).condition.endswith("states=generated")
    assert get_config("atari:reh-rev", tasks="atari/pong").condition.startswith(
        "reh-rev with tasks"
    )
    relabelled = get_config("atari")
    relabelled.condition = "std"
    relabelled = validate_config(relabelled)
    assert relabelled.condition == "std with memory.kind=pseudo"
    relabelled.memory.kind = "none"
    assert validate_config(relabelled).condition == "std"


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("stm.steps", "1e6", 1_000_000),
        ("stm.steps", "2_000_000", 2_000_000),
        ("ltm.alpha", "1", 1.0),
        ("stm.best_window", "false", False),
        ("ltm.network.dense", "64,32", (64, 32)),
        ("ltm.network.dense", "64", (64,)),
        ("ltm.network.conv", "[[8, 3, 1]]", ((8, 3, 1),)),
        ("memory.capacity", "1e3", 1000),
        ("generator.options.depth", "3", 3),
        ("tasks", "ALE/Pong-v5, atari/RoadRunner,", ("atari/pong", "atari/road_runner")),
        ("tasks", "minatar/SpaceInvaders", ("minatar/space_invaders",)),
    ],
)
def test_parse_command_line_value(key, text, value):
    resolved = get_config("atari", allow_unused=True, **{key: text})[key]
    assert resolved == value and type(resolved) is type(value)


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("atari_gpu", {}, "Nearest: atari_cpu"),
        ("atari:grim_repr", {}, "Nearest: grim-repr,"),
        ("atari", {"condition": ""}, "condition must be a non-empty string"),
        ("atari:std", {"condition": "reh"}, "Give the condition once"),
        ("atari", {"tasks": "minatar/pong"}, "Choose from: minatar/asterix"),
        ("atari", {"ltm.network.dense": "{[64]}"}, "layer widths"),
        ("atari", {"memory.options.a": 1, "memory.options.a.b": 2}, "a value and a section"),
        ("missing.py", {}, "no config file"),
        ("atari", {"stm.step": 5}, "Nearest: stm.steps"),
        ("atari", {"tasks": "atari/pongg"}, "Nearest: atari/pong"),
        ("atari", {"tasks": "atari/combat"}, "Unknown game"),
        ("atari", {"tasks": ""}, "at least one game"),
        ("atari", {"tasks": "atari/pong,minatar/breakout"}, "mixes atari and minatar"),
        ("atari", {"tasks": ["atari/pong", {"id": "atari/boxing", "name": "atari/pong"}]}, "twice"),
        (
            "atari",
            {"tasks": ["atari/pong", {"id": "atari/pong", "env.sticky_actions": 1}]},
            "twice",
        ),
        ("minatar:repr-partial", {}, "a condition of atari_partial, but not of minatar"),
        ("atari", {"base": "minatar"}, "--config=NAME"),
        ("atari", {"stm.learner": "actor_critic"}, "set ltm.target=policy"),
        ("atari:pr", {"ltm.target": "advantage"}, "set ltm.target=q"),
        ("atari:pr", {"ltm.states": "generated"}, "needs a teacher"),
        ("atari:ac-repr", {"stm.steps": 10}, "stm.actor_critic.warmup_steps (50,000) must be"),
        ("atari_grim", {"generator.grim.mismatch": True}, "needs ltm.states=generated"),
        ("atari_grim:grim-repr-norm-scratch", {"stm.network.conv": ()}, "STM has 1 hidden"),
        ("quickstart:reh-limit", {"ltm.network.dense": ()}, "LTM has 1 hidden"),
        ("atari", {"tasks": "tfds/mnist"}, "this config is for games"),
        ("atari", {"data.size": 8}, "a key for images"),
        ("images", {"stm.steps": 8}, "a key for games"),
        ("images", {"tasks": "atari/pong"}, "this config is for images"),
        ("images", {"tasks": "tfds/../x"}, "must be like tfds/mnist"),
        ("images", {"tasks": "a.npz,./a.npz"}, "'a' twice"),
        ("images", {"data.channels": 2}, "1 or 3"),
        ("images", {"data.flip": "true"}, "substrings of task names"),
        ("images", {"ltm.network.blocks": "32,64"}, "channels by block"),
        ("images", {"ltm.network.task_gains": True}, "incompatible with rehearsal"),
        ("atari", {"memory.capacity": "all"}, "or 'generator'"),
        ("atari", {"analysis.states": 150}, "two batches"),
        ("atari", {"tasks": [{"id": "atari/pong", "seed": 1}]}, "Unknown task key 'seed'"),
        ("atari", {"tasks": [{"id": "atari/pong", "stm.steps": 9}]}, "less than stm.steps (9)"),
        ("atari", {"ltm.target": "advantages"}, "Did you mean 'advantage'?"),
        ("atari", {"generator.kind": "gan"}, "my_package:MyClass"),
        ("atari", {"stm.steps": "0"}, "stm.steps must be an integer from 1"),
        ("atari", {"stm.steps": "1.5"}, "must be an integer"),
        ("atari", {"stm.steps": "1e12"}, "must be an integer"),
        ("atari", {"ltm.alpha": "1.5"}, "at most 1"),
        ("atari", {"ltm.alpha": float("nan")}, "must be a number"),
        ("atari", {"ltm.optimiser.learning_rate": 0}, "above 0"),
        ("atari", {"generator.optimiser.beta2": 1}, "below 1"),
        ("atari", {"generator.options.x": "{1, 2}"}, "a number, a string"),
        ("atari", {"ltm.steps": 1000, "smoke": True}, "ltm.warmup_steps (50,000) must be less"),
        ("atari", {"stm.best_window": "maybe"}, "true or false"),
        ("atari", {"ltm.network.conv": "(8, 3)"}, "(channels, size, stride)"),
        ("atari", {"ltm.steps": 1000}, "ltm.warmup_steps (50,000) must be less"),
        ("atari:grim-repr", {"generator.grim.layer": 5}, "has 4 hidden layers"),
        ("atari:grim-repr", {"generator.grim.layer": 4}, "is dense"),
        ("quickstart", {"generator.warm_start": True}, "always trains from scratch"),
    ],
)
def test_invalid_config_error(name, overrides, message):
    with pytest.raises(UserError, match=re.escape(message)):
        get_config(name, **overrides)


def test_override_precedence_and_smoke_limits():
    config = get_config("atari:reh-norm", smoke=True, ltm={"target": "q"}, eval={"max_steps": 9})
    assert (config.ltm.target, config.eval.max_steps, config.ltm.steps) == ("q", 9, 128)


def test_path_task_ids_and_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    config = get_config("images", tasks="~/a/data.npz, b/data.NPZ,my photos/,TFDS/MNIST")
    assert [(entry.id, entry.name) for entry in read_task_entries(config)] == [
        (f"{tmp_path}/a/data.npz", "a/data"),
        (f"{tmp_path}/b/data.NPZ", "b/data"),
        (f"{tmp_path}/my photos", "my photos"),
        ("tfds/mnist", "tfds/mnist"),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("cifar, cats", ("cifar", "cats")), ("()", ()), ("", ()), ("10", ("10",))],
)
def test_parse_substrings(text, expected):
    assert get_config("images", data={"flip": text}).data.flip == expected


def test_condition_override():
    assert get_config("atari", condition="std").memory.kind == "none"


def test_config_file_conditions_and_task_overrides(tmp_path):
    path = tmp_path / "my config.py"
    path.write_text(
        "import repr_jax\n"
        "CONDITIONS = {'bold': {'ltm.alpha': 0.9}}\n"
        "def get_config():\n"
        "    sticky = {'id': 'ALE/Pong-v5', 'name': 'sticky', 'env': {'sticky_actions': 0.25}}\n"
        "    return repr_jax.get_config('atari', tasks=['atari/pong', sticky])\n"
    )
    config = get_config(f"{path}:bold")
    assert config.ltm.alpha == 0.9
    assert get_config(f"{path}:bold", ltm={"alpha": 1}).condition == "bold with ltm.alpha=1.0"
    assert [
        (entry.id, entry.name, entry.config.env.sticky_actions)
        for entry in read_task_entries(config)
    ] == [
        ("atari/pong", "atari/pong", 0),
        ("atari/pong", "sticky", 0.25),
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def get_config():\n    return 1 / 0\n", "line 2: division by zero"),
        ("CONDITIONS = ['a']\nget_config = dict\n", "CONDITIONS must be like"),
        ("config = {}\n", "must define a get_config()"),
        ("def get_config():\n    return {'tasks': 'atari/pong'}\n", "The config lacks"),
    ],
)
def test_invalid_config_file_error(source, message, tmp_path):
    (tmp_path / "broken.py").write_text(source)
    with pytest.raises(UserError, match=re.escape(message)):
        get_config(tmp_path / "broken.py")


@pytest.mark.slow
def test_get_config_does_not_import_jax():
    code = "import sys, repr_jax; repr_jax.get_config('quickstart'); print('jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_user_condition_extends_config_file(tmp_path):
    (tmp_path / "custom.py").write_text(
        "import repr_jax\nget_config = lambda: repr_jax.get_config('quickstart')\n"
        "CONDITIONS = {'cautious': {'ltm.alpha': 0.1}}"
    )
    assert (
        get_config(f"{tmp_path}/custom.py:cautious").generator == get_config("quickstart").generator
    )


def test_override_replaces_per_task_value():
    config = get_config("atari_cpu", stm={"steps": 5e4})
    assert [entry.config.stm.steps for entry in read_task_entries(config)] == [50_000] * 3


def test_only_repr_plus_has_slots():
    pairs = [
        f"{name}:{condition}"
        for name, supported in list_config_conditions().items()
        for condition in supported
    ]
    for pair in pairs:
        assert (get_config(pair).generator.get("slots", 1) > 1) == pair.endswith(":repr-plus"), pair
