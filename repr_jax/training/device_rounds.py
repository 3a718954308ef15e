"""A chunk of the actor-learner loop as one compiled loop, for environments written in JAX."""

import jax
import jax.numpy as jnp
import optax

from repr_jax.envs.protocols import DeviceVectorEnv
from repr_jax.training.rounds import Learner, derive_round_keys, has_update
from repr_jax.utils.lockstep import jit_over_seeds
from repr_jax.utils.loops import apply_if, record_steps
from repr_jax.utils.types import PRNGKey, PyTree


@jit_over_seeds(static_argnums=(0, 1), donate_argnums=(3,))
def run_device_rounds(
    envs: DeviceVectorEnv,
    max_round_count: int,
    learner: Learner,
    learner_state: PyTree,
    env_state: PyTree,
    key: PRNGKey,
    start: int,
    stop: int,
) -> tuple[PyTree, PyTree, PyTree]:
    """Runs the rounds from step `start` to step `stop`.

    Args:
        envs: The environments.
        max_round_count: R, the number of rounds in the longest chunk.
        learner: A pytree.
        learner_state: Its state, which is donated.
        env_state: The state of `envs`.
        key: The phase's key.
        start: The number of agent steps before the chunk.
        stop: The number after it.

    Returns:
        The two new states, and the [R + 1, ...] history of the iterations: the metrics of each
        one's update, and the scores and `episode_done` flags of its rollout. A row is zero where an
        iteration did not learn, or did not collect.
    """
    round_size = learner.round_size

    def collect_rollout(policy: PyTree, env_state: PyTree, key: PRNGKey) -> PyTree:
        if policy is None:
            return env_state, None
        env_state, rollout = envs.scan_rollout(env_state, policy, key, round_size.rollout_length)
        return env_state, rollout.replace(epsilon=jnp.float32(policy.epsilon))

    def update(state: PyTree, rollout: PyTree, key: PRNGKey) -> tuple[PyTree, PyTree]:
        return learner.apply_updates(state, rollout, learner.plan_updates(state, rollout, key))

    def run_round(carry: PyTree, step: jax.Array) -> tuple[PyTree, PyTree]:
        state, env_state, rollout = carry
        rollout_key, update_key = derive_round_keys(key, step)
        policy = learner.make_policy(state, step)
        state = apply_if(step > start, lambda state: learner.record(state, rollout), state)
        state, metrics = apply_if(
            has_update(learner, start, step),
            lambda carry: update(carry[0], rollout, update_key),
            (state, optax.tree.zeros_like(metric_shapes)),
        )
        env_state, rollout = apply_if(
            step < stop,
            lambda carry: collect_rollout(policy, carry[0], rollout_key),
            (env_state, rollout),
        )
        episodes = rollout and (rollout.scores, rollout.episode_done & (step < stop))
        return (state, env_state, rollout), (metrics, episodes)

    first_policy = learner.make_policy(learner_state, start)
    _, rollout_shapes = jax.eval_shape(collect_rollout, first_policy, env_state, key)
    _, metric_shapes = jax.eval_shape(update, learner_state, rollout_shapes, key)
    (learner_state, env_state, _), history = record_steps(
        run_round,
        (learner_state, env_state, optax.tree.zeros_like(rollout_shapes)),
        start + round_size.steps * jnp.arange(max_round_count + 1),
        (stop - start) // round_size.steps + 1,
    )
    return learner_state, env_state, history
