"""Tests of the docs: the examples run, the links resolve and every config key is documented."""

import re
import sys

import doc_examples
import fake_envs
import pytest

import repr_jax
from repr_jax.config.schema import SCHEMA
from repr_jax.workdir.reading import read_metrics_log


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    """An empty working directory that is on the import path."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_example(source):
    """Executes `source`, and returns its global variables."""
    namespace = {}
    exec(source, namespace)
    return namespace


def read_prose(path):
    """Returns a Markdown file without its code blocks."""
    return re.sub(r"```.*?```", "", path.read_text(), flags=re.DOTALL)


def list_anchors(path):
    """Returns the anchor that GitHub generates for each heading of a Markdown file."""
    headings = re.findall(r"^#+ (.+)", read_prose(path), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config_key", "plugin", "memory_bytes"),
    [
        ("generator.kind", "my_generator:IndependentInputs", 2 * 16 * 4),
        ("memory.kind", "my_memory:Anchor", (17 * 32 + 33 * 4) * 4),
    ],
)
def test_plugin_examples(config_key, plugin, memory_bytes, example_directory, teachers):
    doc_examples.write_example_files("extending.md", example_directory)
    config = fake_envs.make_config(tasks="cue/1,cue/2", **{config_key: plugin})
    results = repr_jax.train(config, "run", teachers)
    assert results["memory_bytes"] == [memory_bytes] * 2
    assert results["retention"] > 0.4


@pytest.mark.slow
def test_hooks_example(example_directory):
    doc_examples.write_example_files("hooks.md", example_directory)
    overrides = {"tasks": "gaussians/2/1,gaussians/2/2", "memory.kind": "my_hooks:MeanTeacher"}
    results = repr_jax.train(repr_jax.get_config("table:std", smoke=True, **overrides), "run")
    assert results["memory_bytes"][0] == results["memory_bytes"][1] > 0
    assert read_metrics_log(example_directory / "run")[-1]["metrics"]["consistency"] > 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_gym_example(example_directory):
    (load_example,) = doc_examples.write_example_files("gym.md", example_directory)
    workdir = "workdirs/corridors"
    # The mixture's default budget would take three quarters of the test's time.
    config = repr_jax.get_config("corridors.py", generator={"steps": 20, "batch_size": 256})
    results = repr_jax.train(config, workdir)
    assert results["retention"] > 0.9
    assert results["acquisition"] > 0.9

    # Without `trust`, the environment's module is not imported.
    del sys.modules["corridor"]
    with pytest.raises(repr_jax.UserError, match="--trust=corridor"):
        repr_jax.evaluate(workdir)
    assert repr_jax.load(workdir).generator(2).shape == (2, 1, 1, 8)
    assert "corridor" not in sys.modules

    namespace = run_example(load_example)
    assert namespace["actions"] == [1]
    assert namespace["agent"].policy([[0, -1]], "left") == [0]
    with pytest.raises(repr_jax.UserError, match="cannot be rendered"):
        repr_jax.evaluate(workdir, video=True, trust="corridor")


@pytest.mark.slow
@pytest.mark.usefixtures("example_directory")
def test_table_example():
    namespace = run_example(doc_examples.read_examples("data.md")[0])
    assert list(namespace["predictions"]) == ["warm", "cold"]
    assert namespace["results"]["retention"] > 0.9
    assert namespace["pseudo_rows"].temperature.mean() == pytest.approx(12.5, abs=4)


def test_config_file_example(tmp_path):
    path = tmp_path / "my_config.py"
    path.write_text(doc_examples.read_examples("configuration.md")[1])
    config = repr_jax.get_config(f"{path}:low-alpha")
    assert config.ltm.alpha == 0.1
    assert config.tasks[1]["stm.steps"] == 2_000_000


def test_config_keys_documented():
    text = (doc_examples.DOCS_DIRECTORY / "configuration.md").read_text()
    leaf_names = {key.split(".")[-1] for fields in SCHEMA.values() for key in fields}
    assert not [name for name in leaf_names if f"{name}`" not in text]


def test_relative_links_resolve():
    docs_directory = doc_examples.DOCS_DIRECTORY
    broken_links = []
    for page in (*docs_directory.glob("*.md"), *docs_directory.parent.glob("*.md")):
        for link in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page)):
            relative_path, _, anchor = link.partition("#")
            target = page.parent / (relative_path or page.name)
            if not target.exists() or (anchor and anchor not in list_anchors(target)):
                broken_links.append(f"{page.name}: {link}")
    assert not broken_links


@pytest.mark.slow
def test_functional_api_examples():
    dqn_example, rehearsal_example, _ = doc_examples.read_examples("api.md")
    exec(dqn_example, namespace := {})
    assert namespace["metrics"]["loss"].shape == (8,) and namespace["metrics"]["loss"].max() < 1e-2
    exec(rehearsal_example, namespace)
    assert namespace["metrics"]["retention_loss"] == pytest.approx(0, abs=1e-9)

    observations = namespace["observations"]
    namespace |= {"net": namespace["network"], "adam": namespace["optimizer"]}
    namespace |= {"pseudo_items": observations, "teacher_q_values": observations}
    namespace["key"] = namespace["jax"].random.key(0)
    (readme_example,) = doc_examples.read_examples("../README.md")
    exec(readme_example, namespace)
    assert namespace["state"].step == 2
