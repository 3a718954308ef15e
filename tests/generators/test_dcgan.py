from functools import partial

import jax
import linear_models as linear
import numpy as np
from scipy import special

from repr_jax.generators.dcgan import DcganTrainState, dcgan_train_step

ITEM_SIZE = 3


def apply_generator(params, call_count, latents):
    """Outputs `params["item"]` for every latent, and counts its calls in `batch_stats`."""
    return params["item"] + 0 * latents, call_count + 1


train_step = jax.jit(
    partial(
        dcgan_train_step,
        generator_train_fn=apply_generator,
        discriminator_apply_fn=lambda params, items, key: linear.apply_linear(params, items)[:, 0],
        optimizer=linear.OPTIMIZER,
        latent_size=ITEM_SIZE,
        discriminator_period=2,
    )
)


def make_state_and_batch():
    rng = np.random.default_rng(0)
    generator_params = {"item": linear.sample_normal(rng, ITEM_SIZE)}
    critic_params = linear.make_params(rng, ITEM_SIZE, 1)
    state = DcganTrainState.create(generator_params, critic_params, linear.OPTIMIZER, np.int32(0))
    return state, linear.sample_normal(rng, linear.BATCH_SIZE, ITEM_SIZE)


def test_train_step_matches_numpy(key):
    state, real_batch = make_state_and_batch()
    new_state, metrics = train_step(state, real_batch, key)

    fake_item = state.generator.params["item"][None]
    real_probabilities = special.expit(linear.apply_linear(state.critic.params, real_batch))
    fake_probability = special.expit(linear.apply_linear(state.critic.params, fake_item))
    critic_params = linear.apply_sgd(
        state.critic.params,
        (1 / len(real_batch), linear.backpropagate(real_batch, real_probabilities - 1)),
        (1, linear.backpropagate(fake_item, fake_probability)),
    )
    new_probability = special.expit(linear.apply_linear(critic_params, fake_item)).item()
    gradients = {"item": (new_probability - 1) * critic_params["kernel"][:, 0]}
    expected_metrics = {
        "discriminator_loss": -np.mean(np.log(real_probabilities) + np.log(1 - fake_probability)),
        "generator_loss": -np.log(new_probability),
    }

    linear.assert_trees_close((new_state.critic.params, metrics), (critic_params, expected_metrics))
    expected = linear.apply_sgd(state.generator.params, (1, gradients))
    linear.assert_trees_close(new_state.generator.params, expected)
    assert new_state.batch_stats == 1


def test_discriminator_is_updated_every_period(key):
    state, real_batch = make_state_and_batch()
    losses = []
    for _ in range(4):
        state, metrics = train_step(state, real_batch, key)
        losses.append(float(metrics["discriminator_loss"]))
    assert (state.generator.step, state.critic.step) == (4, 2)
    assert losses[0] == losses[1] != losses[2] == losses[3]
