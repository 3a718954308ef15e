"""An override takes effect, or is rejected."""

import importlib

import cli_runner
import fake_envs
import fake_images
import fake_tables
import numpy as np
import pytest

import repr_jax
from repr_jax import UserError, get_config
from repr_jax.config.resolution import list_config_conditions, validate_config
from repr_jax.config.schema import flatten_config
from repr_jax.config.usage import is_key_used


@pytest.mark.parametrize(
    ("name", "key", "value", "requirement", "enabling_overrides"),
    [
        ("split_mnist:std", "ltm.margin", 1, "a memory", {"memory.kind": "real"}),
        ("table", "ltm.margin", 1, "scenario=class", {"data.scenario": "class"}),
        ("table:reh", "ltm.temperature", 2, "pseudo", {"ltm.order_weight": 1}),
        ("table:reh", "ltm.temperature", 2, "compressed", {"memory.kind": "compressed"}),
        ("table", "ltm.alpha", 0.3, "weighting=alpha", {"ltm.weighting": "alpha"}),
        ("table:joint", "ltm.later_rate_factor", 2, "joint=false", {"ltm.joint": False}),
        ("table", "data.label", "y", "a file", {"tasks": "a.csv"}),
        ("table", "data.shuffle_classes", True, "per_task", {"data.classes_per_task": 2}),
        ("table", "generator.latents", 3, "other than mixture", {"generator.kind": "vae"}),
        ("table", "generator.options.rate", 3, "plug-in", {"generator.kind": "mine:Generator"}),
        ("table:std", "memory.capacity", 3, "a buffer", {"memory.kind": "mine:Memory"}),
        ("table:ewc", "memory.ewc.decay", 0.5, "online_ewc", {"memory.kind": "online_ewc"}),
        (
            "table:rbm",
            "generator.rbm.oscillations",
            3,
            "relaxation",
            {"generator.rbm.sampler": "relaxation"},
        ),
        ("quickstart", "stm.dqn.batch_size", 8, "learner=dqn", {"stm.learner": "dqn"}),
        ("quickstart", "ltm.window_steps", 8, "best_window", {"ltm.best_window": True}),
        ("quickstart", "gym.actions", 8, "gym/ID", {"tasks": "gym/CartPole-v1"}),
        ("quickstart", "ltm.copy_first", False, "equal", {"ltm.network.conv": ((16, 3, 1),)}),
        ("quickstart:reh", "memory.pool_size", 8, "pseudo", {"ltm.states": "generated"}),
        ("atari:pr", "ltm.optimiser.learning_rate", 1, "dual_memory", {"dual_memory": True}),
        ("atari:reh-limit", "generator.latents", 8, "pseudo", {"memory.capacity": "generator"}),
        ("atari:reh-compressed", "generator.steps", 8, "pseudo", {"memory.kind": "pseudo"}),
    ],
)
def test_unused_override_is_rejected(name, key, value, requirement, enabling_overrides):
    with pytest.raises(UserError, match=f"^{key} has no effect on .*{requirement}"):
        get_config(name, **{key: value})
    assert get_config(name, allow_unused=True, **{key: value})[key] == value
    assert get_config(name, **{key: value}, **enabling_overrides)[key] == value


@pytest.mark.parametrize(
    ("name", "key", "overrides"),
    [
        # The number of slots sets the batches in which a pool is sampled.
        ("table:noise", "generator.slots", {}),
        ("quickstart:reh", "generator.slots", {"ltm.states": "generated"}),
        # The first teacher is copied only if the two networks' configs are equal.
        ("atari", "stm.network.layer_norm", {"stm.network.dense": (), "ltm.network.dense": ()}),
    ],
)
def test_key_with_indirect_effect_is_used(name, key, overrides):
    assert is_key_used(key, flatten_config(get_config(name, **overrides)))


def test_usage_does_not_depend_on_registered_environments():
    config = flatten_config(get_config("quickstart"))
    assert not is_key_used("env.replace_invalid_actions", config)
    assert is_key_used("env.replace_invalid_actions", config | {"tasks": ["unregistered/maze"]})


def test_unused_key_of_task_entry_is_rejected():
    with pytest.raises(UserError, match=r"generator\.steps has no effect on reh"):
        get_config("atari:reh", tasks=[{"id": "atari/pong", "generator.steps": 5}])


def test_more_evaluations_than_chunks_are_rejected():
    assert get_config("quickstart", eval={"ltm_points": 16}).eval.ltm_points == 16
    with pytest.raises(UserError, match="ltm_points is 17, but the phase has only 16 chunks"):
        get_config("quickstart", eval={"ltm_points": 17})


def test_command_rejects_unused_override_before_making_workdir(tmp_path):
    flags = ("--config=table:std", "--config.generator.steps=5", f"--workdir={tmp_path / 'run'}")
    assert "generator.steps has no effect on std" in cli_runner.call_cli("train", *flags)
    assert not (tmp_path / "run").exists()


def test_config_file_may_set_keys_of_other_conditions(tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(
        "import repr_jax\n"
        "get_config = lambda: repr_jax.get_config('table', memory={'capacity': 7})\n"
    )
    assert get_config(f"{path}:reh-limit").memory.capacity == 7
    with pytest.raises(UserError, match="no effect"):
        get_config(path, memory={"capacity": 8})


def test_builtin_conditions_set_only_used_keys():
    for name, conditions in list_config_conditions().items():
        module = importlib.import_module(f"repr_jax.configs.{name}")
        for condition in set(conditions) - {"noise"}:  # It shortens the loop that trains nothing.
            config = flatten_config(get_config(f"{name}:{condition}"))
            keys = flatten_config(module.CONDITIONS[condition])
            assert [key for key in keys if not is_key_used(key, config)] == [], (name, condition)


def perturb_unused_keys(config):
    """Changes every numeric key that is said to be unused, unless the result is invalid."""
    flat_config = flatten_config(config)
    for key, value in flatten_config(config).items():
        if type(value) in (int, float) and not is_key_used(key, flat_config):
            perturbed = flat_config | {key: value + 1 if type(value) is int else value / 2 + 0.01}
            try:
                validate_config(perturbed)
            except UserError:
                continue
            flat_config = perturbed
    return validate_config(flat_config)


def make_game_config(tmp_path):
    budgets = {"stm.steps": 256, "ltm.steps": 512, "eval.episodes": 2}
    return fake_envs.make_config("ewc", tasks="cue/1,cue/2", **budgets)


def make_image_config(tmp_path):
    path = fake_images.write_npz(tmp_path / "images.npz", classes=4)
    return fake_images.make_config(path, "reh-limit", **{"ltm.steps": 10})


def make_table_config(tmp_path):
    return fake_tables.make_config("gaussians/4/1,gaussians/4/2", **{"ltm.steps": 10})


@pytest.mark.slow
@pytest.mark.parametrize("make_config", [make_game_config, make_image_config, make_table_config])
def test_unused_keys_leave_network_unchanged(make_config, tmp_path):
    config = make_config(tmp_path)
    perturbed = perturb_unused_keys(config)
    assert len(flatten_config(perturbed).items() - flatten_config(config).items()) > 20
    for name, run_config in (("original", config), ("perturbed", perturbed)):
        repr_jax.train(run_config, tmp_path / name)
    expected, actual = (
        repr_jax.load(tmp_path / name).network.params["output"]["kernel"]
        for name in ("original", "perturbed")
    )
    np.testing.assert_array_equal(actual, expected)
