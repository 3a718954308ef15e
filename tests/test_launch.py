import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import repr_jax
from repr_jax.config.conditions import CLASSIFIER_BASELINES
from repr_jax.config.resolution import list_config_conditions

LAUNCH_SCRIPT = Path(__file__).parents[1] / "launch/paper.py"


def test_figures_cover_published_conditions():
    launched = {
        (figure["config"], name)
        for paper in runpy.run_path(LAUNCH_SCRIPT)["PAPERS"].values()
        for figure in paper.values()
        for name in figure["conditions"].split(",")
    }
    assert all(repr_jax.get_config(f"{config}:{name}") for config, name in launched)
    published = ("images", "atari", "atari_partial", "atari_grim", "atari_extend")
    supported = {name for config in published for name in list_config_conditions()[config]}
    unpublished = {"joint", "progress-compress", "reh-compressed", "std-policy", "bir"}
    unpublished |= set(CLASSIFIER_BASELINES.split())
    assert supported - {name for _, name in launched} == unpublished


@pytest.mark.slow
def test_launch_figure_dry_run(tmp_path):
    command = [sys.executable, LAUNCH_SCRIPT, "silver-mahfuz", "5", tmp_path, "--dry_run"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "paper/seed-0" in process.stdout and "repr-jax report" in process.stdout
