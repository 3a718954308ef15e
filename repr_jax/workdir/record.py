"""The JSON part of a checkpoint."""

import dataclasses

from repr_jax.utils.types import JsonDict

_TIMERS = ("stm", "ltm", "generator", "eval", "total", "cached_stm")


@dataclasses.dataclass
class RunRecord:
    """A run's position and results so far. The field names are stored keys.

    Attributes:
        task: The index of the current visit, which is the number of completed visits.
        stages_done: The completed stages of the current visit, whose results are checkpointed.
        phase: The name of the phase whose state is checkpointed, if any.
        version: Identifies the code and libraries that computed that state.
        step: The number of completed steps of that phase.
        log_bytes: The size of metrics.jsonl at the checkpoint.
        boundary: `log_bytes` and `seconds["total"]` at the start of the current visit.
        origins: For each visit, its entry of `config.tasks` as JSON.
        teacher_file: The name of the current visit's teacher file, if it has one.
        scores: The completed evaluations of the current visit, by name.
        outcomes: The evaluation results of each completed visit.
        seconds: The time spent, by timer.
        completed_seconds: `seconds` at the start of the current visit.
    """

    task: int = 0
    stages_done: list[str] = dataclasses.field(default_factory=list)
    phase: str | None = None
    version: str = ""
    step: int = 0
    log_bytes: int = 0
    boundary: tuple[int, float] = (0, 0.0)
    origins: list[str] = dataclasses.field(default_factory=list)
    teacher_file: str | None = None
    scores: dict[str, list[float]] = dataclasses.field(default_factory=dict)
    outcomes: list[JsonDict] = dataclasses.field(default_factory=list)
    seconds: dict[str, float] = dataclasses.field(
        default_factory=lambda: dict.fromkeys(_TIMERS, 0.0)
    )
    completed_seconds: dict[str, float] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self.completed_seconds = self.completed_seconds or dict(self.seconds)

    @property
    def has_task_arrays(self) -> bool:
        """Whether the checkpoint has a stage or a phase of the current visit."""
        return bool(self.stages_done or self.phase)

    def reset_task_progress(self) -> None:
        """Returns to the start of the current visit."""
        self.seconds.update(self.completed_seconds)
        self.boundary = self.boundary[0], self.seconds["total"]
        self.stages_done, self.scores, self.log_bytes = [], {}, self.boundary[0]
        self.phase, self.version, self.step, self.teacher_file = None, "", 0, None
