"""The format of a teacher file, and its checks."""

import json
import zipfile
from types import SimpleNamespace

import fake_envs
import jax
import numpy as np
import pytest

from repr_jax import UserError
from repr_jax.data.specs import Spec
from repr_jax.training.teacher import initialize_teacher
from repr_jax.training.teacher_file import load_teacher, save_teacher
from repr_jax.workdir.serialization import load_npz, save_npz

ENV = fake_envs.CUE_ENVS["cue/1"]
SPEC = ENV.spec
OTHER_NETWORK = {
    "stm.network.conv": ((3, 2, 1),),
    "stm.network.residual_blocks": 1,
    "stm.network.centre_rows": True,
    "stm.centre_inputs": True,
}


def make_teacher(condition="repr", **overrides):
    config = fake_envs.make_shared_config(condition, **overrides)
    return initialize_teacher(config, SPEC, jax.random.key(1)), config


def write_teacher(path, condition="repr", **overrides):
    teacher, config = make_teacher(condition, **overrides)
    save_teacher(path, teacher, "cue/1", ENV, config)
    return teacher


def read_teacher(path, task_id="cue/1", spec=SPEC, condition="repr", **overrides):
    config = fake_envs.make_shared_config(condition, **overrides)
    return load_teacher(path, task_id, SimpleNamespace(spec=spec), config)


def assert_models_equal(actual, expected):
    assert actual.network == expected.network
    jax.tree.map(np.testing.assert_array_equal, actual, expected)


def edit_description(path, edit):
    arrays = load_npz(path)
    description = edit(json.loads(arrays["description"].item()))
    np.savez(path, **arrays | {"description": json.dumps(description)})


@pytest.fixture
def path(tmp_path):
    write_teacher(tmp_path / "teacher.npz")
    return tmp_path / "teacher.npz"


def test_file_has_its_own_network_and_budget(path):
    teacher = write_teacher(path, **OTHER_NETWORK, **{"stm.steps": 777})
    loaded = read_teacher(path)
    assert_models_equal(loaded.model, teacher)
    assert loaded.steps == 777


def test_description_is_plain_json(path):
    with np.load(path, allow_pickle=False) as arrays:
        description = json.loads(arrays["description"].item())
    assert (description["task"], description["learner"]) == ("cue/1", "pqn")
    assert (description["spec"]["shape"], description["network"]["dense"]) == ([4, 4, 1], [32])


def test_teacher_computes_in_precision_of_run(path):
    assert read_teacher(path, precision="bfloat16").model.network.precision == "bfloat16"


def test_network_key_added_since_has_its_default(path):
    def remove_key(description):
        del description["network"]["residual_blocks"]
        return description

    edit_description(path, remove_key)
    assert_models_equal(read_teacher(path).model, make_teacher()[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task_id": "cue/2"}, "teacher of cue/2: it was trained on cue/1"),
        ({"spec": Spec((4, 4, 1), 6, binary=True)}, "outputs 4, and the task has 6"),
        ({"spec": Spec((2, 8, 1), 4, binary=True)}, r"shape \[4, 4, 1\], .* has \[2, 8, 1\]"),
        ({"condition": "ac-repr"}, "stm.learner=dqn or pqn, not actor_critic"),
    ],
)
def test_mismatch(path, arguments, message):
    with pytest.raises(UserError, match=message):
        read_teacher(path, **arguments)


def test_learners_with_equal_outputs_share_teachers(path):
    assert read_teacher(path, **{"stm.learner": "dqn"}).model.network.output_size == 4
    write_teacher(path, "ac-repr")
    assert read_teacher(path, condition="ac-repr").model.network.output_size == 5
    with pytest.raises(UserError, match=r"stm.learner=actor_critic or vtrace, not pqn"):
        read_teacher(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 1000}, "newer release"),
        ({"format": None}, "description is damaged"),
        ({"rescalings": [[0, 8.0, 2.0]]}, "rescaled differently"),
        ({"steps": "many"}, "description is damaged"),
        ({"network": {"dense": [7], "conv": []}}, r"expected float32\[7\], got float32\[32\]"),
        ({"network": {"dense": [-1]}}, "stm.network.dense"),
        ({"network": {"conv": [[8, 5, 1]]}}, "does not fit states of 4x4"),
    ],
)
def test_invalid_description(path, changes, message):
    edit_description(path, lambda description: description | changes)
    with pytest.raises(UserError, match=message):
        read_teacher(path)


def write_zip_of_text(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("input_offset", "text")
        archive.writestr("params.output.kernel", "text")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda path: path.unlink(), "no such file"),
        (lambda path: path.write_bytes(path.read_bytes()[:1000]), "damaged"),
        (lambda path: save_npz(path, {"ltm": make_teacher()[0]}), "not a teacher"),
        (write_zip_of_text, "not a teacher"),
        (lambda path: np.savez(path, **load_npz(path) | {"description": {}}), "damaged"),
        (lambda path: np.savez(path, **load_npz(path) | {"extra": 0}), "expected no array"),
        (
            lambda path: np.savez(path, **load_npz(path) | {"input_scale": np.float32("inf")}),
            "input_scale is not finite",
        ),
    ],
)
def test_invalid_file(path, edit, message):
    edit(path)
    with pytest.raises(UserError, match=message):
        read_teacher(path)


@pytest.mark.parametrize("name", ["cue-1-0123456789abcdef.npz", "renamed.npz"])
def test_file_without_description_uses_configured_network(name, tmp_path):
    teacher, _ = make_teacher(**OTHER_NETWORK)
    save_npz(tmp_path / name, teacher)
    loaded = read_teacher(tmp_path / name, **OTHER_NETWORK | {"stm.centre_inputs": False})
    assert_models_equal(loaded.model, teacher)
    assert loaded.steps is None
    with pytest.raises(UserError, match=r"stm.network .* must be those that it was trained with"):
        read_teacher(tmp_path / name)


@pytest.mark.parametrize("suffix", [".npz", "-twin.npz"])
def test_file_without_description_is_identified_by_name(suffix, tmp_path):
    path = tmp_path / f"cue-1-0123456789abcdef{suffix}"
    save_npz(path, make_teacher()[0])
    with pytest.raises(UserError, match="it was trained on cue-1"):
        read_teacher(path, "cue/2")
