import fake_envs
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import repr_jax
from repr_jax.agents.hooks import ForwardPass
from repr_jax.data.labelled import LabelledBatch
from repr_jax.data.transitions import Unrolls
from repr_jax.memories.clear import ClearHooks, ClearMemory
from repr_jax.memories.protocols import Context
from repr_jax.networks.agent import AgentNetwork
from repr_jax.utils.trees import count_bytes

SPEC = fake_envs.CueEnv.spec


def compute_replay_losses(outputs, stored_outputs, actor_critic):
    """Applies the hooks to one new step with a loss of 10, and one replayed step."""
    weights = {"unroll_length": 1, "policy_cloning": 2, "value_cloning": 3, "entropy_weight": 0}
    config = fake_envs.make_shared_config("clear", **{"memory.clear": weights})
    network = AgentNetwork(SPEC, config.ltm.network, actor_critic=actor_critic)
    hooks = ClearHooks(None, None, config.memory.clear, 1, network)
    step = {"actions": 0, "rewards": 1.0, "discounts": 0.5, "truncated": False}
    step = {name: jnp.full((1, 1), value) for name, value in step.items()}
    log_probs, stored_outputs = jnp.log(jnp.array([[0.75]])), jnp.array([[stored_outputs]])
    unrolls = Unrolls(jnp.zeros((2, 1)), outputs=stored_outputs, log_probs=log_probs, **step)
    replay = LabelledBatch(None, unrolls)
    forward = ForwardPass(*[None] * 4, jnp.zeros((1, 2)), replay, jnp.array(outputs), (), {}, None)
    loss, metrics = jax.jit(hooks.compute_loss)(10.0, forward, None)
    names = ("replay_loss", "policy_cloning_loss", "value_cloning_loss")
    return [loss, *(metrics[name] for name in names)]


def test_actor_critic_losses():
    losses = compute_replay_losses([[0.0, 0, 1], [0, 0, 6]], [np.log(3), 0, 3], True)
    advantage = 0.5 / 0.75 * (1 + 0.5 * 6 - 1)
    vtrace = advantage * np.log(2) + 0.25 * advantage**2
    divergence = 0.75 * np.log(0.75 / 0.5) + 0.25 * np.log(0.25 / 0.5)
    total = (10 + vtrace + 2 * divergence + 3 * 4) / 2
    np.testing.assert_allclose(losses, [total, vtrace, divergence, 4], rtol=1e-5)


def test_q_network_losses():
    # The target is 1 + 0.5 * 6. The errors of 1 and 5 have a mean of 3, and deviations of 2.
    losses = compute_replay_losses([[1.0, 7], [6, 2]], [0.0, 2], False)
    np.testing.assert_allclose(losses, [(10 + 9 + 2 * 8 + 3 * 9) / 2, 9, 8, 9], rtol=1e-5)


def create_reservoir(**overrides):
    memory = ClearMemory(fake_envs.make_shared_config("clear", **overrides), SPEC)
    return memory.init(Context(0, fake_envs.make_model(SPEC)), None)


def test_capacity_in_steps_and_in_bytes():
    assert create_reservoir(**{"memory.capacity": 100}).examples.episode_done.shape == (12, 8)
    assert 19_000 < count_bytes(create_reservoir(**{"memory.capacity": "20kB"})) <= 20_000


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"dual_memory": True}, "set dual_memory=false"),
        ({"memory.capacity": 7}, "holds 7 steps, fewer than memory.clear.unroll_length=8"),
        ({"memory.clear.unroll_length": 3}, "=3 must divide stm.pqn.rollout=8"),
    ],
)
def test_invalid_config_is_rejected(overrides, message):
    with pytest.raises(repr_jax.UserError, match=message):
        create_reservoir(**overrides)


@pytest.mark.slow
def test_clear_retains_first_task(tmp_path, teachers):
    # With little entropy, the first task's policy would leave the second task unexplored.
    vtrace = {"envs": 16, "batch_size": 32, "discount": 0, "entropy_weight": 0.2}
    overrides = {"stm.learner": "vtrace", "ltm.target": "policy", "stm.vtrace": vtrace}
    overrides |= {"stm.vtrace.optimiser.learning_rate": 1e-2, "eval.ltm_points": 1}
    overrides |= {"memory.capacity": 2048, "memory.clear.policy_cloning": 0.1}
    overrides |= {"stm.steps": 32_768, "stm.chunk_steps": 8192}
    config = fake_envs.make_config("clear", tasks="cue/1,cue/2", **overrides)
    results = repr_jax.train(config, tmp_path, teachers)
    assert results["retention"] > 0.8 and results["acquisition"] > 0.8
    assert results["memory_bytes"][0] == results["memory_bytes"][1]
