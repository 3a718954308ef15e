"""The loop over tasks: train the STM, train the LTM, update the memory, evaluate."""

import functools
from pathlib import Path

from repr_jax.reporting.run_report import save_sample_figure, write_run_report
from repr_jax.reporting.sections import get_sample_figure_path
from repr_jax.training.experiment import ContinualState, Experiment, TaskModels
from repr_jax.training.runner import Runner
from repr_jax.utils.files import write_json
from repr_jax.utils.progress import log_message
from repr_jax.utils.signals import raise_if_stop_requested
from repr_jax.utils.types import JsonDict
from repr_jax.workdir.reading import count_completed_visits, get_common_prefix_length
from repr_jax.workdir.results import make_results_header
from repr_jax.workdir.snapshots import load_snapshot, remove_snapshot

_FINAL_NETWORK_FILENAMES = ("analysis.json", "eval.json")


def train_tasks(
    experiment: Experiment, runner: Runner, workdir: Path, teacher_directory: Path
) -> JsonDict:
    """Trains on each visit that the runner has not completed.

    Args:
        experiment: The tasks and the parts that learn them.
        runner: The run, new or resumed.
        workdir: Receives the snapshots, progress.json and the report after each visit.
        teacher_directory: The teacher cache.

    Returns:
        The content of results.json.
    """
    record, results = runner.record, {}
    if record.origins != experiment.origins:
        _apply_task_changes(experiment, runner, workdir)
    # Within a visit, progress.json already exists, and the visit's arrays are not yet restored.
    if record.task and not record.has_task_arrays:
        results = _write_progress(experiment, runner, workdir)
    for index in range(record.task, len(experiment.visit_names)):
        if index:
            raise_if_stop_requested()
        _train_task(experiment, runner, index, workdir, teacher_directory)
        results = _write_progress(experiment, runner, workdir)
        for callback in runner.callbacks:
            callback.on_task_end(index, results)
    return results


def _train_task(
    experiment: Experiment, runner: Runner, index: int, workdir: Path, teacher_directory: Path
) -> None:
    trainer = experiment.make_trainer(runner, index, runner.state.carried, teacher_directory)
    teacher = trainer.train_stm()
    result = trainer.train_ltm(teacher)
    state = ContinualState(result.ltm, trainer.update_memory(result))

    runner.state.claim.lock.check_held()
    experiment.save_state(workdir, index, state)
    evaluator = experiment.make_evaluator(runner, index, state)
    if png := evaluator.plot_samples(result):
        save_sample_figure(workdir, index, png)
    log_message(f"{runner.title} evaluating")
    with runner.stopwatch.measure("eval"):
        outcome = evaluator.evaluate_tasks(teacher)
        outcome["nearness"] = evaluator.measure_memorisation(result.real_items)
    runner.finish_task(state, outcome)


def _apply_task_changes(experiment: Experiment, runner: Runner, workdir: Path) -> None:
    """Scores the completed visits on added tasks, and deletes what remains of removed ones."""

    def load_ltm(visit: int) -> TaskModels:
        if experiment.has_task_params:
            state = experiment.load_state(workdir, visit)
        else:
            ltm = load_snapshot(workdir, visit, "ltm", experiment.untrained_ltm)
            state = ContinualState(ltm, None)
        return functools.partial(experiment.get_task_model, state)

    record = runner.record
    if record.outcomes:
        unchanged_count = get_common_prefix_length(record.origins, experiment.origins)
        experiment.update_outcomes(record.outcomes, unchanged_count, load_ltm)
    record.origins = experiment.origins
    if not record.has_task_arrays:
        runner.state.claim.prepare_write()
        # The current visit's files exist if it was interrupted during its evaluation.
        remove_snapshot(workdir, record.task)
        get_sample_figure_path(workdir, record.task).unlink(missing_ok=True)
        runner.state.save(drop_older=True)


def _write_progress(experiment: Experiment, runner: Runner, workdir: Path) -> JsonDict:
    outcomes = runner.record.outcomes
    results = make_results_header("sequence", experiment.config, runner.record)
    results |= experiment.compute_results(outcomes)
    results["has_generator"] = experiment.has_generator
    results["has_task_params"] = experiment.has_task_params
    for key in ("memory_bytes", "nearness"):
        results[key] = [outcome[key] for outcome in outcomes]
    runner.state.claim.prepare_write()
    if len(outcomes) > count_completed_visits(workdir):
        for filename in _FINAL_NETWORK_FILENAMES:
            (workdir / filename).unlink(missing_ok=True)
    write_json(workdir / "progress.json", results)
    write_run_report(workdir, results)
    return results
