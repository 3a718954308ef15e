"""Which code a stored config may run, and the hashes of that code."""

import inspect
import json
import sys

import optax
import pytest
from cli_runner import call_cli

import repr_jax
from repr_jax import UserError
from repr_jax.cli.stored_config import resolve_stored_config
from repr_jax.config.part_keys import PART_KEYS
from repr_jax.config.parts import import_part
from repr_jax.config.schema import SCHEMA, flatten_config
from repr_jax.workdir.user_code import (
    hash_user_packages,
    is_trusted,
    list_user_imports,
    resolve_trust,
    restrict_config,
)

CONFIG_FILE = """
import repr_jax

def get_config():
    return repr_jax.get_config("table", **{"ltm.optimiser.schedule": lambda count: 0.123})
"""


def store_config(workdir, config, **values):
    (workdir / "config.json").write_text(json.dumps(flatten_config(config) | values))


@pytest.mark.parametrize("key", sorted(PART_KEYS & SCHEMA["games"].keys()))
def test_every_part_key_needs_trust(key, tmp_path):
    store_config(tmp_path, repr_jax.get_config("gym:std"), **{key: "untrusted:Part"})
    with pytest.raises(UserError, match="--trust=untrusted"):
        resolve_stored_config(tmp_path, {}, [])
    assert resolve_stored_config(tmp_path, {}, ["untrusted"])[key] == "untrusted:Part"


def test_part_in_task_entry_is_covered():
    config = {"tasks": [{"id": "atari/pong", "generator.kind": "untrusted:Part"}]}
    assert list_user_imports(config) == ["untrusted:Part"]
    (entry,) = restrict_config(config, [])["tasks"]
    with pytest.raises(UserError, match="importing untrusted:Part, which only"):
        import_part("generator", entry["generator.kind"], {})


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("optax:lion", True),
        ("optax.contrib:muon", True),
        ("optax:schedules.sgdr_schedule", True),
        ("optax:_src", False),
        ("optax._src.alias:adam", False),
        ("optax:tree_utils.tree_add", False),
        ("optax:adam.__call__", False),
        ("optax_extras:lion", False),
    ],
)
def test_only_public_optax_names_need_no_trust(name, expected):
    assert is_trusted(name, ["optax:adam"]) == expected


def test_public_optax_names_belong_to_optax():
    for namespace in (optax, optax.contrib, optax.schedules):
        for name, value in vars(namespace).items():
            if inspect.isfunction(value) and not name.startswith("_"):
                assert value.__module__.startswith("optax."), name


@pytest.mark.parametrize("attribute", ["os.getcwd", "make_part.__call__"])
def test_name_cannot_leave_its_package(attribute, tmp_path, monkeypatch):
    (tmp_path / "trusted_module.py").write_text("import os\ndef make_part(): ...")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match=r"another package|special attribute"):
        import_part("schedule", f"trusted_module:{attribute}", {})


def test_object_of_config_file_needs_that_file(tmp_path, monkeypatch):
    path = tmp_path / "my_config.py"
    path.write_text(CONFIG_FILE)
    config = repr_jax.get_config(path)
    store_config(tmp_path, config)
    monkeypatch.setattr("repr_jax.config.objects._registry", {})  # As in a new process.
    assert "--trust=FILE.py" in call_cli("train", f"--workdir={tmp_path}", "--trust=__config__")
    assert resolve_stored_config(tmp_path, {}, [str(path)]).to_dict() == config.to_dict()


def test_trust_rejects_other_values():
    with pytest.raises(UserError, match="trust must be modules, parts or config files, not True"):
        resolve_trust(True)


def test_hash_of_notebook_follows_named_definition(monkeypatch):
    main_module = sys.modules["__main__"]
    monkeypatch.delattr(main_module, "__file__", raising=False)
    hashes = set()
    for part in (lambda: 1, lambda: 1, lambda: 2):
        monkeypatch.setattr(main_module, "make_part", part, raising=False)
        hashes.add(hash_user_packages(["__main__:make_part"])["__main__"])
    assert len(hashes) == 2


@pytest.mark.slow
def test_load_needs_no_optimizer(tmp_path, monkeypatch):
    path, workdir = tmp_path / "my_optimizer.py", tmp_path / "run"
    path.write_text("from optax import lion")
    monkeypatch.syspath_prepend(tmp_path)
    parts = {f"{section}.optimiser.name": "my_optimizer:lion" for section in ("ltm", "generator")}
    parts["generator.kind"] = "vae"
    config = repr_jax.get_config("table", smoke=True, tasks="gaussians/2/1", **parts)
    repr_jax.train(config, workdir)
    assert "my_optimizer" in json.loads((workdir / "provenance.json").read_text())["plugins"]

    path.unlink()
    del sys.modules["my_optimizer"]
    run = repr_jax.load(workdir)
    assert run.config.generator.optimiser.name == "my_optimizer:lion"
    assert run.classifier(run.generator(3)).shape == (3,)
