import json
import random
import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from repr_jax import UserError
from repr_jax.workdir.checkpoints import CheckpointStore
from repr_jax.workdir.serialization import flatten_arrays, restore_arrays


def make_arrays(step):
    """Returns incompressible noise, so that most bytes on disk are the array's."""
    return {"noise": np.random.default_rng(step).integers(256, size=20_000, dtype=np.uint8)}


def save_steps(directory, steps):
    for step in steps:
        CheckpointStore(directory).save(make_arrays(step), {"step": step})


@pytest.fixture(scope="module")
def template_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("checkpoints")
    save_steps(directory, [1, 2])
    return directory


@pytest.fixture
def directory(template_directory, tmp_path):
    """A directory with checkpoints 1 and 2."""
    return shutil.copytree(template_directory, tmp_path / "with space")


def read_records(directory):
    paths = directory.glob("*/record.json")
    return {path.parent.name: json.loads(path.read_text())["record"] for path in paths}


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def list_files(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file())


def find_largest_file(directory):
    return max(list_files(directory), key=lambda path: path.stat().st_size)


def flip_bit(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


def edit_step(checkpoint):
    path = checkpoint / "record.json"
    path.write_text(path.read_text().replace('"step": 2', '"step": 7'))


def test_round_trip_through_relative_path(directory, monkeypatch, key):
    monkeypatch.chdir(directory.parent)
    relative_path = Path(directory.name)
    tree = {"a": [jnp.arange(3), None], "empty": jnp.zeros((0, 2)), "half": jnp.bfloat16(1.5)}
    CheckpointStore(relative_path).save(flatten_arrays((tree, key)), {"step": 3})

    arrays, record = CheckpointStore(relative_path).load_latest()
    template = (jax.tree.map(np.zeros_like, tree), jax.random.key(1))
    restored, restored_key = restore_arrays(arrays, template)
    jax.tree.map(lambda x, y: np.testing.assert_array_equal(x, y, strict=True), restored, tree)
    assert restored_key == key
    assert record == {"step": 3}
    assert list_names(directory) == ["2", "3"]


DAMAGE_FNS = {
    "flipped_bit": lambda checkpoint: flip_bit(find_largest_file(checkpoint), 10_000),
    "empty_file": lambda checkpoint: find_largest_file(checkpoint).write_bytes(b""),
    "missing_file": lambda checkpoint: find_largest_file(checkpoint).unlink(),
    "invalid_json": lambda checkpoint: (checkpoint / "record.json").write_text("{"),
    "edited_record": edit_step,
}


@pytest.mark.parametrize("damage", DAMAGE_FNS)
def test_damaged_checkpoint_falls_back_to_backup(damage, directory, capsys):
    DAMAGE_FNS[damage](directory / "2")
    assert CheckpointStore(directory).load_latest()[1] == {"step": 1}
    assert "is damaged. Falling back to checkpoint 1." in capsys.readouterr().err
    assert list_names(directory) == ["1"]


def test_flipped_bit_never_loads_wrong_state(template_directory, tmp_path):
    rng = random.Random(0)
    for trial in range(20):
        directory = shutil.copytree(template_directory, tmp_path / str(trial))
        path = rng.choice(list_files(directory / "2"))
        flip_bit(path, rng.randrange(path.stat().st_size))
        arrays, record = CheckpointStore(directory).load_latest()
        np.testing.assert_equal(arrays, make_arrays(record["step"]))


def test_all_damaged_raises_and_deletes_nothing(directory):
    save_steps(directory, [3])
    for checkpoint in directory.iterdir():
        find_largest_file(checkpoint).unlink()
    with pytest.raises(UserError, match="Every checkpoint"):
        CheckpointStore(directory).load_latest()
    assert read_records(directory).keys() == {"2", "3"}


def test_damaged_first_checkpoint_loads_none(tmp_path):
    save_steps(tmp_path, [1])
    find_largest_file(tmp_path / "1").unlink()
    assert CheckpointStore(tmp_path).load_latest() is None


def test_interrupted_drop_older_completes_on_load(directory, template_directory):
    expected = {"3": {"step": 3}, "4": {"step": 3}}
    CheckpointStore(directory).save(make_arrays(3), {"step": 3}, drop_older=True)
    assert read_records(directory) == expected

    # A kill between the two writes leaves checkpoints 2 and 3.
    shutil.rmtree(directory / "4")
    shutil.copytree(template_directory / "2", directory / "2")
    CheckpointStore(directory).load_latest()
    assert read_records(directory) == expected
