"""`network.kind` in configs, teacher files and whole runs."""

import doc_examples
import fake_envs
import fake_images
import fake_networks
import fake_tables
import jax
import numpy as np
import pytest

import repr_jax
from repr_jax import UserError
from repr_jax.config.task_entries import read_task_entries
from repr_jax.training.domains.game_task import GameTask
from repr_jax.training.learners.distillation import can_copy_teacher, copy_teacher
from repr_jax.training.teacher import initialize_teacher
from repr_jax.training.teacher_file import load_teacher, save_teacher
from repr_jax.workdir.reading import read_metrics_log

MLP, DUELING = "fake_networks:NormalisedMlp", "fake_networks:Dueling"
ENV = fake_envs.CUE_ENVS["cue/1"]


def make_kinds(kind):
    return {"stm.network.kind": kind, "ltm.network.kind": kind}


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("images", {"kind": "resnet"}, "Did you mean 'resnet18'"),
        ("images", {"options.width": 20}, "needs a ltm.network.kind other than default"),
        ("images", {"kind": "resnet18", "dense": (8,)}, "needs ltm.network.kind=default"),
        (
            "images:std",
            {"kind": "resnet18", "task_gains": True},
            "Set ltm.network.task_gains=false",
        ),
        ("table:rbm", {"kind": MLP, "rbm_layer": True}, "Set ltm.network.rbm_layer=false"),
    ],
)
def test_invalid_config(name, overrides, message):
    with pytest.raises(UserError, match=message):
        repr_jax.get_config(name, ltm={"network": overrides})


def test_copy_first_compares_only_the_keys_that_are_read():
    overrides = {"ltm.copy_first": False, **make_kinds("resnet18")}
    assert not repr_jax.get_config("minatar", **overrides).ltm.copy_first
    with pytest.raises(UserError, match=r"equal stm\.network and ltm\.network"):
        repr_jax.get_config("minatar", **overrides, **{"stm.network.options.width": 20})


@pytest.mark.parametrize(
    ("condition", "overrides", "message"),
    [
        ("std", {"stm.network.kind": "fake_networks:ExtraArgument"}, "ExtraArgument' cannot"),
        ("std", {"ltm.network.kind": DUELING, "stm.init": "trunk"}, "stm.init=trunk modifies"),
        ("grim-repr", {"ltm.network.kind": DUELING}, "which sows 0.*generator.grim.layer"),
        (
            "grim-repr",
            {"ltm.network.kind": MLP, "generator.grim.critic.conv": ((2, 3, 1),)},
            r"generator.grim.critic.conv must be \(\)",
        ),
    ],
)
def test_unsupported_network_is_rejected_before_training(condition, overrides, message, tmp_path):
    with pytest.raises(UserError, match=message):
        repr_jax.train(fake_envs.make_config(condition, **overrides), tmp_path / "run")
    assert not list(tmp_path.rglob("metrics.jsonl"))


def test_teacher_file_imports_only_a_network_that_the_config_names(tmp_path, key):
    overrides = {"stm.network.kind": MLP, "stm.network.options.width": 5}
    config, path = fake_envs.make_shared_config("ac-repr", **overrides), tmp_path / "teacher.npz"
    teacher = initialize_teacher(config, ENV.spec, key)
    save_teacher(path, teacher, "cue/1", ENV, config)

    config = fake_envs.make_shared_config("ac-repr", **{"stm.network.kind": MLP})
    loaded = load_teacher(path, "cue/1", ENV, config).model
    assert loaded.network == teacher.network
    assert loaded.params["head"]["kernel"].shape == (5, ENV.spec.outputs + 1)
    jax.tree.map(np.testing.assert_array_equal, loaded, teacher)
    with pytest.raises(UserError, match=f"only that file names.* stm.network.kind={MLP}"):
        load_teacher(path, "cue/1", ENV, fake_envs.make_shared_config("ac-repr"))


def test_teacher_name_depends_on_network_code(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    config = fake_envs.make_config(**{"stm.network.kind": "edited_network:Network"})
    names = []
    for source in ("WIDTH = 1", "WIDTH = 1", "WIDTH = 2"):
        (tmp_path / "edited_network.py").write_text(source)
        names.append(GameTask.from_entry(next(read_task_entries(config)), ENV).teacher_name)
    assert names[0] == names[1] != names[2]


@pytest.mark.parametrize(("target", "expected"), [("q", True), ("advantage", False)])
def test_teacher_without_output_layer_is_copied_only_unchanged(target, expected, key):
    config = fake_envs.make_shared_config(**{"ltm.target": target}).ltm
    teacher = fake_networks.make_model(ENV.spec, "Dueling")
    assert can_copy_teacher(config, teacher, teacher) == expected
    if expected:
        jax.tree.map(
            np.testing.assert_array_equal, copy_teacher(config, teacher, ENV, key), teacher
        )


@pytest.mark.slow
def test_games(tmp_path, teachers):
    overrides = {**make_kinds(MLP), "ltm.network.dense": (7,), "ltm.target": "advantage"}
    config = fake_envs.make_config("reh", tasks="cue/1,cue/2", **overrides)
    results = repr_jax.train(config, tmp_path, teachers)
    assert min(results["teacher_scores"]) > 9
    assert results["acquisition"] > 0.9 and results["retention"] > 0.8
    # The first teacher is copied, since `ltm.network.dense` is not read.
    assert {line["task"] for line in read_metrics_log(tmp_path) if line["phase"] == "ltm"} == {1}
    first_ltm = repr_jax.load(tmp_path, trust="fake_networks").load_network(0)
    np.testing.assert_allclose(first_ltm(ENV.spec.zeros(1)).mean(), 0, atol=1e-5)


@pytest.mark.slow
def test_tables_with_ewc(tmp_path):
    overrides = {"ltm.network.kind": MLP, "ltm.steps": 200, "ltm.chunk_steps": 200}
    overrides |= {"memory.kind": "online_ewc", "data.scenario": "task"}
    config = fake_tables.make_config(fake_tables.write_csv_files(tmp_path, 2), "std", **overrides)
    assert repr_jax.train(config, tmp_path / "run")["acquisition"] > 0.85


@pytest.mark.slow
def test_documented_example(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    (load_example,) = doc_examples.write_example_files("networks.md", tmp_path)
    overrides = {"ltm.network.kind": "my_network:SmallCnn", "ltm.network.options.width": 4}
    config = fake_images.make_config(
        fake_images.write_npz(tmp_path / "a.npz", 4), "reh", **overrides
    )
    results = repr_jax.train(config, "workdirs/cnn")
    assert results["acquisition"] > 0.95 and results["retention"] > 0.95

    exec(load_example, namespace := {})
    network, images = namespace["network"], namespace["images"]
    assert namespace["running_mean"].shape == (4,) and namespace["running_mean"].all()
    jacobian = jax.jit(jax.jacrev(network))(images)
    np.testing.assert_allclose(namespace["slopes"], jacobian.sum(axis=(2, 3, 4, 5)), atol=1e-5)
