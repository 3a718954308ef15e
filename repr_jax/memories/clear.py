"""CLEAR (Rolnick et al., 2019): off-policy learning and behavioural cloning on replayed unrolls."""

import dataclasses
import math
from typing import Self

import jax
import jax.numpy as jnp
import optax
from flax import struct
from ml_collections import FrozenConfigDict

from repr_jax.agents.unrolls import make_unrolls, split_time_axis
from repr_jax.config.schema import get_learner_section
from repr_jax.data.items import Items
from repr_jax.data.labelled import LabelledBatch
from repr_jax.data.packed_unrolls import PackedUnrolls
from repr_jax.data.reservoir import COUNTER_BYTES, Reservoir
from repr_jax.data.specs import Spec
from repr_jax.data.transitions import Rollout, Unrolls
from repr_jax.losses.distillation import value_distillation_loss
from repr_jax.losses.q_learning import compute_q_lambda_targets, squared_td_loss
from repr_jax.losses.vtrace import vtrace_loss
from repr_jax.memories.capacity import get_capacity
from repr_jax.memories.protocols import Context, Fit, ForwardPass, Hooks
from repr_jax.networks.agent import AgentNetwork
from repr_jax.utils.errors import UserError
from repr_jax.utils.prng import derive_key
from repr_jax.utils.trees import count_bytes
from repr_jax.utils.types import Metrics, PRNGKey, PyTree


class ClearHooks(Hooks):
    """Adds each rollout to the reservoir, and `unroll_count` of its unrolls to each update.

    An actor-critic learns from them by V-trace, as in the paper, and a Q-network by Q(lambda).

    Attributes:
        seed: Scalar uint32, from which the reservoir's keys are derived.
        config: The `memory.clear` section.
    """

    reservoir: Reservoir
    seed: jax.Array
    config: FrozenConfigDict = struct.field(pytree_node=False)
    unroll_count: int = struct.field(pytree_node=False)
    network: AgentNetwork = struct.field(pytree_node=False)

    @property
    def replay_batch_size(self) -> int:
        return self.unroll_count * self.config.unroll_length

    def observe_rollout(self, rollout: Rollout) -> Self:
        unrolls = _pack_rollout(rollout, self.network, self.config.unroll_length)
        key = derive_key(jax.random.key(self.seed), self.reservoir.seen_count)
        return self.replace(reservoir=self.reservoir.add(unrolls, key))

    def sample_replay(self, key: PRNGKey) -> LabelledBatch:
        unrolls: PyTree = self.reservoir.sample(key, self.unroll_count).unpack(self.network.spec)
        return LabelledBatch(jax.lax.collapse(unrolls.observations, 0, 2), unrolls)

    def compute_loss(
        self, loss: jax.Array, forward: ForwardPass, key: PRNGKey
    ) -> tuple[jax.Array, Metrics]:
        assert forward.replay is not None and forward.replay_outputs is not None
        unrolls: PyTree = forward.replay.targets
        outputs = forward.replay_outputs.reshape(*unrolls.observations.shape[:2], -1)
        if self.network.actor_critic:
            replay_loss, policy_loss, value_loss = self._compute_actor_losses(outputs, unrolls)
        else:
            replay_loss, policy_loss, value_loss = self._compute_q_losses(outputs, unrolls)
        config = self.config
        cloning_loss = config.policy_cloning * policy_loss + config.value_cloning * value_loss
        share = self.replay_batch_size / (self.replay_batch_size + len(forward.outputs))
        return (1 - share) * loss + share * (replay_loss + cloning_loss), {
            "replay_loss": replay_loss,
            "policy_cloning_loss": policy_loss,
            "value_cloning_loss": value_loss,
        }

    def _compute_actor_losses(self, outputs: jax.Array, unrolls: Unrolls) -> tuple[jax.Array, ...]:
        """Returns V-trace's loss, KL(behaviour || current), and the value's squared error."""
        current, stored = outputs[:-1], unrolls.outputs
        log_policy, behaviour_logits = jax.nn.log_softmax(current[..., :-1]), stored[..., :-1]
        return (
            vtrace_loss(outputs, unrolls, self.config.critic_weight, self.config.entropy_weight),
            optax.kl_divergence(log_policy, jax.nn.softmax(behaviour_logits)).mean(),
            value_distillation_loss(current[..., -1:], stored[..., -1:]),
        )

    def _compute_q_losses(self, outputs: jax.Array, unrolls: Unrolls) -> tuple[jax.Array, ...]:
        """Returns Q(lambda)'s loss, and the squared errors of the advantages and the mean Q."""
        rewards, discounts, truncated = unrolls.rewards, unrolls.discounts, unrolls.truncated
        # An unroll's nonzero discounts are equal, and are those of the task that it is from.
        discount, values = discounts.max(axis=0), outputs.max(axis=-1)
        targets = compute_q_lambda_targets(
            rewards, discounts == 0, truncated, values, discount, self.config.trace_decay
        )
        q_values, errors = jax.lax.collapse(outputs[:-1], 0, 2), outputs[:-1] - unrolls.outputs
        return (
            squared_td_loss(q_values, unrolls.actions.ravel(), targets.ravel(), ~truncated.ravel()),
            errors.shape[-1] * errors.var(axis=-1).mean(),
            jnp.mean(errors.mean(axis=-1) ** 2),
        )


@dataclasses.dataclass(frozen=True)
class ClearMemory:
    """`memory.kind=clear`. Its state is the reservoir, and `memory.capacity` counts steps."""

    config: FrozenConfigDict
    spec: Spec
    uses_items = False

    def init(self, context: Context, key: PRNGKey) -> Reservoir:
        self._check_config()
        length, network = self.config.memory.clear.unroll_length, context.ltm.network
        rollout = Rollout.zeros(self.spec, length, 1, network.output_size)
        batch = jax.eval_shape(lambda: _pack_rollout(rollout, network, length))
        step_bytes = math.ceil(count_bytes(batch) / length)
        step_count = get_capacity(self.config, self.spec, context, step_bytes, COUNTER_BYTES)
        if step_count < length:
            raise UserError(
                f"memory.capacity={self.config.memory.capacity} holds {step_count} steps, fewer"
                f" than memory.clear.unroll_length={length}. Raise memory.capacity."
            )
        example = jax.tree.map(lambda rows: rows.update(shape=rows.shape[1:]), batch)
        return Reservoir.create(example, step_count // length)

    def make_hooks(self, state: Reservoir, context: Context, key: PRNGKey) -> ClearHooks:
        config = self.config.memory.clear
        unroll_count = math.ceil(self.config.ltm.batch_size / config.unroll_length)
        return ClearHooks(state, jax.random.bits(key), config, unroll_count, context.ltm.network)

    def retention(self, state: Reservoir, context: Context, key: PRNGKey) -> None:
        return None

    def remember(
        self, state: Reservoir, context: Context, items: Items, fit: Fit, key: PRNGKey
    ) -> Reservoir:
        assert isinstance(context.hooks, ClearHooks)
        return context.hooks.reservoir

    def recall(self, state: Reservoir, context: Context, key: PRNGKey, count: int) -> jax.Array:
        return state.sample(key, count).unpack(self.spec).observations[0]

    def _check_config(self) -> None:
        config = self.config
        if config.dual_memory:
            raise UserError("memory.kind=clear learns from rewards: set dual_memory=false.")
        key, length = get_learner_section(config.stm.learner), config.memory.clear.unroll_length
        if config.stm[key].rollout % length:
            raise UserError(
                f"memory.clear.unroll_length={length} must divide"
                f" stm.{key}.rollout={config.stm[key].rollout}."
            )


def _pack_rollout(rollout: Rollout, network: AgentNetwork, length: int) -> PackedUnrolls:
    episode_done = split_time_axis(rollout.episode_done, len(rollout.actions), length)
    unrolls = make_unrolls(rollout, network.actor_critic, length)
    return PackedUnrolls.pack(unrolls, episode_done, network.spec)
