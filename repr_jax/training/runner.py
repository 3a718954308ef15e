"""The chunk loop, which makes a plain loop over tasks resumable.

A task is a series of stages, such as `stm` and `ltm`, and a stage may run a phase. A resumed run
executes the same code from the start of its current task: each completed stage returns its
checkpointed result, and the interrupted phase continues from its checkpointed state.
"""

import math
from collections.abc import Callable, Sequence

import jax

from repr_jax.training.callbacks import Callback
from repr_jax.training.phases import Phase, iterate_chunks
from repr_jax.training.timing import CheckpointSchedule, Stopwatch
from repr_jax.utils.errors import UserError
from repr_jax.utils.progress import log_message, track_progress
from repr_jax.utils.signals import is_stop_requested, raise_if_stop_requested
from repr_jax.utils.trees import has_nan
from repr_jax.utils.types import JsonDict, Metrics, PRNGKey, PyTree
from repr_jax.workdir.run_state import RunState
from repr_jax.workdir.serialization import make_template

type EvalCallback = Callable[[PyTree, range], Metrics]
"""`(a phase's state, the steps of the chunk just run) -> extra metrics`."""


class Runner:
    """Runs stages and phases, with progress output, logging, timing and checkpoints."""

    def __init__(
        self,
        state: RunState,
        visit_names: list[str],
        checkpoint_seconds: float,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self.state, self.record, self.callbacks = state, state.record, callbacks
        self.stopwatch = Stopwatch(self.record.seconds)
        self._visit_names, self._schedule = visit_names, CheckpointSchedule(checkpoint_seconds)
        if state.is_resumed and self.record.task < len(visit_names):
            phase, step = self.record.phase, self.record.step
            position = f"{self.title}, {phase} step {step:,}" if phase else self.title
            log_message(f"Resuming at {position}.")

    @property
    def title(self) -> str:
        task = self.record.task
        return f"[{task + 1}/{len(self._visit_names)}] {self._visit_names[task]}"

    @property
    def task_seconds(self) -> float:
        self.stopwatch.update()
        return self.record.seconds["total"] - self.record.boundary[1]

    def reset_task_seconds(self) -> None:
        """Sets `task_seconds` to zero."""
        self.stopwatch.update()
        self.record.boundary = self.record.boundary[0], self.record.seconds["total"]

    def run_stage[Result](
        self, name: str, template: Result, compute: Callable[[], Result], timer: str = ""
    ) -> Result:
        """Computes and checkpoints a stage's result, unless it is already known.

        Args:
            name: Unique within the task.
            template: A pytree with the structure of the result.
            compute: Computes the result.
            timer: The entry of `record.seconds` that its time is added to. Defaults to `name`.

        Returns:
            The result.
        """
        results = self.state.stage_results
        if name in results:
            return results[name]
        if name in self.record.stages_done:
            results[name] = self.state.restore(name, template)
        else:
            with self.stopwatch.measure(timer or name):
                results[name] = jax.block_until_ready(compute())
            self.record.stages_done.append(name)
            self.state.discard_phase()
            self._save_checkpoint()
        return results[name]

    def run_evaluation(self, name: str, compute: Callable[[], list[float]]) -> list[float]:
        """Returns the episode returns that `compute` gives, unless the checkpoint has them."""
        if name not in self.record.scores:
            self.record.scores[name] = compute()
            for callback in self.callbacks:
                callback.on_evaluation(self.record.task, name, self.record.scores[name])
            if self._is_checkpoint_due():
                self._save_checkpoint()
        return self.record.scores[name]

    def run_phase(
        self,
        name: str,
        phase: Phase,
        key: PRNGKey,
        eval_callback: EvalCallback | None = None,
        version: str = "",
        should_stop: Callable[[PyTree], bool] = lambda state: False,
        is_private: bool = False,
        get_result: Callable[[PyTree], PyTree] | None = None,
    ) -> PyTree:
        """Runs the chunks of a phase that come after its checkpoint.

        Args:
            name: The phase's name in the log.
            phase: The computation.
            key: Passed to the phase.
            eval_callback: Adds metrics to the log after each chunk.
            version: Stored with its checkpoints, for `discard_outdated_phase`.
            should_stop: Ends the phase early, given its state.
            is_private: Whether its state may hold real data. It is then never checkpointed, and an
                interrupted phase restarts.
            get_result: Replaces `phase.get_result`.

        Returns:
            The phase's result.

        Raises:
            UserError: If a metric is not finite, or the result contains a NaN.
        """
        state, start = phase.init(key), 0
        if self.record.phase == name:
            state = make_template(state)  # Frees its replay buffer before the stored one is loaded.
            state, start = self.state.restore("phase", state), self.record.step
        with track_progress(f"{self.title} {name}", start, phase.steps) as update_progress:
            for steps in iterate_chunks(phase, start):
                if should_stop(state):
                    log_message(f"{self.title} {name} stopped early, at step {steps.start:,}")
                    break
                state, metrics = phase.run_chunk(state, steps, key)
                metrics = {metric: float(value) for metric, value in metrics.items()}
                self._check_finite(metrics, name, steps.stop)
                if eval_callback:
                    metrics |= eval_callback(state, steps)
                self.log_metrics(name, steps.stop, phase.steps, metrics)
                update_progress(steps.stop, metrics)
                if is_private:
                    raise_if_stop_requested()
                elif self._is_checkpoint_due():
                    self.record.phase, self.record.step = name, steps.stop
                    self.record.version = version
                    self._save_checkpoint(state)
        result = (get_result or phase.get_result)(state)
        if has_nan(result):  # No loss has been computed since the last update.
            self._check_finite({"a weight": math.nan}, name, phase.steps)
        return result

    def discard_outdated_phase(self, name: str, version: str) -> None:
        """Drops the phase's state, log lines and time if another version checkpointed it."""
        record = self.record
        if record.phase == name and record.version != version:
            log_message(
                f"{self.title} {name} restarts: the code or libraries that train it have changed"
                " since its checkpoint."
            )
            self.state.discard_phase()
            self.state.log.discard_phase(record.task, name)
            record.boundary = record.boundary[0], record.seconds["total"]

    def log_metrics(self, phase: str, step: int, steps: int, metrics: dict[str, float]) -> None:
        """Writes a line of metrics.jsonl for the current task, and passes it to the callbacks."""
        self.state.claim.lock.check_held()
        self.state.log.write(self.record.task, phase, step, steps, metrics)
        for callback in self.callbacks:
            callback.on_metrics(self.record.task, phase, step, metrics)

    def finish_task(self, carried: PyTree, outcome: JsonDict) -> None:
        """Checkpoints the state for the next task, and the task's evaluation results."""
        self.stopwatch.update()
        self.state.finish_task(carried, outcome)
        self._report_checkpoint()

    def _is_checkpoint_due(self) -> bool:
        return self._schedule.poll() or is_stop_requested()

    def _save_checkpoint(self, phase_state: PyTree = None) -> None:
        self.stopwatch.update()
        self.state.save(phase_state)
        self._report_checkpoint()
        raise_if_stop_requested()

    def _report_checkpoint(self) -> None:
        self._schedule.reset()
        for callback in self.callbacks:
            callback.on_checkpoint(self.record.task)

    def _check_finite(self, metrics: dict[str, float], phase: str, step: int) -> None:
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise UserError(
                    f"{self.title}: {name} became {value} in the {phase} phase, by step"
                    f" {step:,}. The last good checkpoint is kept. Try a lower learning rate, in a"
                    " new workdir."
                )
