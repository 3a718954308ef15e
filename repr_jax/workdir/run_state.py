"""The state of a run that its checkpoints hold, and its metrics log."""

import dataclasses

import numpy as np

from repr_jax.utils.errors import UserError
from repr_jax.utils.progress import log_message
from repr_jax.utils.types import JsonDict, PyTree
from repr_jax.workdir.checkpoints import CheckpointStore
from repr_jax.workdir.claiming import WorkdirClaim
from repr_jax.workdir.metrics_log import MetricsLog
from repr_jax.workdir.migrations import FORMAT_VERSION, migrate_arrays, migrate_origins
from repr_jax.workdir.reading import count_completed_visits, get_common_prefix_length, read_config
from repr_jax.workdir.record import RunRecord
from repr_jax.workdir.serialization import check_all_read, flatten_arrays, pop_subtree

EMPTY_STATE = np.zeros((), np.float32)
"""The carried state of a run that has none, since a checkpoint needs at least one array."""


class RunState:
    """Restores a run from its latest checkpoint, and saves it.

    A checkpoint's arrays are under `carried` (the state that passes between tasks), under the name
    of each completed stage of the current task, and under `phase`. Only the code that computes a
    stage or a phase knows its structure, so those are restored on demand.

    Attributes:
        claim: The claim on the run's workdir.
        record: The run's position.
        carried: The state at the start of the current task.
        stage_results: The results of the current task's stages, once computed or restored.
        log: metrics.jsonl, truncated to the checkpoint.
        is_resumed: Whether there was a checkpoint.
    """

    def __init__(self, claim: WorkdirClaim, origins: list[str], initial_state: PyTree) -> None:
        """Opens the run.

        Args:
            claim: The claim on the run's workdir.
            origins: See `RunRecord.origins`. If they differ from the stored ones at the current
                task, that task's progress is discarded.
            initial_state: `carried` for a new run, and its template otherwise.

        Raises:
            UserError: If `origins` differ at a completed task, the arrays are of other code, or a
                run with completed tasks has no checkpoint.
        """
        self.claim, workdir = claim, claim.workdir
        self._store = CheckpointStore(workdir / "checkpoints")
        arrays, fields = self._store.load_latest() or ({}, {})
        if not fields and count_completed_visits(workdir):
            raise UserError(
                f"{workdir} has finished tasks but no checkpoint, so training would start again and"
                " overwrite them. Restore its checkpoints directory, or use a new workdir."
            )
        self.is_resumed, version = bool(fields), fields.pop("format", 1)
        record = self.record = RunRecord(**{"origins": origins, **fields})
        record.origins = migrate_origins(record.origins)
        self._unread = migrate_arrays(
            arrays, version, read_config(workdir), record.phase, record.step
        )
        self.stage_results: dict[str, PyTree] = {}
        self.carried = self.restore("carried", initial_state) if fields else initial_state

        unchanged_count = get_common_prefix_length(record.origins, origins)
        if unchanged_count < record.task:
            raise UserError(
                f"config.tasks must start with the tasks completed in {workdir}: expected"
                f" {', '.join(record.origins[: record.task])}, got {', '.join(origins)}."
            )
        if record.origins != origins:
            record.scores = {}  # A later task's name may now refer to another config.
        is_replaced = unchanged_count == record.task
        discards_arrays = is_replaced and record.has_task_arrays
        if discards_arrays:
            log_message(
                f"Discarding the progress on {record.origins[record.task]}, which is no longer the"
                " next task in config.tasks."
            )
        if is_replaced:
            record.reset_task_progress()
            self._unread = {}
        self.log = MetricsLog(workdir, record.log_bytes)
        if discards_arrays:
            self.save(drop_older=True)  # Removes the discarded task's real items from the disk.

    def restore[Tree](self, name: str, template: Tree) -> Tree:
        """Returns the stored `phase`, or a stage's result, structured as `template`. Call once."""
        return pop_subtree(self._unread, name, template)

    def discard_phase(self) -> None:
        """Drops the checkpointed phase, which has completed or must restart."""
        self.record.phase, self.record.step = None, 0
        self._unread = {
            name: array for name, array in self._unread.items() if name.partition(".")[0] != "phase"
        }

    def finish_task(self, carried: PyTree, outcome: JsonDict) -> None:
        """Saves `carried` and `outcome`, and deletes everything else of the task from the disk."""
        self.carried, self.stage_results = carried, {}
        self.record.task += 1
        self.record.outcomes.append(outcome)
        self.record.boundary = self.log.size, self.record.seconds["total"]
        self.record.completed_seconds = dict(self.record.seconds)
        self.record.reset_task_progress()
        self.save(drop_older=True)

    def save(self, phase_state: PyTree = None, drop_older: bool = False) -> None:
        """Writes a checkpoint. With `drop_older`, its backup is a copy of it."""
        check_all_read(self._unread)
        self.claim.prepare_write()
        self.log.sync()
        self.record.log_bytes = self.log.size
        tree = {"carried": self.carried, "phase": phase_state, **self.stage_results}
        fields = {"format": FORMAT_VERSION, **dataclasses.asdict(self.record)}
        self._store.save(flatten_arrays(tree), fields, drop_older)

    def close(self) -> None:
        """Closes the log and the checkpoint store."""
        self.log.close()
        self._store.close()
