"""Collection of a task's observations, when its LTM was not distilled from a replay buffer."""

from flax import struct
from jax.typing import ArrayLike
from ml_collections import FrozenConfigDict

from repr_jax.agents.policies import EpsilonGreedy
from repr_jax.data.items import Items
from repr_jax.data.replay import ReplayBuffer
from repr_jax.data.transitions import Rollout
from repr_jax.envs.protocols import EnvFactory
from repr_jax.networks.model import Model
from repr_jax.training.actor_learner import ActorLearnerPhase
from repr_jax.training.learners.base import RoundSize, copy_to_policy
from repr_jax.utils.types import Metrics, PRNGKey


class StateCollector(struct.PyTreeNode):
    """A `Learner` that only stores the observations of a fixed policy."""

    policy: EpsilonGreedy
    round_size: RoundSize = struct.field(pytree_node=False)
    steps: int = struct.field(pytree_node=False)
    updates_per_round = 0

    @property
    def warmup_steps(self) -> int:
        return self.steps

    def init(self, key: PRNGKey) -> ReplayBuffer:
        spec = self.policy.model.network.spec
        return ReplayBuffer.create(spec, self.steps, self.round_size.env_count, None)

    def calibrate(self, state: ReplayBuffer, env_factory: EnvFactory, key: PRNGKey) -> ReplayBuffer:
        return state

    def make_policy(self, state: ReplayBuffer, step: ArrayLike) -> EpsilonGreedy:
        return self.policy

    def record(self, state: ReplayBuffer, rollout: Rollout) -> ReplayBuffer:
        return state.add(rollout.observations, rollout.first, None)

    def plan_updates(self, state: ReplayBuffer, rollout: Rollout, key: PRNGKey) -> None:
        return None

    def apply_updates(
        self, state: ReplayBuffer, rollout: Rollout, plan: None
    ) -> tuple[ReplayBuffer, Metrics]:
        return state, {}

    def get_result(self, state: ReplayBuffer) -> Items:
        return state.items(self.steps)


def make_collection_phase(
    ltm_config: FrozenConfigDict,
    env_factory: EnvFactory,
    model: Model,
    round_size: RoundSize,
    min_steps: int,
) -> ActorLearnerPhase:
    """Returns a phase whose result is the `Items` that `model` sees at `ltm.epsilon`."""
    policy = copy_to_policy(model, ltm_config.epsilon)
    collector = StateCollector(policy, round_size, round_size.round_up(min_steps))
    return ActorLearnerPhase.create(collector, env_factory, ltm_config, selection_metric=None)
