"""The base class of the studies."""

import abc
from pathlib import Path

import jax
import numpy as np
from ml_collections import FrozenConfigDict

from repr_jax.reporting.run_report import write_run_report
from repr_jax.training.memory_estimate import MemoryEstimate
from repr_jax.training.runner import Runner
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import JsonDict, PRNGKey
from repr_jax.workdir.results import make_results_header
from repr_jax.workdir.run_state import EMPTY_STATE


class Study(abc.ABC):
    """A series of independent parts. A subclass is constructed as `Class(config, data_manifest)`.

    The `Runner` checkpoints each part as it does a visit of an `Experiment`.

    Attributes:
        config: The config that the parts share.
        visit_names: The name of each part.
        origins: Identifies each part in a checkpoint.
        initial_state: Empty, since no state passes between parts.
    """

    def __init__(self, config: FrozenConfigDict, part_names: list[str]) -> None:
        self.config, self.visit_names, self.origins = config, part_names, part_names
        self.initial_state = EMPTY_STATE

    def check_parts(self) -> None:  # noqa: B027
        """Does nothing, since a study's constructor validates it."""

    def describe_data(self) -> JsonDict:
        """Returns the content of data.json."""
        return {"layout": {}, "sources": []}

    @abc.abstractmethod
    def estimate_memory(self) -> list[MemoryEstimate]:
        """Returns an estimate for each of the study's large allocations."""

    @abc.abstractmethod
    def run_part(self, runner: Runner, index: int, workdir: Path) -> JsonDict:
        """Runs the part at `index`, saves its figures in `workdir`, and returns its outcome."""

    @abc.abstractmethod
    def compute_results(self, outcomes: list[JsonDict]) -> JsonDict:
        """Returns this study's keys of results.json, from the outcome of each part."""

    def run_parts(self, runner: Runner, workdir: Path) -> JsonDict:
        """Runs the incomplete parts, writes the report, and returns the content of results.json."""
        for index in range(runner.record.task, len(self.visit_names)):
            runner.finish_task(self.initial_state, self.run_part(runner, index, workdir))
        results = make_results_header(self.config.domain, self.config, runner.record)
        results |= self.compute_results(runner.record.outcomes)
        write_run_report(workdir, results)
        return results

    def _derive_key(self, *path: str | int) -> PRNGKey:
        return derive_key(jax.random.key(self.config.seed), *path)

    def _derive_rng(self, *path: str | int) -> np.random.Generator:
        return np.random.default_rng(np.asarray(jax.random.key_data(self._derive_key(*path))))
