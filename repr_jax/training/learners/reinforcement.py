"""The learners that learn from rewards: DQN, the actor-critic and PQN."""

import math
from typing import ClassVar

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.typing import ArrayLike

from repr_jax.agents.actor_critic import actor_critic_train_step
from repr_jax.agents.dqn import DqnTrainState, dqn_train_step
from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.agents.pqn import PqnBatches, apply_pqn_batches, make_pqn_batches
from repr_jax.agents.train_state import TrainState
from repr_jax.data.replay import ReplayBuffer
from repr_jax.data.transitions import Rollout, Trajectories, Transitions
from repr_jax.envs.protocols import EnvFactory
from repr_jax.losses.q_learning import scale_rewards
from repr_jax.networks.channel_padding import skip_padded_channels
from repr_jax.networks.model import Model
from repr_jax.training.actor_learner import collect_calibration_data
from repr_jax.training.learners.base import GradientLearner, LearnerState, copy_to_policy
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import Metrics, PRNGKey, PyTree

_CENTRING_STEPS = 2048


class ReinforcementLearner(GradientLearner):
    """The base of the learners from rewards. Its result is the trained `Model`.

    Attributes:
        actor_critic: Whether the network's outputs are logits and a value, rather than Q-values.
        skip_exploration: Starts epsilon and the entropy weight at their final values, as an agent
            does when it returns to a task (section 5.2.1).
    """

    actor_critic: ClassVar[bool] = False
    skip_exploration: bool = struct.field(pytree_node=False, default=False)

    def init(self, key: PRNGKey) -> PyTree:
        raise NotImplementedError

    def make_policy(self, state: PyTree, step: ArrayLike) -> EpsilonGreedy:
        raise NotImplementedError

    def calibrate(self, state: LearnerState, env_factory: EnvFactory, key: PRNGKey) -> LearnerState:
        """Centres the model's inputs on random play, if `stm.centre_inputs` is set."""
        if not state.model.network.centred:
            return state
        observations = collect_calibration_data(
            env_factory, EpsilonGreedy(state.model, 1.0), _CENTRING_STEPS, key, "observations"
        )
        return state.with_model(state.model.with_input_centring(observations))

    def record(self, state: PyTree, rollout: Rollout) -> PyTree:
        return super().record(state, self._define_returns(rollout))

    def get_result(self, state: LearnerState) -> Model:
        return state.model

    @property
    def _reward_unit(self) -> float | None:
        return self.config.reward_unit

    def _define_returns(self, rollout: Rollout) -> Rollout:
        return rollout.replace(discount=self.config.discount, reward_unit=self._reward_unit)

    def _make_exploring_policy(
        self, model: Model, step: ArrayLike, decay_steps: float
    ) -> EpsilonGreedy:
        final = self.config.final_epsilon
        initial = final if self.skip_exploration else 1.0
        schedule = optax.linear_schedule(initial, final, decay_steps)
        is_warmup = jnp.less(step, self.config.get("warmup_steps", 0))
        return copy_to_policy(model, schedule(jnp.where(is_warmup, 0, step)))


class EpochLearner(ReinforcementLearner):
    """The base of the learners that use each rollout for `epochs` epochs, and then discard it."""

    @property
    def warmup_steps(self) -> int:
        return 0

    @property
    def updates_per_round(self) -> int:
        return self.config.epochs * super().updates_per_round

    @property
    def _update_period(self) -> int:
        return self.config.batch_size


class PqnLearner(EpochLearner):
    """`stm.learner=pqn`."""

    def init(self, key: PRNGKey) -> LearnerState:
        return LearnerState.create(self.initial_model, self._optimizer, hooks=self.hooks)

    def make_policy(self, state: LearnerState, step: ArrayLike) -> EpsilonGreedy:
        decay_steps = self.config.exploration_share * self.steps
        return self._make_exploring_policy(state.model, step, decay_steps)

    @jax.jit  # So that `eval_shape` and the loop share one trace.
    def plan_updates(self, state: LearnerState, rollout: Rollout, key: PRNGKey) -> PqnBatches:
        trajectories = Trajectories(
            observations=rollout.observations,
            actions=rollout.actions,
            rewards=scale_rewards(rollout.rewards, self.config.reward_unit),
            terminated=rollout.terminated,
            truncated=rollout.truncated,
            q_values=rollout.outputs,
            last_observations=rollout.last_observations,
        )
        return make_pqn_batches(
            state.train_state.params,
            trajectories,
            key,
            apply_fn=skip_padded_channels(state.model, rollout.channel_count).apply,
            discount=self.config.discount,
            trace_decay=self.config.trace_decay,
            batch_size=self.config.batch_size,
            epochs=self.config.epochs,
        )

    @jax.jit
    def apply_updates(
        self, state: LearnerState, rollout: Rollout, plan: PqnBatches
    ) -> tuple[LearnerState, Metrics]:
        # The hooks may replay states of other games, which use other channels.
        has_replay = jax.eval_shape(self.hooks.sample_replay, plan.keys[0]) is not None
        model = skip_padded_channels(state.model, None if has_replay else rollout.channel_count)
        train_state, metrics = apply_pqn_batches(
            state.train_state,
            rollout.observations,
            plan,
            apply_fn=model.apply,
            train_fn=model.apply_in_training,
            optimizer=self._optimizer,
            **self.objective,
        )
        return state.replace(train_state=train_state), metrics


class OffPolicyState(LearnerState):
    """A `LearnerState` with a replay buffer of (action, reward, terminated)."""

    replay: ReplayBuffer


class OffPolicyLearner(ReinforcementLearner):
    """The base of the learners that sample transitions from a replay buffer (Table 4.4)."""

    _train_state_class: ClassVar[type[TrainState]] = TrainState

    def init(self, key: PRNGKey) -> OffPolicyState:
        replay = ReplayBuffer.create(
            self.initial_model.network.spec,
            min(self.config.replay_size, self.steps),
            self.round_size.env_count,
            (jnp.int32(0), jnp.float32(0), jnp.bool(False)),
        )
        return OffPolicyState.create(
            self.initial_model, self._optimizer, self._train_state_class, self.hooks, replay=replay
        )

    def make_policy(self, state: OffPolicyState, step: ArrayLike) -> EpsilonGreedy:
        return self._make_exploring_policy(state.model, step, self.config.exploration_steps)

    @property
    def warmup_steps(self) -> int:
        # A transition is complete only once its environment's next observation is stored.
        return max(self.config.warmup_steps, self.round_size.env_count)

    def record(self, state: OffPolicyState, rollout: Rollout) -> OffPolicyState:
        data = (rollout.actions, rollout.rewards, rollout.terminated)
        replay = state.replay.add(rollout.observations, rollout.first, data)
        return super().record(state, rollout).replace(replay=replay)

    @property
    def _reward_unit(self) -> float | None:
        return math.inf if self.config.clip_rewards else None

    @property
    def _optimizer(self) -> optax.GradientTransformation:
        """The train steps average over the batch, so a sum scales the gradient before clipping."""
        if self.config.loss_reduction == "mean":
            return super()._optimizer
        return optax.chain(optax.scale(self.config.batch_size), super()._optimizer)

    def _sample_transitions(self, replay: ReplayBuffer, key: PRNGKey) -> Transitions:
        observations, data, next_observations, is_same_episode = replay.sample_transitions(
            key, self.config.batch_size
        )
        actions, rewards, terminated = data
        rewards = jnp.sign(rewards) if self.config.clip_rewards else rewards
        valid_mask = terminated | is_same_episode
        return Transitions(
            observations, actions, rewards, terminated, next_observations, valid_mask
        )


class DqnLearner(OffPolicyLearner):
    """`stm.learner=dqn`."""

    _train_state_class = DqnTrainState

    def _sample_and_update(
        self, data: ReplayBuffer, state: OffPolicyState, key: PRNGKey
    ) -> tuple[OffPolicyState, Metrics]:
        assert isinstance(state.train_state, DqnTrainState)
        train_state, metrics = dqn_train_step(
            state.train_state,
            self._sample_transitions(data, key),
            derive_key(key, "retention"),
            apply_fn=state.model.apply,
            train_fn=state.model.apply_in_training,
            optimizer=self._optimizer,
            discount=self.config.discount,
            target_update_period=max(self.config.target_every // self.config.update_every, 1),
            **self.objective,
        )
        return state.replace(train_state=train_state), metrics


class ActorCriticLearner(OffPolicyLearner):
    """`stm.learner=actor_critic`."""

    actor_critic = True

    def get_entropy_weight(self, update_count: int | jax.Array) -> jax.Array:
        """Returns beta (Table 5.3) at the agent step of the update after `update_count` updates."""
        entropy = self.config.entropy
        initial = entropy.final_weight if self.skip_exploration else entropy.first_weight
        schedule = optax.linear_schedule(initial, entropy.final_weight, entropy.steps)
        return schedule(self.config.warmup_steps + update_count * self.config.update_every)

    def _sample_and_update(
        self, data: ReplayBuffer, state: OffPolicyState, key: PRNGKey
    ) -> tuple[OffPolicyState, Metrics]:
        train_state, metrics = actor_critic_train_step(
            state.train_state,
            self._sample_transitions(data, key),
            derive_key(key, "retention"),
            apply_fn=state.model.apply,
            train_fn=state.model.apply_in_training,
            optimizer=self._optimizer,
            discount=self.config.discount,
            entropy_weight=self.get_entropy_weight(state.train_state.step),
            policy_weight=self.config.policy_weight,
            **self.objective,
        )
        return state.replace(train_state=train_state), metrics
