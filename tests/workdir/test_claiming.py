import json
import shlex

import pytest

from repr_jax import UserError, get_config
from repr_jax.utils.files import write_json
from repr_jax.workdir.claiming import claim_workdir, list_config_changes, write_config
from repr_jax.workdir.migrations import FORMAT_VERSION
from repr_jax.workdir.reading import read_latest_results

EMPTY_DATA_RECORD = {"layout": {}, "sources": []}


def claim_and_release(workdir, **overrides):
    with claim_workdir(workdir, get_config("quickstart", **overrides), EMPTY_DATA_RECORD):
        pass


def test_changed_config_is_refused(tmp_path):
    claim_and_release(tmp_path)
    claim_and_release(tmp_path, checkpoint={"every_seconds": 5})
    with pytest.raises(UserError, match="seed: stored 0, requested 1"):
        claim_and_release(tmp_path, seed=1)


def test_unused_key_may_change(tmp_path):
    write_config(tmp_path, get_config("atari:reh", allow_unused=True, generator={"steps": 5}))
    assert list_config_changes(tmp_path, get_config("atari:reh")) == []


def test_curve_point_counts_may_change(tmp_path):
    write_config(tmp_path, get_config("atari"))
    config = get_config("atari", eval={"stm_points": 2, "ltm_points": 3, "episodes": 4})
    assert list_config_changes(tmp_path, config) == ["eval.episodes: stored 30, requested 4"]


def test_task_added_to_condition_that_sets_tasks(tmp_path):
    config = get_config("atari:repr-rev")
    write_config(tmp_path, config)
    extended = get_config("atari:repr-rev", tasks=[*config.tasks, "atari/pong"])
    assert extended.condition != config.condition
    assert list_config_changes(tmp_path, extended) == []


def test_refusal_names_resume_command(tmp_path):
    workdir = tmp_path / "user's $run"
    claim_and_release(workdir)
    with pytest.raises(UserError) as error:
        claim_and_release(workdir, seed=1)
    command = str(error.value).splitlines()[-1]
    assert shlex.split(command) == ["repr-jax", "train", f"--workdir={workdir}"]


@pytest.mark.parametrize("filename", ["thesis.tex", "config.json"])
def test_unrelated_files_are_preserved(filename, tmp_path):
    (tmp_path / filename).write_text('{"unrelated": 1}')
    with pytest.raises(UserError, match="Choose an empty directory"):
        claim_and_release(tmp_path)
    assert (tmp_path / filename).read_text() == '{"unrelated": 1}'


def test_concurrent_claim_is_refused(tmp_path):
    with (
        claim_workdir(tmp_path, get_config("quickstart"), EMPTY_DATA_RECORD),
        pytest.raises(UserError, match="Another"),
    ):
        claim_and_release(tmp_path)


def test_regular_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UserError, match="Cannot use"):
        claim_and_release(tmp_path / "file")


def test_format_is_upgraded_at_first_write(tmp_path):
    claim_and_release(tmp_path)
    path = tmp_path / "provenance.json"
    provenance = {"format": FORMAT_VERSION - 1, "commit": "abc", "plugins": {}}
    write_json(path, provenance)
    with claim_workdir(tmp_path, get_config("quickstart"), EMPTY_DATA_RECORD) as claim:
        assert json.loads(path.read_text()) == provenance
        claim.prepare_write()
    assert json.loads(path.read_text()) == provenance | {"format": FORMAT_VERSION}


@pytest.mark.parametrize("filename", ["provenance.json", "progress.json", "results.json"])
def test_newer_format_is_refused(filename, tmp_path):
    claim_and_release(tmp_path)
    write_json(tmp_path / "results.json", {"format": 1})
    assert read_latest_results(tmp_path) == {"format": 1}
    write_json(tmp_path / filename, {"format": FORMAT_VERSION + 1})
    with pytest.raises(UserError, match="newer release"):
        read_latest_results(tmp_path)
    with pytest.raises(UserError, match="newer release"):
        claim_and_release(tmp_path, seed=1)
