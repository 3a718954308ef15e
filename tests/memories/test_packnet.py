import dataclasses
import types

import fake_envs
import fake_images
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from run_observers import train_until

import repr_jax
from repr_jax.agents.distillation import ltm_train_step
from repr_jax.agents.train_state import TrainState
from repr_jax.config.task_entries import get_shared_config
from repr_jax.data.labelled import LabelledBatch
from repr_jax.memories.packnet import PackNetMemory
from repr_jax.memories.protocols import Context
from repr_jax.networks.model import Model
from repr_jax.workdir.reading import read_metrics_log

PARAMS = {
    "kernel": np.float32([[1, -8, 3, 7], [-5, 2, 6, -4]]),
    "bias": np.zeros(4, "float32"),
    "batch_stats": {"count": np.float32(0)},
}
# Every parameter gets an update of 0.125, whatever its gradient, as it may from weight decay.
OPTIMIZER = optax.stateless_with_tree_map(lambda gradient, _: jnp.full_like(gradient, 0.125))


@jax.jit
def apply_update(state):
    def train_fn(params, inputs, key):
        statistics = {"count": params["batch_stats"]["count"] + 1}
        return inputs @ params["kernel"] + params["bias"], {"batch_stats": statistics}

    batch, key = LabelledBatch(jnp.eye(2), jnp.zeros((2, 4))), jax.random.key(0)
    return ltm_train_step(state, batch, key, apply_fn=None, train_fn=train_fn, optimizer=OPTIMIZER)


@dataclasses.dataclass
class Trainer:
    """Applies four updates to each task, and prunes half of the free weights after two."""

    params: dict

    def __post_init__(self):
        fractions = {"prune_fraction": 0.5, "retrain_fraction": 0.5}
        config = fake_envs.make_shared_config("packnet", **{"memory.packnet": fractions})
        self.memory = PackNetMemory(config, None)
        self.state = self.memory.init(self._make_context(0), None)

    def train_task(self, task):
        context = self._make_context(task)
        hooks = self.memory.make_hooks(self.state, context, None)
        state = TrainState.create(self.params, OPTIMIZER, hooks=hooks)
        for _ in range(context.update_count):
            state, _ = apply_update(state)
        self.params = state.params
        context = self._make_context(task).replace(hooks=state.hooks)
        self.state = self.memory.remember(self.state, context, None, None, None)

    def get_kernel(self, task):
        return self.memory.get_task_params(self.state, self.params, task)["kernel"].tolist()

    def _make_context(self, task):
        model = Model(types.SimpleNamespace(collection_names=["batch_stats"]), self.params, 0, 1)
        return Context(task, model, update_count=4, distinct_task=task)


def test_smallest_weights_are_pruned_and_the_rest_retrained():
    trainer = Trainer(PARAMS)
    trainer.train_task(0)
    assert trainer.params["kernel"].tolist() == [[0, -7.5, 0, 7.5], [-4.5, 0, 6.5, 0]]
    assert trainer.params["bias"].tolist() == [0.5] * 4
    assert trainer.params["batch_stats"]["count"] == 4
    assert trainer.state.masks.nbytes == 2  # A bit for each of 13 parameters.


def test_later_task_changes_only_free_weights():
    trainer = Trainer(PARAMS)
    for task in range(2):
        trainer.train_task(task)
    assert trainer.get_kernel(0) == [[0, -7.5, 0, 7.5], [-4.5, 0, 6.5, 0]]
    # The four free weights are equal, so the first two are pruned.
    assert trainer.get_kernel(1) == [[0, -7.5, 0, 7.5], [-4.5, 0.5, 6.5, 0.5]]
    assert trainer.params["bias"].tolist() == [0.5] * 4
    task_params = [trainer.memory.get_task_params(trainer.state, trainer.params, t) for t in (0, 1)]
    assert [params["batch_stats"]["count"] for params in task_params] == [4, 8]


def test_revisit_replaces_its_mask_and_preserves_other_tasks():
    trainer = Trainer(PARAMS)
    for task in (0, 1, 0):
        trainer.train_task(task)
    assert len(trainer.state.masks) == 2
    assert trainer.get_kernel(0) == [[0, -7.5, 0.5, 7.5], [-4.5, 0.5, 6.5, 0.5]]
    assert trainer.get_kernel(1) == [[0, -7.5, 0, 7.5], [-4.5, 0.5, 6.5, 0.5]]


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("split_mnist", "data.scenario", "class"),
        ("table", "ltm.patience", 3),
        ("minatar", "stm.best_window", True),
    ],
)
def test_incompatible_config_is_rejected(name, key, value):
    config = get_shared_config(repr_jax.get_config(f"{name}:packnet", **{key: value}))
    with pytest.raises(repr_jax.UserError, match=f"PackNet needs {key}="):
        PackNetMemory(config, None).init(None, None)


def assert_outputs_preserved(run, task, items):
    expected = run.load_network(task, task)
    actual, unmasked = run.get_network(task), run.network
    if run.config.domain != "games":
        expected, actual, unmasked = (m.with_task_index(task) for m in (expected, actual, unmasked))
    np.testing.assert_array_equal(actual(items), expected(items))
    assert not np.allclose(unmasked(items), expected(items))


@pytest.mark.slow
def test_classifier_is_preserved_exactly_across_resumption(tmp_path):
    path, workdir = fake_images.write_npz(tmp_path / "images.npz"), tmp_path / "run"
    config = fake_images.make_config(path, "packnet", **{"checkpoint.every_seconds": 0})
    train_until((1, "ltm", 200), config, workdir)  # Its checkpoint is after the pruning.
    assert repr_jax.evaluate(workdir)["scores"] == [1]
    results = repr_jax.train(config, workdir)
    assert results["scores"][-1] == [1, 1, 1]
    mask_bytes = np.ceil((101 * 32 + 33 * 6) / 8)
    assert results["memory_bytes"] == [mask_bytes, 2 * mask_bytes, 3 * mask_bytes]

    run, (images, _) = repr_jax.load(workdir), fake_images.make_images(6, 2, seed=5)
    for task in range(2):
        assert_outputs_preserved(run, task, images)
    # A task keeps a quarter of the free weights, and all of its own head.
    params = [run.get_network(task).params for task in range(3)]
    assert [np.count_nonzero(p["Dense_0"]["kernel"]) for p in params] == [800, 1400, 1850]
    assert np.all(run.network.params["output"]["bias"])


@pytest.mark.slow
def test_games_are_preserved_exactly_when_tasks_are_appended(tmp_path, teachers):
    def make_config(tasks):
        overrides = {"ltm.network.dense": (128,), "memory.packnet.prune_fraction": 0.5}
        return fake_envs.make_config("packnet", tasks=tasks, **overrides)

    repr_jax.train(make_config("cue/1"), tmp_path, teachers)
    results = repr_jax.train(make_config("cue/1,cue/2,cue/1"), tmp_path, teachers)
    returns, scores = results["episode_returns"], results["scores"]
    assert returns[0][0] == returns[1][0]
    assert returns[1][1] == returns[2][1]
    assert min(scores[-1]) > 8
    assert results["memory_bytes"][-1] == 2 * results["memory_bytes"][0]
    assert repr_jax.evaluate(tmp_path)["scores"] == scores[-1]

    log = read_metrics_log(tmp_path)
    assert {line["phase"] for line in log} == {"stm", "ltm"}
    curve = [line["metrics"].get("eval/cue/1") for line in log if line["task"] == 1]
    assert [score for score in curve if score is not None] == [scores[0][0]]

    run = repr_jax.load(tmp_path)
    observations = np.zeros((4, 4, 4, 1), "uint8")
    observations[:, 2, 0] = observations[range(4), 0, range(4)] = 255
    assert_outputs_preserved(run, 1, observations)
    assert run.policy(observations, "cue/2").tolist() == [2, 3, 0, 1]
    with pytest.raises(repr_jax.UserError, match="each task has its own parameters"):
        run.policy(observations)
