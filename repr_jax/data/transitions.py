"""Batches of environment steps.

Shapes use B for the batch, T for time steps, N for environments and A for network outputs.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from repr_jax.data.specs import Spec


class Transitions(NamedTuple):
    """Independent one-step transitions.

    Attributes:
        observations: [B, ...].
        actions: [B] int.
        rewards: [B] float.
        terminated: [B] bool. True where the return ends, so nothing is bootstrapped.
        next_observations: [B, ...].
        valid_mask: [B] bool, or None if all are valid. False for a truncated transition, whose
            next observation is from the next episode.
    """

    observations: jax.Array
    actions: jax.Array
    rewards: jax.Array
    terminated: jax.Array
    next_observations: jax.Array
    valid_mask: jax.Array | None = None


class Trajectories(NamedTuple):
    """Consecutive steps of environments that reset automatically.

    Attributes:
        observations: [T, N, ...].
        actions: [T, N] int.
        rewards: [T, N] float.
        terminated: [T, N] bool. True where the return ends.
        truncated: [T, N] bool. True where the episode ends but the return does not.
        q_values: [T, N, A]. The behaviour network's outputs on `observations`.
        last_observations: [N, ...]. The observations after the last step.
    """

    observations: jax.Array
    actions: jax.Array
    rewards: jax.Array
    terminated: jax.Array
    truncated: jax.Array
    q_values: jax.Array
    last_observations: jax.Array


class Unrolls(NamedTuple):
    """N sequences of T consecutive steps, with their behaviour policy. Each may span episodes.

    Attributes:
        observations: [T + 1, N, ...], including the one after the last step.
        actions: [T, N] int.
        rewards: [T, N] float, as the learner scales them.
        discounts: [T, N] float. Gamma, or zero where the return ends.
        truncated: [T, N] bool. True where the episode ends but the return does not.
        outputs: [T, N, A]. The behaviour network's outputs.
        log_probs: [T, N]. Each action's log-probability under the behaviour policy, with epsilon.
    """

    observations: jax.Array
    actions: jax.Array
    rewards: jax.Array
    discounts: jax.Array
    truncated: jax.Array
    outputs: jax.Array
    log_probs: jax.Array


class Rollout(struct.PyTreeNode):
    """Everything that a `VectorEnv` records while a policy acts in it.

    In evaluation, only the rewards, scores and flags of each environment's first episode are valid.

    Attributes:
        observations: [T, N, ...]. The policy's inputs.
        first: [T, N] bool. True where the observation is the first of an episode.
        actions: [T, N] int. The policy's choices, even where the emulator got a replacement.
        outputs: [T, N, A]. The policy network's outputs.
        rewards: [T, N] float, never clipped.
        terminated: [T, N] bool. True where the return ends. In training, a lost life ends it.
        episode_done: [T, N] bool. True where the next observation starts a new episode.
        scores: [T, N] float. The episode's cumulative reward, over all lives.
        last_observations: [N, ...]. The observations after the last step.
        channel_count: If not None, the observations' channels after this many are zero padding.
        epsilon: Scalar. The policy's probability of a random action, which the training loop sets.
        discount: Gamma. A learner from rewards sets it before its hooks observe the rollout.
        reward_unit: Set likewise. If not None, that learner applies `scale_rewards` with it.
    """

    observations: jax.Array
    first: jax.Array
    actions: jax.Array
    outputs: jax.Array
    rewards: jax.Array
    terminated: jax.Array
    episode_done: jax.Array
    scores: jax.Array
    last_observations: jax.Array
    channel_count: int | None = struct.field(pytree_node=False, default=None)
    epsilon: ArrayLike | None = None
    discount: float = struct.field(pytree_node=False, default=1.0)
    reward_unit: float | None = struct.field(pytree_node=False, default=None)

    @classmethod
    def zeros(cls, spec: Spec, length: int, env_count: int, output_size: int) -> Self:
        """Returns zeros with the shapes and dtypes of a training rollout."""
        shape = (length, env_count)
        flags, floats = jnp.zeros(shape, bool), jnp.zeros(shape)
        return cls(
            observations=jnp.zeros((*shape, *spec.shape), spec.dtype),
            first=flags,
            actions=jnp.zeros(shape, jnp.int32),
            outputs=jnp.zeros((*shape, output_size)),
            rewards=floats,
            terminated=flags,
            episode_done=flags,
            scores=floats,
            last_observations=spec.zeros(env_count),
            epsilon=jnp.float32(0),
        )

    @property
    def truncated(self) -> jax.Array:
        return self.episode_done & ~self.terminated

    def take_envs(self, indices: jax.Array) -> Self:
        """Returns the rollout of the environments at [N'] `indices`."""
        steps = self.replace(last_observations=None, epsilon=None)
        steps = jax.tree.map(lambda rows: rows[:, indices], steps)
        last_observations = self.last_observations[indices]
        return steps.replace(last_observations=last_observations, epsilon=self.epsilon)
