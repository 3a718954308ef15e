"""Observers of a run, for `repr_jax.train(..., callbacks=[...])`. Does not import JAX."""

from repr_jax.utils.types import JsonDict


class Callback:
    """Override any of these methods. They are called on the host, between compiled chunks.

    An exception stops the run, which can then be resumed from its last checkpoint. A resumed run
    repeats the metrics and evaluations after that checkpoint. `task` is a visit's zero-based index.
    """

    def on_metrics(self, task: int, phase: str, step: int, metrics: dict[str, float]) -> None:
        """Receives each line of metrics.jsonl, after it is written."""

    def on_evaluation(self, task: int, name: str, returns: list[float]) -> None:
        """Receives the episode returns of each evaluation that ends a visit to a game."""

    def on_checkpoint(self, task: int) -> None:
        """Is called after each checkpoint, with the number of visits that it has completed."""

    def on_task_end(self, task: int, results: JsonDict) -> None:
        """Receives the content of progress.json after each visit."""
