"""A chunk of the actor-learner loop as a pipeline, for environments that run on the host.

The calling thread collects a rollout while a second thread trains on the previous one. A device
runs its work in order, so the learner queues only one slice of a round's updates at a time, and
the policy's forward passes run between the slices.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax

from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.envs.protocols import VectorEnv
from repr_jax.training.rounds import Learner, derive_round_keys, has_update
from repr_jax.utils.jax_contexts import JaxThreadPool
from repr_jax.utils.types import Metrics, PRNGKey, PyTree


class _RolloutInputs(NamedTuple):
    policy: EpsilonGreedy | None
    key: PRNGKey


type _RoundResult = tuple[PyTree, _RolloutInputs, list[Metrics]]
"""The learner's state, the inputs of the next iteration's rollout, and each slice's metrics."""


def run_host_rounds(
    envs: VectorEnv,
    learner: Learner,
    learner_state: PyTree,
    env_state: PyTree,
    key: PRNGKey,
    steps: range,
) -> tuple[PyTree, PyTree, PyTree]:
    """Runs a chunk's rounds. The last iteration only learns, so no rollout is left pending.

    Args:
        envs: The environments.
        learner: A pytree.
        learner_state: Its state, which is donated.
        env_state: The state of `envs`.
        key: The phase's key.
        steps: The chunk's agent steps.

    Returns:
        The two new states, and a history on the host: a list of each round's list of metrics, with
        one entry per slice, and a list of each rollout's scores and `episode_done` flags.
    """
    round_size, rollout, metrics, episodes = learner.round_size, None, [], []
    inputs = _prepare_rollout(learner, learner_state, key, steps.start)
    slice_count = 1 if inputs.policy is None else _choose_slice_count(learner)
    learn: Callable[..., _RoundResult] = _learn_in_one_call if slice_count == 1 else _learn
    with JaxThreadPool(1, "learner") as executor:
        for step in range(steps.start, steps.stop + 1, round_size.steps):
            wait_for_rollout = None
            if step < steps.stop and inputs.policy is not None:
                # Before the updates, so that the first forward pass is ahead of them in the queue.
                wait_for_rollout = envs.collect_rollout(
                    env_state, inputs.policy, inputs.key, round_size.rollout_length
                )
            arguments = (learner, learner_state, rollout, key, step)
            if has_update(learner, steps.start, step):
                result = executor.submit(learn, *arguments, slice_count)
            else:
                result = executor.submit(_warm_up, *arguments)
            if wait_for_rollout is not None:
                env_state, rollout = wait_for_rollout()
                rollout = rollout.replace(epsilon=inputs.policy.epsilon)
                episodes.append((rollout.scores, rollout.episode_done))
            learner_state, inputs, slice_metrics = result.result()
            metrics += [slice_metrics] if slice_metrics else []
    return learner_state, env_state, jax.device_get((metrics, episodes))


def _choose_slice_count(learner: Learner) -> int:
    """Returns the most equal slices of a round's updates, up to one per step of the rollout."""
    counts = range(1, learner.round_size.rollout_length + 1)
    return max(count for count in counts if learner.updates_per_round % count == 0)


def _learn(
    learner: Learner, state: PyTree, rollout: Any, key: PRNGKey, step: int, slice_count: int
) -> _RoundResult:
    state, plan = _record_and_plan(learner, state, rollout, key, step)
    metrics: list[Metrics] = []
    for index in range(slice_count):
        jax.block_until_ready(metrics[-1:])
        state, slice_metrics = _apply_slice(learner, state, rollout, plan, index, slice_count)
        metrics.append(slice_metrics)
    return state, _prepare_rollout(learner, state, key, step + learner.round_size.steps), metrics


_learn_in_one_call = jax.jit(_learn, static_argnums=5, donate_argnums=1)


def _warm_up(
    learner: Learner, state: PyTree, rollout: Any, key: PRNGKey, step: int
) -> _RoundResult:
    """A round with no update. A chunk's first has no rollout to record either."""
    if rollout is not None:
        state = _record(learner, state, rollout)
    return state, _prepare_rollout(learner, state, key, step + learner.round_size.steps), []


@jax.jit
def _prepare_rollout(learner: Learner, state: PyTree, key: PRNGKey, step: int) -> _RolloutInputs:
    return _RolloutInputs(learner.make_policy(state, step), derive_round_keys(key, step)[0])


@functools.partial(jax.jit, donate_argnums=1)
def _record(learner: Learner, state: PyTree, rollout: Any) -> PyTree:
    return learner.record(state, rollout)


@functools.partial(jax.jit, donate_argnums=1)
def _record_and_plan(
    learner: Learner, state: PyTree, rollout: Any, key: PRNGKey, step: int
) -> tuple[PyTree, PyTree]:
    state = learner.record(state, rollout)
    return state, learner.plan_updates(state, rollout, derive_round_keys(key, step)[1])


@functools.partial(jax.jit, static_argnums=5, donate_argnums=1)
def _apply_slice(
    learner: Learner, state: PyTree, rollout: Any, plan: PyTree, index: int, slice_count: int
) -> tuple[PyTree, Metrics]:
    length = learner.updates_per_round // slice_count
    plan = jax.tree.map(
        lambda rows: jax.lax.dynamic_slice_in_dim(rows, index * length, length), plan
    )
    return learner.apply_updates(state, rollout, plan)
