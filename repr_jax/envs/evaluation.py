"""Policy evaluation over complete episodes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from repr_jax.envs.protocols import DeviceVectorEnv, EnvFactory, Policy
from repr_jax.utils.lockstep import jit_over_seeds
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import PRNGKey, PyTree

_ROLLOUT_LENGTH = 50


class _Episodes(NamedTuple):
    returns: jax.Array | np.ndarray  # [N], so far.
    active: jax.Array | np.ndarray  # [N] bool


def evaluate_policy(
    env_factory: EnvFactory, policy: Policy, num_episodes: int, max_steps: int, key: PRNGKey
) -> list[float]:
    """Runs `num_episodes` episodes in parallel and returns their returns.

    Each environment runs exactly one episode. Taking the first episodes to finish would bias the
    sample towards short ones.

    Args:
        env_factory: The task.
        policy: Selects the actions.
        num_episodes: The number of episodes, and of environments.
        max_steps: An episode is truncated after this many steps.
        key: Seeds the policy and the environments.

    Returns:
        The undiscounted, unclipped return of each episode, summed over all its lives.
    """
    envs = env_factory.make_vector_env(num_episodes, training=False)
    state = envs.init(derive_key(key, "envs"))
    episodes = _Episodes(np.zeros(num_episodes, np.float32), np.ones(num_episodes, bool))
    if isinstance(envs, DeviceVectorEnv):
        return _run_device_episodes(envs, state, policy, episodes, max_steps, key).returns.tolist()
    for start in range(0, max_steps, _ROLLOUT_LENGTH):
        wait = envs.collect_rollout(state, policy, derive_key(key, start), _ROLLOUT_LENGTH)
        state, rollout = wait()
        episodes = _add_rollout(episodes, rollout.scores, rollout.episode_done, max_steps - start)
        if not episodes.active.any():
            break
    return episodes.returns.tolist()


@jax.jit
def _add_rollout(
    episodes: _Episodes, scores: jax.Array, episode_done: jax.Array, remaining_steps: ArrayLike
) -> _Episodes:
    """Advances the active episodes by the first `remaining_steps` rows of a [T, N] rollout."""
    is_last = episode_done | (jnp.arange(1, len(scores) + 1)[:, None] >= remaining_steps)
    has_ended = is_last.any(axis=0)
    last_rows = jnp.where(has_ended, is_last.argmax(axis=0), -1)
    returns = scores[last_rows, jnp.arange(len(last_rows))]
    return _Episodes(
        jnp.where(episodes.active, returns, episodes.returns), episodes.active & ~has_ended
    )


@jit_over_seeds(static_argnums=(0,))
def _run_device_episodes(
    envs: DeviceVectorEnv,
    state: PyTree,
    policy: Policy,
    episodes: _Episodes,
    max_steps: int,
    key: PRNGKey,
) -> _Episodes:
    def run_rollout(carry: tuple[int, PyTree, _Episodes]) -> tuple[int, PyTree, _Episodes]:
        start, state, episodes = carry
        state, rollout = envs.scan_rollout(state, policy, derive_key(key, start), _ROLLOUT_LENGTH)
        episodes = _add_rollout(episodes, rollout.scores, rollout.episode_done, max_steps - start)
        return start + _ROLLOUT_LENGTH, state, episodes

    return jax.lax.while_loop(
        lambda carry: carry[2].active.any(), run_rollout, (0, state, episodes)
    )[2]
