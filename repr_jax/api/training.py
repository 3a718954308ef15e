"""From a config to a finished workdir: a sequence of tasks, or one of the RBM studies."""

import contextlib
import pkgutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from ml_collections import ConfigDict

from repr_jax.config.resolution import validate_config
from repr_jax.datasets.manifest import EMPTY_MANIFEST, DataManifest
from repr_jax.studies.study import Study
from repr_jax.training.callbacks import Callback
from repr_jax.training.experiment import Experiment
from repr_jax.training.memory_estimate import check_memory
from repr_jax.training.runner import Runner
from repr_jax.training.task_loop import train_tasks
from repr_jax.utils.files import write_json
from repr_jax.utils.process import configure_process
from repr_jax.utils.types import JsonDict
from repr_jax.workdir.claiming import check_workdir, claim_workdir
from repr_jax.workdir.reading import read_data_manifest
from repr_jax.workdir.run_state import EMPTY_STATE, RunState

# Imported on demand, since each needs libraries that the others do not.
_EXPERIMENT_CLASSES = {
    "games": "repr_jax.training.domains.games:GameExperiment",
    "images": "repr_jax.training.domains.images:ImageExperiment",
    "tables": "repr_jax.training.domains.tables:TableExperiment",
    "density": "repr_jax.studies.density:DensityStudy",
    "consolidation": "repr_jax.studies.consolidation:ConsolidationStudy",
}


def train_run(
    config: ConfigDict,
    workdir: Path,
    teacher_directory: Path | None = None,
    callbacks: Sequence[Callback] = (),
) -> JsonDict:
    """Implements `repr_jax.train`: starts or resumes the run, and returns results.json."""
    with open_run(config, workdir, read_data_manifest(workdir), callbacks) as (experiment, runner):
        if isinstance(experiment, Study):
            results = experiment.run_parts(runner, workdir)
        else:
            teacher_directory = teacher_directory or workdir / "teachers"
            results = train_tasks(experiment, runner, workdir, teacher_directory)
        runner.state.claim.prepare_write()
        write_json(workdir / "results.json", results)
        return results


def build_experiment(
    config: ConfigDict, manifest: DataManifest = EMPTY_MANIFEST
) -> Experiment | Study:
    """Returns what a validated config describes. `manifest` is that of the run to resume."""
    return pkgutil.resolve_name(_EXPERIMENT_CLASSES[config.domain])(config, manifest)


@contextlib.contextmanager
def open_run(
    config: ConfigDict,
    workdir: Path,
    manifest: DataManifest,
    callbacks: Sequence[Callback] = (),
    teacher_only: bool = False,
) -> Iterator[tuple[Experiment | Study, Runner]]:
    """Validates the config and its parts before writing anything, then locks the workdir.

    Args:
        config: The run's config.
        workdir: An empty directory, or the workdir of the same config.
        manifest: What the run has recorded of its data.
        callbacks: Observers of the run.
        teacher_only: Leaves the LTM and the memory out of the checkpoints, so that a run of any
            condition can resume them.

    Yields:
        The experiment, and its runner at the latest checkpoint.
    """
    configure_process()
    config = validate_config(config)
    check_workdir(workdir, config)
    experiment = build_experiment(config, manifest)
    check_memory(experiment, workdir)
    experiment.check_parts()
    initial_state = EMPTY_STATE if teacher_only else experiment.initial_state
    with (
        claim_workdir(workdir, config, experiment.describe_data()) as claim,
        contextlib.closing(RunState(claim, experiment.origins, initial_state)) as state,
    ):
        interval = config.checkpoint.every_seconds
        yield experiment, Runner(state, experiment.visit_names, interval, callbacks)
