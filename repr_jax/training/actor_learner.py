"""The actor-learner loop, which every learner of a game shares."""

import dataclasses
import math
from typing import Literal, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from ml_collections import FrozenConfigDict

from repr_jax.agents.hooks import Hooks
from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.envs.protocols import DeviceVectorEnv, EnvFactory, VectorEnv
from repr_jax.training.device_rounds import run_device_rounds
from repr_jax.training.host_rounds import run_host_rounds
from repr_jax.training.learners.base import RoundSize
from repr_jax.training.phases import completes_interval
from repr_jax.training.rounds import Learner, has_update
from repr_jax.training.selection import WindowSelection
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import Metrics, PRNGKey, PyTree

_CALIBRATION_ROUND = RoundSize(env_count=8, rollout_length=64)


class ActorLearnerState(struct.PyTreeNode):
    """The states of the learner, the environments and the model selection."""

    learner: PyTree
    envs: PyTree
    selection: WindowSelection | None


type _ChunkResult = tuple[ActorLearnerState, list[tuple[np.ndarray, np.ndarray]], dict[str, PyTree]]
"""The state, the rollouts' `scores` and `episode_done`, and each metric's [rounds, U] values."""


@dataclasses.dataclass(frozen=True)
class ActorLearnerPhase:
    """A phase that collects each rollout while the learner trains on the previous one.

    Attributes:
        window_count: If not zero, the result has the parameters at the end of the best of this
            many windows.
        selection_metric: What makes a window the best: its mean `loss`, or its mean `score`.
    """

    learner: Learner
    env_factory: EnvFactory
    envs: VectorEnv
    chunk_steps: int
    window_count: int = 0
    selection_metric: Literal["loss", "score"] = "loss"

    @classmethod
    def create(
        cls,
        learner: Learner,
        env_factory: EnvFactory,
        config: FrozenConfigDict,
        selection_metric: Literal["loss", "score"] | None,
    ) -> Self:
        """Makes the phase for `config.stm` or `config.ltm`. None turns model selection off."""
        envs = env_factory.make_vector_env(learner.round_size.env_count, training=True)
        chunk_steps = learner.round_size.round_up(config.chunk_steps)
        if selection_metric is None or not config.best_window:
            return cls(learner, env_factory, envs, chunk_steps)
        window_count = round(learner.steps / config.window_steps)
        return cls(learner, env_factory, envs, chunk_steps, window_count, selection_metric)

    @property
    def steps(self) -> int:
        return self.learner.steps

    def init(self, key: PRNGKey) -> ActorLearnerState:
        state = self.learner.init(derive_key(key, "learner"))
        selection = WindowSelection.create(state.model.params) if self.window_count else None
        return ActorLearnerState(state, self.envs.init(derive_key(key, "envs")), selection)

    def run_chunk(
        self, state: ActorLearnerState, steps: range, key: PRNGKey
    ) -> tuple[ActorLearnerState, Metrics]:
        if steps.start == 0:
            calibration_key = derive_key(key, "calibrate")
            learner_state = self.learner.calibrate(state.learner, self.env_factory, calibration_key)
            state = state.replace(learner=learner_state)
        if isinstance(self.envs, DeviceVectorEnv):
            state, episodes, round_metrics = self._run_device_rounds(self.envs, state, steps, key)
        else:
            state, episodes, round_metrics = self._run_host_rounds(state, steps, key)
        scores = np.concatenate([[], *(scores[is_done > 0] for scores, is_done in episodes)])

        history = {name: np.mean(values, axis=1) for name, values in round_metrics.items()}
        if len(scores):
            history["score"] = scores
        if state.selection is not None:
            values = history.get(self.selection_metric, np.zeros(0))
            selection = state.selection.add_losses(
                -values if self.selection_metric == "score" else values
            )
            if completes_interval(steps, self.steps, self.window_count):
                selection = selection.close_window(state.learner.model.params)
            state = state.replace(selection=selection)
        return state, {name: values.mean() for name, values in history.items()}

    def get_result(self, state: ActorLearnerState) -> PyTree:
        learner_state = state.learner
        if state.selection is not None:
            params = state.selection.select_params(learner_state.model.params)
            learner_state = learner_state.with_model(learner_state.model.replace(params=params))
        return self.learner.get_result(learner_state)

    def get_hooks(self, state: ActorLearnerState) -> Hooks:
        return state.learner.train_state.hooks

    def _run_device_rounds(
        self, envs: DeviceVectorEnv, state: ActorLearnerState, steps: range, key: PRNGKey
    ) -> _ChunkResult:
        learner, round_steps = self.learner, self.learner.round_size.steps
        max_round_count = min(self.chunk_steps, self.steps) // round_steps
        learner_state, env_state, history = run_device_rounds(
            envs, max_round_count, learner, state.learner, state.envs, key, steps.start, steps.stop
        )
        metrics, episodes = jax.device_get(history)
        round_starts = steps.start + round_steps * np.arange(max_round_count + 1)
        is_valid = has_update(learner, steps.start, round_starts) & (round_starts <= steps.stop)
        metrics = {name: rows[is_valid] for name, rows in metrics.items() if is_valid.any()}
        state = state.replace(learner=learner_state, envs=env_state)
        return state, [episodes] if episodes else [], metrics

    def _run_host_rounds(
        self, state: ActorLearnerState, steps: range, key: PRNGKey
    ) -> _ChunkResult:
        learner_state, env_state, (round_metrics, episodes) = run_host_rounds(
            self.envs, self.learner, state.learner, state.envs, key, steps
        )
        metrics = {
            name: [np.concatenate([values[name] for values in slices]) for slices in round_metrics]
            for name in (round_metrics[0][0] if round_metrics else ())
        }
        return state.replace(learner=learner_state, envs=env_state), episodes, metrics


def collect_calibration_data(
    env_factory: EnvFactory,
    policy: EpsilonGreedy,
    min_steps: int,
    key: PRNGKey,
    field: Literal["observations", "outputs"],
) -> jax.Array:
    """Runs a policy for at least `min_steps` steps, and returns one field as [steps, ...]."""
    envs = env_factory.make_vector_env(_CALIBRATION_ROUND.env_count, training=True)
    env_state, batches = envs.init(derive_key(key, "envs")), []
    for index in range(math.ceil(min_steps / _CALIBRATION_ROUND.steps)):
        wait_for_rollout = envs.collect_rollout(
            env_state, policy, derive_key(key, index), _CALIBRATION_ROUND.rollout_length
        )
        env_state, rollout = wait_for_rollout()
        batches.append(jax.lax.collapse(getattr(rollout, field), 0, 2))
    return jnp.concatenate(batches)
