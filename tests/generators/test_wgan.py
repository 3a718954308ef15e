from functools import partial

import jax
import linear_models as linear
import numpy as np
import pytest

from repr_jax.generators.gan import GanTrainState, sample_latents
from repr_jax.generators.wgan import Critic, gan_train_step
from repr_jax.utils.prng import derive_key

LATENT_SIZE, ITEM_SIZE = 2, 3
PENALTY_WEIGHT, DRIFT_WEIGHT = 2.0, 0.05
# The matrix that maps items to a critic's inputs, and that critic's weight.
REPR_CRITICS = {"pixels": (np.eye(ITEM_SIZE), 1.0)}
GRIM_CRITICS = REPR_CRITICS | {"activations": (np.array([[1, 2], [0, -1], [0.5, 0]]), 3.0)}


def apply_critic(params, inputs):
    return linear.apply_linear(params, inputs)[:, 0]


def make_train_step(critic_specs, **overrides):
    critics = {
        name: Critic(apply_critic, lambda items, key, matrix=matrix: items @ matrix, weight)
        for name, (matrix, weight) in critic_specs.items()
    }
    defaults = {"task_count": 2, "penalty_weight": PENALTY_WEIGHT, "drift_weight": DRIFT_WEIGHT}
    return partial(
        gan_train_step,
        generator_apply_fn=linear.apply_linear,
        critics=critics,
        optimizer=linear.OPTIMIZER,
        latent_size=LATENT_SIZE,
        **(defaults | overrides),
    )


def make_arguments(seed, critic_specs):
    rng = np.random.default_rng(seed)
    generator_params = linear.make_params(rng, LATENT_SIZE, ITEM_SIZE)
    critic_params = {
        name: linear.make_params(rng, matrix.shape[1], 1)
        for name, (matrix, _) in critic_specs.items()
    }
    state = GanTrainState.create(generator_params, critic_params, linear.OPTIMIZER)
    real_batch = linear.sample_normal(rng, linear.BATCH_SIZE, ITEM_SIZE)
    previous_params = linear.make_params(rng, LATENT_SIZE, ITEM_SIZE)
    return state, real_batch, previous_params, jax.random.key(seed)


def draw_latents(key, stream):
    """Returns the latents that `gan_train_step` draws for its "critics" or "generator" update."""
    latent_key = derive_key(key, stream, "latents")
    return np.asarray(sample_latents(latent_key, linear.BATCH_SIZE, LATENT_SIZE))


def compute_critic_update(params, real, fake):
    """Returns the loss and new parameters. The input gradient of a linear critic is its kernel."""
    real_scores, fake_scores = (linear.apply_linear(params, inputs) for inputs in (real, fake))
    norm = np.linalg.norm(params["kernel"])
    loss = (
        np.mean(fake_scores - real_scores)
        + PENALTY_WEIGHT * (norm - 1) ** 2
        + DRIFT_WEIGHT * np.mean(real_scores**2 + fake_scores**2)
    )
    return loss, linear.apply_sgd(
        params,
        (1 / len(real), linear.backpropagate(real, 2 * DRIFT_WEIGHT * real_scores - 1)),
        (1 / len(fake), linear.backpropagate(fake, 2 * DRIFT_WEIGHT * fake_scores + 1)),
        (PENALTY_WEIGHT, {"kernel": 2 * (norm - 1) * params["kernel"] / norm, "bias": 0}),
    )


@pytest.mark.parametrize("critic_specs", [REPR_CRITICS, GRIM_CRITICS], ids=["repr", "grim"])
def test_train_step_matches_numpy(critic_specs):
    state, real_batch, _, key = make_arguments(0, critic_specs)
    new_state, metrics = jax.jit(make_train_step(critic_specs))(state, real_batch, None, key)

    fake_batch = linear.apply_linear(state.generator.params, draw_latents(key, "critics"))
    latents = draw_latents(key, "generator")
    items = linear.apply_linear(state.generator.params, latents)
    item_gradients = np.zeros_like(items)
    expected_metrics = {"generator_loss": 0}
    for name, (matrix, weight) in critic_specs.items():
        expected_metrics[f"{name}_loss"], critic_params = compute_critic_update(
            state.critic.params[name], real_batch @ matrix, fake_batch @ matrix
        )
        linear.assert_trees_close(new_state.critic.params[name], critic_params)
        # The generator's update uses the updated critics.
        scores = apply_critic(critic_params, items @ matrix)
        expected_metrics["generator_loss"] -= weight * scores.mean()
        item_gradients -= weight * (matrix @ critic_params["kernel"]).T / len(items)
    gradients = linear.backpropagate(latents, item_gradients)

    expected = linear.apply_sgd(state.generator.params, (1, gradients))
    linear.assert_trees_close((new_state.generator.params, metrics), (expected, expected_metrics))
    assert (new_state.generator.step, new_state.critic.step) == (1, 1)


def test_previous_generator_replaces_all_but_inverse_task_count():
    state, _, previous_params, key = make_arguments(0, REPR_CRITICS)
    state, previous_params = jax.tree.map(np.zeros_like, (state, previous_params))
    real_item, previous_params["bias"], _ = np.eye(ITEM_SIZE)
    real_batch = np.tile(real_item, (20_000, 1))
    train_step = jax.jit(make_train_step(REPR_CRITICS))
    for task_count in (1, 2, 4):
        new_state, _ = train_step(state, real_batch, previous_params, key, task_count=task_count)
        # With a zero critic and zero fake items, the kernel's gradient is minus the mean item.
        mean_item = np.ravel(new_state.critic.params["pixels"]["kernel"]) / linear.LEARNING_RATE
        np.testing.assert_allclose(mean_item, [1 / task_count, 1 - 1 / task_count, 0], atol=0.01)


def test_batch_stats_are_updated_once():
    def apply_and_count(params, call_count, latents):
        return linear.apply_linear(params, latents), call_count + 1

    state, *arguments = make_arguments(0, REPR_CRITICS)
    train_step = jax.jit(make_train_step(REPR_CRITICS, generator_train_fn=apply_and_count))
    assert train_step(state.replace(batch_stats=0), *arguments)[0].batch_stats == 1


def test_train_step_under_vmap():
    linear.assert_vmap_matches_loop(
        make_train_step(GRIM_CRITICS), partial(make_arguments, critic_specs=GRIM_CRITICS)
    )
