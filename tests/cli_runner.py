"""Helpers that run the command line in a subprocess or in this process."""

import logging
import os
import subprocess
import sys
import time
from unittest import mock

import absl.logging
from absl.testing import flagsaver

from repr_jax.cli import main

COMMAND = [sys.executable, "-m", "repr_jax"]
# A run with these flags costs little more than starting the process.
TINY_TABLE_FLAGS = [
    "--config=table",
    "--config.tasks=gaussians/2/1,gaussians/2/2",
    "--config.data.synthetic_rows=100",
    "--config.ltm.network.dense=8",
    "--config.ltm.steps=100",
    "--config.memory.pool_size=100",
]


def run_cli(*arguments, cwd=None, **environment):
    command = [*COMMAND, *map(str, arguments)]
    env = os.environ | environment
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env)


def call_cli(*arguments):
    """Runs a command in this process, and returns its error message, or None on success."""
    verbosity = absl.logging.get_verbosity()
    with (
        flagsaver.flagsaver(),
        mock.patch.object(sys, "argv", ["repr-jax", *map(str, arguments)]),
        mock.patch.object(logging.root, "handlers", []),  # absl installs its handler.
    ):
        try:
            main.run_cli()
        except SystemExit as system_exit:
            return system_exit.code
        finally:
            absl.logging.set_verbosity(verbosity)
    return None


def wait_until(condition, timeout=180):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)
