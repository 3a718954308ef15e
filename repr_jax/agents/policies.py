"""Action selection."""

from typing import Self

import jax
import jax.numpy as jnp
from flax import struct
from jax.typing import ArrayLike

from repr_jax.networks.channel_padding import skip_padded_channels
from repr_jax.networks.model import Model
from repr_jax.utils.types import PRNGKey


class EpsilonGreedy(struct.PyTreeNode):
    """A policy that takes a uniformly random action with probability `epsilon`."""

    model: Model
    epsilon: ArrayLike

    def __call__(self, observations: jax.Array, key: PRNGKey) -> tuple[jax.Array, jax.Array]:
        """Returns [B] actions for [B, ...] observations, and the network's [B, A] outputs."""
        action_count, outputs = self.model.network.spec.outputs, self.model(observations)
        explore_key, action_key, actor_key = jax.random.split(key, 3)
        actions = self.select_action(outputs[:, :action_count], actor_key)
        explores = jax.random.uniform(explore_key, actions.shape) < self.epsilon
        random_actions = jax.random.randint(action_key, actions.shape, 0, action_count)
        return jnp.where(explores, random_actions, actions), outputs

    def skip_padded_channels(self, channel_count: int) -> Self:
        """See `PaddingAwarePolicy.skip_padded_channels`."""
        return self.replace(model=skip_padded_channels(self.model, channel_count))

    def select_action(self, outputs: jax.Array, key: PRNGKey) -> jax.Array:
        """Returns [B] actions: the argmax of [B, A] Q-values, or a draw from an actor's logits."""
        if self.model.network.actor_critic:
            return jax.random.categorical(key, outputs)
        return outputs.argmax(axis=-1)


def compute_action_log_probs(
    outputs: jax.Array, actions: jax.Array, epsilon: ArrayLike, actor_critic: bool
) -> jax.Array:
    """Computes the log-probabilities with which `EpsilonGreedy` selects actions.

    Args:
        outputs: [..., A] Q-values or, with `actor_critic`, [..., A + 1] logits and a value.
        actions: [...] int.
        epsilon: Scalar. The probability of a uniformly random action.
        actor_critic: Whether the other actions are sampled, rather than greedy.

    Returns:
        [...] log-probabilities.
    """
    if actor_critic:
        probabilities = jax.nn.softmax(outputs[..., :-1])
    else:
        probabilities = jax.nn.one_hot(outputs.argmax(axis=-1), outputs.shape[-1])
    selected = jnp.take_along_axis(probabilities, actions[..., None], axis=-1)[..., 0]
    return jnp.log((1 - epsilon) * selected + epsilon / probabilities.shape[-1])
