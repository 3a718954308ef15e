"""The assignment of a classifier's outputs to tasks."""

import dataclasses
import itertools
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np


@dataclasses.dataclass(frozen=True)
class Heads:
    """The outputs of each task, and which outputs are in the same softmax.

    Attributes:
        ranges: The output indices of each task.
        flips: Whether each task's images may be flipped horizontally.
        separate: Whether each task has a separate softmax.
        capacity: (outputs, tasks) that the parameters are allocated for.
    """

    ranges: tuple[range, ...]
    flips: tuple[bool, ...]
    separate: bool
    capacity: tuple[int, int]

    @classmethod
    def from_class_counts(cls, scenario: str, class_counts: list[int], flips: list[bool]) -> Self:
        """Assigns outputs to tasks.

        Args:
            scenario: "class" gives each class an output, with one softmax over all of them.
                "task" gives each class an output, with a softmax per task. In "domain", all tasks
                use the same outputs.
            class_counts: The number of classes in each task.
            flips: Whether each task's images may be flipped horizontally.

        Returns:
            Heads with no spare capacity.
        """
        stops = class_counts if scenario == "domain" else list(itertools.accumulate(class_counts))
        ranges = tuple(
            range(stop - count, stop) for stop, count in zip(stops, class_counts, strict=True)
        )
        return cls(ranges, tuple(flips), scenario == "task", capacity=(max(stops), len(ranges)))

    @property
    def outputs(self) -> int:
        """The number of outputs in use."""
        return max(head.stop for head in self.ranges)

    @property
    def softmax_ranges(self) -> tuple[range, ...]:
        """The output indices of each softmax."""
        return self.ranges if self.separate else (range(self.outputs),)

    @property
    def chance_accuracies(self) -> list[float]:
        """The accuracy of a uniformly random prediction on each task."""
        return [1 / (len(head) if self.separate else self.outputs) for head in self.ranges]

    def compute_log_probs(self, logits: jax.Array) -> jax.Array:
        """Normalises [B, outputs] logits within each of `softmax_ranges`."""
        head_logits = [logits[:, head.start : head.stop] for head in self.softmax_ranges]
        return jnp.hstack([jax.nn.log_softmax(head) for head in head_logits])

    def get_flip_mask(self, tasks: range) -> np.ndarray:
        """Returns [outputs] bool: True if every task in `tasks` using the output allows flips."""
        mask = np.ones(self.outputs, bool)
        for task in tasks:
            mask[self.ranges[task]] &= self.flips[task]
        return mask
