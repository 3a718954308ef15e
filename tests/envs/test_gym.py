import itertools
import json
import multiprocessing
import signal
import sqlite3
import threading

import fake_envs
import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces

import repr_jax
from repr_jax.api.training import build_experiment
from repr_jax.config.env_options import decode_options, parse_option_flags
from repr_jax.config.resolution import validate_config
from repr_jax.config.task_entries import read_task_entries
from repr_jax.data.specs import Spec
from repr_jax.envs.evaluation import evaluate_policy
from repr_jax.workdir.migrations import migrate_origins
from repr_jax.workdir.reading import read_config, read_data_manifest

POLICY = fake_envs.ConstantPolicy(1)


class CountingEnv(gymnasium.Env):
    """By default the observation is the step count, and the reward is the action."""

    def __init__(self, space=None, observe=None, reward=None, action_space=None):
        self.observation_space = spaces.Box(0, 5, (1,)) if space is None else space
        self.action_space = action_space or spaces.Discrete(2, start=3)
        self.observe = observe or (lambda step: np.float32([step]))
        self.reward = reward or (lambda action: action)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.observe(0), {}

    def step(self, action):
        self.step_count += 1
        return self.observe(self.step_count), self.reward(action), False, False, {}


class OldResetEnv(CountingEnv):
    def reset(self):
        return self.observe(0)


class OldStepEnv(CountingEnv):
    def step(self, action):
        return self.observe(0), 0.0, False, {}


class TextSpace(spaces.Space):
    pass


def register_task(env_class=CountingEnv, max_episode_steps=3, **kwargs):
    name = f"Case{len(gymnasium.registry)}-v0"
    gymnasium.register(name, env_class, max_episode_steps=max_episode_steps, kwargs=kwargs)
    return f"gym/{name}"


def register_grid_task(shape, high=255, value=255, dtype="uint8"):
    def observe(step):
        return np.full(shape, value * (step % 2), dtype)

    return register_task(space=spaces.Box(0, high, shape, dtype), observe=observe)


gymnasium.register("Counting-v0", CountingEnv, max_episode_steps=3)
CONVOLUTIONAL = {"stm.network.conv": [(4, 3, 1)]}


def make_factories(tasks, **overrides):
    experiment = build_experiment(repr_jax.get_config("gym", tasks=tasks, **overrides))
    return [task.env_factory for task in experiment.visits]


def test_time_limit_truncates_with_same_step_reset(key):
    (factory,) = make_factories("gym/Counting-v0")
    envs = factory.make_vector_env(2, training=True)
    _, rollout = envs.collect_rollout(None, fake_envs.ConstantPolicy(1), key, 6)()
    step_counts = (rollout.observations[:, 0, 0, 0] - 127.5) / 127.5 * 5
    np.testing.assert_allclose(step_counts, np.outer([0, 1, 2] * 2, [1] + [0] * 7), atol=1e-5)
    assert rollout.truncated[:, 0].tolist() == [False, False, True] * 2
    assert rollout.scores[:, 0].tolist() == [4, 8, 12] * 2 and not rollout.terminated.any()


def test_invalid_action_replacement(key):
    (factory,) = make_factories("gym/Counting-v0")
    envs = factory.make_vector_env(20, training=True)
    _, rollout = envs.collect_rollout(None, fake_envs.ConstantPolicy(3), key, 2)()
    assert set(rollout.rewards.ravel().tolist()) == {3, 4} and (rollout.actions == 3).all()


def test_shared_spec_fits_largest_task():
    frozen_lake = {"id": "gym/FrozenLake-v1", "env.options.map_name": "8x8"}
    assert {factory.spec for factory in make_factories(["gym/CartPole-v1", frozen_lake])} == {
        Spec.for_vectors(64, 4)
    }


def test_has_public_observations():
    factories = make_factories("gym/CartPole-v1,gym/Counting-v0")
    assert [factory.has_public_observations for factory in factories] == [True, False]


@pytest.mark.parametrize(
    ("task", "overrides", "is_image"),
    [
        (register_grid_task((24, 24, 3)), {}, True),
        (register_grid_task((24, 24, 3), 1, 0.777, "float32"), {}, True),
        (register_grid_task((7, 7, 3), value=9), {}, False),
        (register_grid_task((24, 24, 3), value=9), {}, False),
        (register_grid_task((7, 7, 3), value=9), CONVOLUTIONAL, True),
        (register_grid_task((7, 7), 1, 1, "bool"), CONVOLUTIONAL, True),
        (register_grid_task((24, 24), 1, 0.777, "float32"), {}, False),
        (register_grid_task((24, 24), 1e9, 3, "float32"), {}, False),
        (register_grid_task((24, 24), 5000, 3000, "int32"), {}, False),
        (register_grid_task((24, 24, 3), 1, 200, "float32"), {}, False),
    ],
)
def test_only_images_are_quantized(task, overrides, is_image):
    (factory,) = make_factories(task, **overrides)
    assert factory.spec.is_image == is_image


@pytest.mark.parametrize(
    ("low", "high", "offset", "unit"),
    [
        (-np.inf, np.inf, 2e9, 1),
        (-np.inf, np.inf, 0, 1e-9),
        (-1e30, 1e30, 5e4, 1),
        (-100, 100, 90, 1e-3),
        (0, 1, 0, 1e6),
    ],
)
def test_variation_survives_encoding(low, high, offset, unit):
    def observe(step):
        return np.float64([offset + unit * step])

    (factory,) = make_factories(register_task(space=spaces.Box(low, high), observe=observe))
    values = factory.encoder.encode([observe(step) for step in range(3)], factory.spec)[:, 0, 0, 0]
    assert (np.diff(values) > 5).all() and (np.abs(values - 127.5) < 127.5).all()


def test_variation_between_long_episodes_survives_encoding():
    class PriceEnv(CountingEnv):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            price = self.np_random.uniform(8e5, 8e5 + 4)
            self.observe = lambda step: [price]
            return [price], {}

    (factory,) = make_factories(register_task(PriceEnv, 10_000, space=spaces.Box(0, np.inf)))
    low, high = factory.encoder.encode([[8e5 + 1], [8e5 + 3]], factory.spec)[:, 0, 0, 0]
    assert high - low > 5


def test_stored_encoding_reveals_no_single_episode():
    episode_indices = itertools.count()

    class RareValueEnv(CountingEnv):
        def reset(self, *, seed=None, options=None):
            has_value = next(episode_indices) == 1
            self.observe = lambda step: [has_value * (6412.37 + 1e-3 * step)]
            return super().reset(seed=seed)

    task = register_task(RareValueEnv, space=spaces.Box(0, np.inf))
    layout = build_experiment(repr_jax.get_config("gym", tasks=task)).describe_data()["layout"]
    (encoding,) = layout["encodings"].values()
    assert not any(offset for _, offset, _ in encoding["rescalings"])


def test_custom_entry_is_omitted_and_logged(capsys):
    space = spaces.Dict(goal=TextSpace(), cell=spaces.Discrete(3))
    make_factories(register_task(space=space, observe=lambda step: {"goal": "a", "cell": step}))
    assert "observation['goal']" in capsys.readouterr().err


def test_array_reward(key):
    (factory,) = make_factories(register_task(reward=lambda action: np.array([action])))
    assert evaluate_policy(factory, POLICY, 2, 10, key) == [12, 12]


def test_late_nan_names_task_and_component(key):
    def observe(step):
        return {"speed": [1, np.nan if step == 140 else 0]}

    space = spaces.Dict(speed=spaces.Box(-1, 1, (2,)))
    task = register_task(max_episode_steps=200, space=space, observe=observe)
    (factory,) = make_factories(task)
    with pytest.raises(repr_jax.UserError, match=rf"{task}: observation\['speed'\]\[1\] is nan"):
        evaluate_policy(factory, POLICY, 2, 200, key)


def test_env_lives_on_one_thread_and_stops_after_evaluation(key):
    events = []

    class DatabaseEnv(CountingEnv):
        def __init__(self):
            super().__init__()
            self.connection = sqlite3.connect(":memory:")

        def step(self, action):
            events.append(self.connection.execute("select 'step'").fetchone()[0])
            return super().step(action)

        def close(self):
            self.connection.close()
            events.append(threading.get_ident())

    (factory,) = make_factories(register_task(DatabaseEnv))
    events.clear()
    assert evaluate_policy(factory, POLICY, 2, 10, key) == [12, 12]
    assert events == ["step"] * 6 + [threading.get_ident()] * 2


@pytest.mark.slow
def test_subprocesses_give_same_rollout(key):
    def collect_rollout(uses_subprocesses):
        (factory,) = make_factories("gym/CartPole-v1", **{"gym.subprocesses": uses_subprocesses})
        envs = factory.make_vector_env(2, training=True)
        rollout = envs.collect_rollout(None, POLICY, key, 24)()[1]
        assert len(multiprocessing.active_children()) == child_count + 2 * uses_subprocesses
        return rollout

    child_count = len(multiprocessing.active_children())
    expected = collect_rollout(False)
    assert expected.episode_done.any()
    jax.tree.map(np.testing.assert_array_equal, collect_rollout(True), expected)
    assert len(multiprocessing.active_children()) == child_count


@pytest.mark.slow
def test_worker_ignores_interrupt_at_startup_and_reports_exit(key):
    class InterruptOnUnpickle:
        def __deepcopy__(self, memo):
            return self

        def __reduce__(self):
            return signal.raise_signal, (signal.SIGINT,)

    entry_point = "gymnasium.envs.classic_control:CartPoleEnv"
    task = register_task(entry_point, sutton_barto_reward=InterruptOnUnpickle())
    (factory,) = make_factories(task, **{"gym.subprocesses": True})
    other_children = set(multiprocessing.active_children())
    envs = factory.make_vector_env(1, training=True)
    assert envs.collect_rollout(None, POLICY, key, 3)()[1].episode_done[-1, 0]

    (worker,) = set(multiprocessing.active_children()) - other_children
    worker.kill()
    worker.join()
    with pytest.raises(repr_jax.UserError, match=f"{task}: a subprocess exited"):
        envs.collect_rollout(None, POLICY, key, 3)()


def write_workdir(workdir, config, layout):
    (workdir / "config.json").write_text(json.dumps(config))
    (workdir / "data.json").write_text(json.dumps({"layout": layout, "sources": []}))


@pytest.mark.parametrize("is_per_task", [False, True])
def test_options_keep_types_in_stored_config(is_per_task, tmp_path):
    options = {
        "costs": {1: 0.5, (0, 1): [None]},
        "empty": {},
        "image": "python:3.12",
        "limit": -np.inf,
        "nested": {"a": ["1", (2,), ()], "b": None, "c": {"items": 1}, "d": {"x.y": True}},
        "ticker": "7203",
    }
    overrides = {"tasks": [{"id": "gym/A-v0", "env.options": options}]}
    if not is_per_task:
        overrides = {"tasks": "gym/A-v0", "env.options": options}
    write_workdir(tmp_path, repr_jax.get_config("gym", **overrides).to_dict(), {})
    (entry,) = read_task_entries(validate_config(read_config(tmp_path)))
    assert repr(decode_options(entry.config.env)) == repr(options)


def test_option_flags_are_literals():
    flags = {"a": "{0: [true]}", "b": "'12'", "c": "8x8", "d": "-inf", "e": "None"}
    parsed = parse_option_flags({f"env.options.{name}": text for name, text in flags.items()})
    assert list(parsed.values()) == [{0: [True]}, "12", "8x8", -np.inf, None]


def test_stored_encoding_outlives_change_of_data(tmp_path):
    prices = [7e8]
    task = register_task(space=spaces.Box(0, np.inf), observe=lambda step: [prices[0] + step])
    config = repr_jax.get_config("gym", tasks=task)
    experiment = build_experiment(config)
    write_workdir(tmp_path, config.to_dict(), experiment.describe_data()["layout"])
    prices[0] = 3.0
    (expected,), (actual,) = (
        experiment.visits,
        build_experiment(config, read_data_manifest(tmp_path)).visits,
    )
    assert actual.teacher_name == expected.teacher_name
    item = actual.env_factory.encoder.encode([[7e8 + 1]], experiment.spec)
    assert 100 < item[0, 0, 0, 0] < 155


def test_format_2_checkpoint_matches_its_tasks_with_list_options(tmp_path):
    task = register_task(lambda size: CountingEnv())
    stored_entry = {"env.options.size": [6, [7]], "id": task, "name": "sized"}
    config = repr_jax.get_config("gym").to_dict() | {"tasks": ["gym/Counting-v0", stored_entry]}
    write_workdir(tmp_path, config, {})
    origins = build_experiment(validate_config(read_config(tmp_path))).origins
    stored_origins = [json.dumps(entry) for entry in config["tasks"]]
    assert migrate_origins(stored_origins) == migrate_origins(origins) == origins


def test_format_2_run_keeps_image_encoding_and_tuple_options(tmp_path):
    def make_env(size):
        assert size == (6, 6)
        return CountingEnv(spaces.Box(0, 10, size))

    config = repr_jax.get_config("gym", tasks=register_task(make_env)).to_dict()
    config["env"]["options"] = {"size": [6, 6]}
    write_workdir(tmp_path, config, {"spec": {"shape": [6, 6, 1], "outputs": 4, "dtype": "uint8"}})
    experiment = build_experiment(
        validate_config(read_config(tmp_path)), read_data_manifest(tmp_path)
    )
    observations = [np.full((6, 6), value) for value in (2, 11)]
    items = experiment.visits[0].env_factory.encoder.encode(observations, experiment.spec)
    assert items[:, 0, 0, 0].tolist() == [51, 255]


@pytest.mark.parametrize(
    ("tasks", "overrides", "message"),
    [
        (["gym/Counting-v0", register_grid_task((24, 24))], {}, "an earlier task has vector"),
        (register_grid_task((9, 9), 3, 3), CONVOLUTIONAL | {"gym.image_size": 8}, "image_size=9"),
        (register_task(action_space=spaces.Box(-1, 1)), {}, "must have Discrete actions"),
        (register_task(space=spaces.Sequence(spaces.Discrete(2))), {}, "of a fixed size"),
        (register_task(space=TextSpace()), {}, "numeric entry"),
        (register_task(OldResetEnv), {}, "Case.*old Gym API"),
        (register_task(OldStepEnv), {}, "Case.*old Gym API"),
        (register_task(observe=lambda step: [np.inf]), {}, r"Case.*observation\[0\] is inf"),
        (register_task(observe=lambda step: [1, 2]), {}, "must be in Box"),
        (register_task(space=spaces.Discrete(2), observe=lambda step: -1), {}, "got -1"),
        (register_task(reward=lambda action: [1, 2]), {}, "one finite number"),
        (register_task(reward=lambda action: 1 / 0), {}, "step raised ZeroDivision.*test_gym.py"),
        ("gym/CartPole-v1", {"env.options.a": {1}}, "not set"),
        (
            "gym/CartPole-v1",
            {"env.options.a": {1: 2}, "env.options.a.b": 1},
            "both a value and a section",
        ),
        ("gym/CartPol-v1", {}, "CartPole"),
        ("gym/missing:Custom-v0", {}, "PYTHONPATH"),
        ("gym/CartPole-v1", {"env.options.colour": 1}, "colour"),
        ("gym/CartPole-v1", {"gym.inputs": 2}, "--config.gym.inputs=4"),
        ("gym/CartPole-v1,minatar/breakout", {}, "mixes gym and minatar"),
        ("minatar/breakout", {"env.options.colour": 1}, "takes none"),
    ],
)
def test_invalid_task_errors(tasks, overrides, message):
    with pytest.raises(repr_jax.UserError, match=message):
        make_factories(tasks, **overrides)
