"""Phases: long computations that run in chunks, and can be checkpointed between any two."""

import dataclasses
from collections.abc import Iterator
from typing import Protocol

import jax
import jax.numpy as jnp

from repr_jax.agents.hooks import Hooks
from repr_jax.utils.lockstep import jit_over_seeds
from repr_jax.utils.loops import run_steps
from repr_jax.utils.trees import copy_tree
from repr_jax.utils.types import Metrics, PRNGKey, PyTree, Step


class Phase(Protocol):
    """A computation of `steps` steps, in chunks of `chunk_steps`, whose state is a pytree."""

    @property
    def steps(self) -> int: ...

    @property
    def chunk_steps(self) -> int: ...

    def init(self, key: PRNGKey) -> PyTree:
        """Returns the state before the first step."""

    def run_chunk(self, state: PyTree, steps: range, key: PRNGKey) -> tuple[PyTree, Metrics]:
        """Runs these steps. `state` is donated. `key` is the same for `init` and every chunk."""

    def get_result(self, state: PyTree) -> PyTree:
        """Returns the phase's result from its final state."""


class LearningPhase(Phase, Protocol):
    """A phase that trains a network, with a memory's hooks."""

    def get_hooks(self, state: PyTree) -> Hooks:
        """Returns the hooks in a state."""


def iterate_chunks(phase: Phase, start: int = 0) -> Iterator[range]:
    """Yields the steps of each chunk, from step `start` on."""
    for chunk_start in range(start, phase.steps, phase.chunk_steps):
        yield range(chunk_start, min(chunk_start + phase.chunk_steps, phase.steps))


def run_phase(phase: Phase, key: PRNGKey) -> PyTree:
    """Runs a phase with no logging or checkpoints, and returns its result."""
    state = phase.init(key)
    for steps in iterate_chunks(phase):
        state, _ = phase.run_chunk(state, steps, key)
    return phase.get_result(state)


def completes_interval(steps: range, total_steps: int, interval_count: int) -> bool:
    """Returns whether a chunk reaches the end of one of `interval_count` equal intervals."""
    return steps.stop * interval_count // total_steps > steps.start * interval_count // total_steps


@dataclasses.dataclass(frozen=True)
class StepPhase:
    """A phase that repeats a pure step. `step_fn` is a pytree that holds its own data."""

    initial_state: PyTree
    step_fn: Step
    steps: int
    chunk_steps: int

    def init(self, key: PRNGKey) -> PyTree:
        return copy_tree(self.initial_state)

    def run_chunk(self, state: PyTree, steps: range, key: PRNGKey) -> tuple[PyTree, Metrics]:
        return _repeat_step(self.step_fn, state, key, steps.start, len(steps))

    def get_result(self, state: PyTree) -> PyTree:
        return state


@jit_over_seeds(static_argnums=(4,), donate_argnums=(1,))
def _repeat_step(
    step_fn: Step, state: PyTree, key: PRNGKey, start: int, count: int
) -> tuple[PyTree, Metrics]:
    def run_step(state: PyTree, step: jax.Array) -> tuple[PyTree, Metrics]:
        return step_fn(state, jax.random.fold_in(key, step))

    return run_steps(run_step, state, start + jnp.arange(count))
