"""What a teacher's name in the cache depends on."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import fake_envs
import optax
import pytest

import repr_jax
from repr_jax import configs
from repr_jax.api.training import build_experiment
from repr_jax.losses import q_learning

# Prints the teacher's name with each version of a loss module's source, from standard input.
EDIT_SCRIPT = """
import json, pathlib, sys
import repr_jax
from repr_jax.api.training import build_experiment

config = repr_jax.get_config("minatar", tasks="minatar/breakout")
for source in json.load(sys.stdin):
    pathlib.Path("repr_jax/losses/q_learning.py").write_text(source)
    print(build_experiment(config).visits[0].teacher_name)
"""


def get_teacher_name(tasks="minatar/breakout", **overrides):
    (task,) = build_experiment(fake_envs.make_config(tasks=tasks, **overrides)).visits
    return task.teacher_name


@pytest.fixture(scope="module")
def default_name():
    return get_teacher_name()


@pytest.mark.parametrize(
    ("overrides", "is_shared"),
    [
        ({"condition": "std"}, True),
        ({"ltm.alpha": 0.1, "eval.episodes": 3, "stm.dqn.envs": 2, "stm.init": "ltm"}, True),
        ({"tasks": "minatar/freeway"}, False),
        ({"seed": 1}, False),
        ({"precision": "bfloat16"}, False),
        ({"env.sticky_actions": 0.0}, False),
        ({"stm.steps": 9000}, False),
        ({"stm.learner": "dqn"}, False),
        ({"stm.pqn.optimiser.beta1": 0.5}, False),
    ],
)
def test_name_depends_only_on_teacher_config(overrides, is_shared, default_name):
    assert (get_teacher_name(**overrides) == default_name) == is_shared


def test_name_depends_on_optimizer_instance():
    first, equal, different = (
        get_teacher_name(**{"stm.pqn.optimiser.name": optax.sgd(rate)}) for rate in (0.1, 0.1, 0.2)
    )
    assert first == equal != different


def test_name_depends_only_on_packages_of_teacher(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    parts = {"stm.pqn.optimiser.schedule": "stm_part:rate", "memory.kind": "ltm_part:Memory"}
    names = []
    for stm_source, ltm_source in (("", ""), ("", "rate = 1"), ("rate = 1", "rate = 1")):
        (tmp_path / "stm_part.py").write_text(stm_source)
        (tmp_path / "ltm_part.py").write_text(ltm_source)
        names.append(get_teacher_name(**parts))
    assert names[0] == names[1] != names[2]


@pytest.mark.slow
def test_name_depends_on_code_but_not_documentation(tmp_path):
    """Edits a copy of the package, which the subprocess imports from its working directory."""
    shutil.copytree(Path(repr_jax.__file__).parent, tmp_path / "repr_jax")
    shutil.copytree(configs.__path__[0], tmp_path / "repr_jax/configs", dirs_exist_ok=True)
    source = Path(q_learning.__file__).read_text()
    sources = [
        source,
        source.replace("equation 2.6", "eq. 2.6") + "# A comment.\n",
        source.replace(f'"""{q_learning.__doc__}"""', ""),
        source.replace("** 2", "** 4"),
    ]
    assert "equation 2.6" in source and len(set(sources)) == len(sources)
    command = [sys.executable, "-c", EDIT_SCRIPT]
    output = subprocess.check_output(command, input=json.dumps(sources), text=True, cwd=tmp_path)
    original, reworded, without_docstring, changed_loss = output.split()
    assert original == reworded == without_docstring != changed_loss
