"""Each hook's effect on one update of a linear network, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from linear_models import (
    OPTIMIZER,
    apply_linear,
    apply_sgd,
    assert_trees_close,
    backpropagate,
    make_params,
    make_transitions,
    sample_normal,
)

from repr_jax.agents.actor_critic import actor_critic_train_step
from repr_jax.agents.distillation import ltm_train_step
from repr_jax.agents.dqn import DqnTrainState, dqn_train_step
from repr_jax.agents.hooks import Hooks
from repr_jax.data.labelled import LabelledBatch

RNG = np.random.default_rng(0)
PARAMS, INPUTS, REPLAY_INPUTS = make_params(RNG), sample_normal(RNG, 6, 3), sample_normal(RNG, 2, 3)
GRADIENTS = backpropagate(INPUTS, np.ones((6, 4)))


def apply_step(hooks, key, params=PARAMS, optimizer=OPTIMIZER, **options):
    """Applies an update whose loss is the sum of the outputs."""
    return ltm_train_step(
        DqnTrainState.create(params, optimizer, hooks=hooks),
        LabelledBatch(INPUTS, np.zeros((6, 4))),
        key,
        apply_fn=apply_linear,
        optimizer=optimizer,
        loss_fn=lambda outputs, targets: outputs.sum(),
        **options,
    )


class ReplayHooks(Hooks):
    def sample_replay(self, key):
        return LabelledBatch(REPLAY_INPUTS, targets=3.0)

    def compute_loss(self, loss, forward, key):
        return loss + forward.replay.targets * forward.replay_outputs.sum(), {"mine": 1.0}


class RecordingHooks(Hooks):
    gradients: dict
    updates: dict

    def transform_gradients(self, gradients, forward, key):
        return optax.tree.scale(2, gradients)

    def mask_updates(self, updates, forward):
        return updates | {"bias": jnp.zeros(4)}

    def observe_update(self, update, key):
        return RecordingHooks(update.gradients, update.updates)


def test_replay_joins_forward_pass_and_loss(key):
    state, metrics = apply_step(ReplayHooks(), key)
    replay_gradients = backpropagate(REPLAY_INPUTS, np.ones((2, 4)))
    assert_trees_close(state.params, apply_sgd(PARAMS, (1, GRADIENTS), (3, replay_gradients)))
    assert metrics["mine"] == 1


def test_observer_receives_transformed_gradients_and_masked_updates(key):
    state, _ = apply_step(RecordingHooks(PARAMS, PARAMS), key)
    assert_trees_close(state.params, apply_sgd(PARAMS, (2, GRADIENTS)) | {"bias": PARAMS["bias"]})
    assert_trees_close(state.hooks.gradients, optax.tree.scale(2, GRADIENTS))
    assert_trees_close(state.hooks.updates, optax.tree.sub(state.params, PARAMS))


def test_retention_loss_does_not_receive_hook_params(key):
    def retention_loss(params, key):
        return optax.tree.norm(optax.tree.sub(params, PARAMS), squared=True)

    _, metrics = apply_step(Hooks(), key, PARAMS | {"hooks": 1.0}, retention_loss=retention_loss)
    assert metrics["retention_loss"] == 0


def test_collections_are_replaced_and_not_decayed(key):
    def train_fn(params, inputs, key):
        return apply_linear(params, inputs) * params["stats"].sum(), {"stats": inputs.mean(axis=0)}

    params = PARAMS | {"stats": jnp.ones(3)}
    state, _ = apply_step(Hooks(), key, params, optax.adamw(1, weight_decay=1), train_fn=train_fn)
    assert_trees_close(state.params["stats"], INPUTS.mean(axis=0))


@pytest.mark.parametrize(
    ("step_fn", "options"),
    [
        (dqn_train_step, {"target_update_period": 9}),
        (actor_critic_train_step, {"entropy_weight": 0}),
    ],
)
def test_reinforcement_steps_call_hooks(step_fn, options):
    def train(hooks):
        state = DqnTrainState.create(PARAMS, OPTIMIZER, hooks=hooks)
        transitions = jax.tree.map(jnp.asarray, make_transitions(np.random.default_rng(1), 3))
        shared = {"apply_fn": apply_linear, "optimizer": OPTIMIZER, "discount": 0.9}
        return step_fn(state, transitions, **shared, **options)[0].params

    replay_gradients = backpropagate(REPLAY_INPUTS, np.ones((2, 4)))
    assert_trees_close(train(ReplayHooks()), apply_sgd(train(Hooks()), (3, replay_gradients)))
