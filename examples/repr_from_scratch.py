"""RePR in a loop of your own, with plain Flax networks and no config or workdir.

An observation is a one-hot cue followed by a one-hot task index, and an episode lasts one step. The
tasks reward different actions for the same cue, so learning the second overwrites the first.
"""

from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from repr_jax.agents.distillation import ltm_train_step, rehearsal_loss
from repr_jax.agents.dqn import DqnTrainState, dqn_train_step
from repr_jax.agents.train_state import TrainState
from repr_jax.data.labelled import LabelledBatch, LabelledItems
from repr_jax.data.transitions import Transitions
from repr_jax.generators.gan import GanTrainState, sample_latents
from repr_jax.generators.wgan import Critic, gan_train_step
from repr_jax.utils.types import ApplyFn, Params, PRNGKey

TASK_COUNT, ACTION_COUNT, LATENT_SIZE, BATCH_SIZE = 2, 4, 8, 64
OBSERVATION_SIZE = ACTION_COUNT + TASK_COUNT

q_network = nn.Sequential([nn.Dense(64), nn.relu, nn.Dense(ACTION_COUNT)])
apply_q_network: ApplyFn = q_network.apply
generator = nn.Sequential([nn.Dense(64), nn.relu, nn.Dense(OBSERVATION_SIZE), nn.sigmoid])
critic = nn.Sequential([nn.Dense(64), nn.leaky_relu, nn.Dense(1), jnp.ravel])
optimizer, gan_optimizer = optax.adam(1e-2), optax.adam(1e-3, b1=0.0, b2=0.99)


@jax.jit
def sample_transitions(task: int, key: PRNGKey) -> Transitions:
    """Plays random actions. The action `(cue + task) % ACTION_COUNT` has a reward of 1."""
    cues, actions = jax.random.randint(key, (2, BATCH_SIZE), 0, ACTION_COUNT)
    task_codes = jax.nn.one_hot(jnp.full(BATCH_SIZE, task), TASK_COUNT)
    observations = jnp.hstack([jax.nn.one_hot(cues, ACTION_COUNT), task_codes])
    rewards = (actions == (cues + task) % ACTION_COUNT).astype(float)
    return Transitions(observations, actions, rewards, jnp.ones(BATCH_SIZE, bool), observations)


def train_stm(task: int, key: PRNGKey) -> Params:
    """Trains a new DQN on the task's rewards."""
    state = DqnTrainState.create(q_network.init(key, jnp.zeros(OBSERVATION_SIZE)), optimizer)
    step = partial(dqn_train_step, apply_fn=apply_q_network, optimizer=optimizer, discount=0.99)
    jitted_step = jax.jit(partial(step, target_update_period=50))
    for batch_key in jax.random.split(key, 300):
        state, _ = jitted_step(state, sample_transitions(task, batch_key))
    return state.params


def train_ltm(
    params: Params, teacher: Params, pool: LabelledItems | None, task: int, key: PRNGKey
) -> Params:
    """Distils the teacher into the LTM, while rehearsing the pool if there is one."""
    rehearse = partial(rehearsal_loss, apply_fn=apply_q_network, batch_size=BATCH_SIZE)

    @jax.jit
    def step(state: TrainState, batch_key: PRNGKey, rehearsal_key: PRNGKey) -> TrainState:
        observations = sample_transitions(task, batch_key).observations
        return ltm_train_step(
            state,
            LabelledBatch(observations, apply_q_network(teacher, observations)),
            rehearsal_key,
            apply_fn=apply_q_network,
            optimizer=optimizer,
            retention_loss=partial(rehearse, pool=pool) if pool else None,
            alpha=0.55,
        )[0]

    state = TrainState.create(params, optimizer)
    for batch_key, rehearsal_key in jax.random.split(key, (500, 2)):
        state = step(state, batch_key, rehearsal_key)
    return state.params


def train_generator(previous_params: Params | None, task: int, key: PRNGKey) -> Params:
    """Trains a new WGAN-GP on the task's observations and the previous generator's samples."""

    @jax.jit
    def step(state: GanTrainState, batch_key: PRNGKey, step_key: PRNGKey) -> GanTrainState:
        return gan_train_step(
            state,
            sample_transitions(task, batch_key).observations,
            previous_params,
            step_key,
            task_count=task + 1,
            generator_apply_fn=generator.apply,
            critics={"critic": Critic(critic.apply)},
            optimizer=gan_optimizer,
            latent_size=LATENT_SIZE,
        )[0]

    generator_key, critic_key, key = jax.random.split(key, 3)
    generator_params = generator.init(generator_key, jnp.zeros(LATENT_SIZE))
    critic_params = {"critic": critic.init(critic_key, jnp.zeros(OBSERVATION_SIZE))}
    state = GanTrainState.create(generator_params, critic_params, gan_optimizer)
    for batch_key, step_key in jax.random.split(key, (3_000, 2)):
        state = step(state, batch_key, step_key)
    return state.generator.params


def evaluate_ltm(params: Params, task: int) -> float:
    """Returns the greedy policy's mean reward on the task."""
    cues = jnp.arange(ACTION_COUNT)
    task_codes = jax.nn.one_hot(jnp.full(ACTION_COUNT, task), TASK_COUNT)
    q_values = apply_q_network(params, jnp.hstack([jnp.eye(ACTION_COUNT), task_codes]))
    return float(jnp.mean(q_values.argmax(axis=1) == (cues + task) % ACTION_COUNT))


def run_repr(rehearse: bool, seed: int = 0) -> list[float]:
    """Learns the tasks in order, and returns the final LTM's mean reward on each."""
    ltm_key, *task_keys = jax.random.split(jax.random.key(seed), TASK_COUNT + 1)
    ltm, generator_params = q_network.init(ltm_key, jnp.zeros(OBSERVATION_SIZE)), None
    for task, task_key in enumerate(task_keys):
        stm_key, pool_key, ltm_key, generator_key = jax.random.split(task_key, 4)
        pool = None
        if generator_params is not None:
            items = generator.apply(generator_params, sample_latents(pool_key, 2_048, LATENT_SIZE))
            pool = LabelledItems.from_arrays(items, apply_q_network(ltm, items))
        ltm = train_ltm(ltm, train_stm(task, stm_key), pool, task, ltm_key)
        if rehearse:
            generator_params = train_generator(generator_params, task, generator_key)
    return [evaluate_ltm(ltm, task) for task in range(TASK_COUNT)]


if __name__ == "__main__":
    print("With pseudo-rehearsal:", run_repr(rehearse=True))
    print("Without:", run_repr(rehearse=False))
