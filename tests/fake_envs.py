"""Minimal pure-JAX environments, which run in the same vector environment as MinAtar."""

import contextlib
import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from ml_collections import FrozenConfigDict
from repr_jax.configs import minatar

import repr_jax
from repr_jax.config.conditions import CONDITION_DEFINITIONS
from repr_jax.config.task_entries import get_shared_config
from repr_jax.data.specs import Spec
from repr_jax.envs.compiled import JaxVectorEnv
from repr_jax.envs.registry import register_env
from repr_jax.networks.agent import AgentNetwork
from repr_jax.networks.model import Model


class FakeEnv:
    library = "jax"
    has_public_observations = True

    def make_vector_env(self, num_envs, training):
        return JaxVectorEnv(self, self.spec, num_envs, training)


@dataclasses.dataclass(frozen=True)
class CounterEnv(FakeEnv):
    """Rewards 1 per step and observes the one-hot step count. An episode has one of `lengths`."""

    lengths: tuple = (5,)
    truncates: bool = False
    spec = Spec((1, 8, 1), outputs=2, binary=True)

    def reset(self, key):
        return self._observe(0), (jnp.int32(0), jax.random.choice(key, jnp.array(self.lengths)))

    def step(self, key, state, action):
        time, length = state[0] + 1, state[1]
        done = time == length
        _, (_, next_length) = self.reset(key)
        state = jnp.where(done, 0, time), jnp.where(done, next_length, length)
        terminated, truncated = done & (not self.truncates), done & self.truncates
        return self._observe(state[0]), state, jnp.float32(1), terminated, truncated

    def _observe(self, time):
        return jax.nn.one_hot(time, 8).reshape(self.spec.shape)


@dataclasses.dataclass(frozen=True)
class CueEnv(FakeEnv):
    """An episode has ten cues, and the action `(cue + row) % 4` has reward 1.

    The observation's first row is the one-hot cue, and one pixel in `row` identifies the task, so
    the tasks have conflicting optimal actions in nearly equal states.
    """

    row: int
    spec = Spec((4, 4, 1), outputs=4, binary=True)

    def reset(self, key):
        cue = jax.random.randint(key, (), 0, 4)
        observation = jnp.zeros(self.spec.shape).at[0, cue].set(1).at[self.row, 0].set(1)
        return observation, (cue, jnp.int32(0))

    def step(self, key, state, action):
        cue, time = state[0], state[1] + 1
        observation, (next_cue, _) = self.reset(key)
        reward = (action == (cue + self.row) % 4).astype(jnp.float32)
        return observation, (next_cue, time % 10), reward, time == 10, jnp.bool(False)


CUE_ENVS = {"cue/1": CueEnv(1), "cue/2": CueEnv(2), "cue/3": CueEnv(3)}


def _register_envs(env_factories):
    for task_id, factory in env_factories.items():
        register_env(task_id, lambda env_config, factory=factory: factory)


_register_envs(CUE_ENVS)


@dataclasses.dataclass(frozen=True)
class _ObservedCueEnv(FakeEnv):
    env: CueEnv
    on_rollout: Callable
    spec = CueEnv.spec

    def make_vector_env(self, num_envs, training):
        envs = self.env.make_vector_env(num_envs, training)
        return _ObservedVectorEnv(envs, self.on_rollout) if training else envs


@dataclasses.dataclass(frozen=True)
class _ObservedVectorEnv:
    envs: JaxVectorEnv
    on_rollout: Callable

    def init(self, key):
        return self.envs.init(key)

    def collect_rollout(self, state, policy, key, num_steps):
        self.on_rollout(self.envs.env, policy)
        return self.envs.collect_rollout(state, policy, key, num_steps)


@contextlib.contextmanager
def observe_rollouts(on_rollout):
    """Registers cue environments that call `on_rollout(env, policy)` for each training rollout."""
    _register_envs({name: _ObservedCueEnv(env, on_rollout) for name, env in CUE_ENVS.items()})
    try:
        yield
    finally:
        _register_envs(CUE_ENVS)


def make_config(condition="repr", **overrides):
    """Returns a config whose budgets suffice to learn each cue task in about a second."""
    network = {"conv": (), "dense": (32,), "layer_norm": False}
    adam = {"name": "adam", "learning_rate": 1e-2}
    learner = {"envs": 16, "rollout": 8, "batch_size": 32, "optimiser": adam}
    defaults = {
        "tasks": list(CUE_ENVS),
        "stm": {
            "steps": 8192,
            "chunk_steps": 2048,
            "network": network,
            "pqn": {**learner, "discount": 0.0, "final_epsilon": 0.3},
            "dqn": {**learner, "discount": 0.0, "warmup_steps": 256, "exploration_steps": 1000},
            "actor_critic": {**learner, "discount": 0.0, "update_every": 32, "replay_size": 256},
        },
        "ltm": {
            **learner,
            "steps": 4096,
            "chunk_steps": 1024,
            "warmup_steps": 256,
            "update_every": 8,
            "statistics_steps": 512,
            "network": network,
        },
        "memory": {"pool_size": 1000},
        "generator": {
            "steps": 1500,
            "chunk_steps": 500,
            "batch_size": 64,
            "latents": 8,
            "network": {"dense": (32,), "output_shift": -1},
            "critic": {"dense": (64,)},
            "grim": {"layer": 1, "critic": {"dense": (32,)}},
        },
        "eval": {"episodes": 30, "ltm_points": 2},
        "analysis": {"states": 512, "fisher_items": 64, "mmd_trials": 4},
    }
    if condition not in minatar.CONDITIONS:
        defaults |= CONDITION_DEFINITIONS["games"][condition].overrides
        condition = "repr"
    return repr_jax.get_config(f"minatar:{condition}", allow_unused=True, **(defaults | overrides))


def make_model(spec, seed=0, actor_critic=False, **overrides):
    layers = {"conv": (), "dense": (8,), "layer_norm": False, "init": "he"}
    layers |= {"centre_rows": False, "residual_blocks": 0, **overrides}
    network = AgentNetwork(spec, FrozenConfigDict(layers), actor_critic=actor_critic)
    return Model.create(network, jax.random.key(seed))


def with_layer(model, name="output", **weights):
    layer = {**model.params[name], **{key: jnp.asarray(w, float) for key, w in weights.items()}}
    return model.replace(params={**model.params, name: layer})


def make_shared_config(condition="repr", **overrides):
    return get_shared_config(make_config(condition, **overrides))


class ConstantPolicy(struct.PyTreeNode):
    """A policy that always selects `action`."""

    action: int

    def __call__(self, observations, key):
        return jnp.full(len(observations), self.action), jnp.zeros((len(observations), 1))


class RandomPolicy(struct.PyTreeNode):
    actions: int

    def __call__(self, observations, key):
        actions = jax.random.randint(key, (len(observations),), 0, self.actions)
        return actions, jnp.zeros((len(observations), 1))
