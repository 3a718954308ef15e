"""`generator.kind=wgan`, `grim` and `dcgan`."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from repr_jax.agents.optimizers import build_optimizer
from repr_jax.data.specs import Spec
from repr_jax.generators.dcgan import DcganTrainState, dcgan_train_step
from repr_jax.generators.gan import (
    GanTrainState,
    add_activation_noise,
    preprocess_pixels,
    sample_latents,
)
from repr_jax.generators.wgan import Critic, gan_train_step
from repr_jax.memories.protocols import Batch, Context, GeneratorState
from repr_jax.networks.gan import CriticNetwork, Discriminator, GeneratorNetwork
from repr_jax.utils.errors import UserError
from repr_jax.utils.prng import derive_key
from repr_jax.utils.sharding import shard_batch
from repr_jax.utils.types import Metrics, Params, PRNGKey, PyTree

# A critic's network, and the `preprocess_fn` and `weight` of its `Critic`.
type _CriticParts = tuple[CriticNetwork, Callable[[jax.Array, PRNGKey], jax.Array], float]


class _GanGenerator:
    """The generator network of a GAN. The carried `weights` are its Flax variables."""

    def __init__(self, config: FrozenConfigDict, spec: Spec) -> None:
        self._config, self._precision, self._spec = config.generator, config.precision, spec
        self._network = GeneratorNetwork(
            spec.shape, self._config.network, self._precision, self._config.init
        )
        self._optimizer = build_optimizer(self._config.optimiser, self._config.steps)

    def sample(self, weights: PyTree, context: Context, key: PRNGKey, count: int) -> jax.Array:
        pixels = self._apply_for_inference(
            weights, sample_latents(key, count, self._config.latents)
        )
        return self._spec.as_items(pixels, derive_key(key, "pixels"))

    def _create_state(
        self, state_class: type[GanTrainState], critic_params: Params, key: PRNGKey
    ) -> GeneratorState:
        latents = jnp.zeros((2, self._config.latents))
        variables = dict(self._network.init(derive_key(key, "generator"), latents, True))
        params = variables.pop("params")
        return _to_generator_state(
            state_class.create(params, critic_params, self._optimizer, variables)
        )

    def _apply_for_inference(self, variables: PyTree, latents: jax.Array) -> jax.Array:
        return _to_pixels(self._network.apply(variables, latents, False))

    def _apply_for_training(
        self, params: Params, batch_stats: PyTree, latents: jax.Array
    ) -> tuple[jax.Array, PyTree]:
        outputs, batch_stats = self._network.apply(
            {"params": params, **batch_stats}, shard_batch(latents), True, mutable=["batch_stats"]
        )
        return _to_pixels(outputs), batch_stats

    def _preprocess_pixels(self, pixels: jax.Array, key: PRNGKey) -> jax.Array:
        return preprocess_pixels(pixels, key, self._config.pixel_noise)


class WganGenerator(_GanGenerator):
    """RePR's WGAN-GP (section 4.1.2)."""

    def init(self, context: Context, key: PRNGKey) -> GeneratorState:
        pixels = jnp.zeros((2, *self._spec.shape))
        critic_params = {
            name: network.init(derive_key(key, name), preprocess_fn(pixels, key))
            for name, (network, preprocess_fn, _) in self._describe_critics(context).items()
        }
        return self._create_state(GanTrainState, critic_params, key)

    def step(
        self, state: GeneratorState, batch: Batch, context: Context, key: PRNGKey
    ) -> tuple[GeneratorState, Metrics]:
        critics = {
            name: Critic(network.apply, preprocess_fn, weight)
            for name, (network, preprocess_fn, weight) in self._describe_critics(context).items()
        }
        train_state, metrics = gan_train_step(
            _to_train_state(state),
            batch.items.astype(jnp.float32),
            None,  # The memory has mixed in the previous generator's samples, as for any plug-in.
            key,
            task_count=context.task + 1,
            generator_apply_fn=self._apply_for_inference,
            generator_train_fn=self._apply_for_training,
            critics=critics,
            optimizer=self._optimizer,
            latent_size=self._config.latents,
            penalty_weight=self._config.penalty_weight,
            drift_weight=self._config.drift_weight,
        )
        return _to_generator_state(train_state), metrics

    def _describe_critics(self, context: Context) -> dict[str, _CriticParts]:
        network = CriticNetwork(self._config.critic, self._precision, self._config.init)
        return {"critic": (network, self._preprocess_pixels, 1.0)}


class GrimGenerator(WganGenerator):
    """GRIm (section 5.3): a WGAN-GP with a second critic, of the LTM's activations."""

    def _describe_critics(self, context: Context) -> dict[str, _CriticParts]:
        grim = self._config.grim

        def compute_activations(pixels: jax.Array, key: PRNGKey) -> jax.Array:
            activations = context.ltm.activations(pixels, grim.layer)
            if grim.critic.conv and activations.ndim != 4:
                raise UserError(
                    f"The activations of layer {grim.layer} have shape {activations.shape[1:]},"
                    " not (height, width, channels), so generator.grim.critic.conv must be ()."
                )
            return add_activation_noise(activations, key, grim.noise)

        network = CriticNetwork(grim.critic, self._precision, self._config.init)
        parts = (network, compute_activations, grim.beta)
        return {**super()._describe_critics(context), "activation_critic": parts}


class DcganGenerator(_GanGenerator):
    """Pseudo-Recursal's DCGAN (section 3.1.1), with mini-batch discrimination."""

    def __init__(self, config: FrozenConfigDict, spec: Spec) -> None:
        super().__init__(config, spec)
        self._discriminator = Discriminator(
            self._config.critic, self._config.dcgan, self._precision, self._config.init
        )

    def init(self, context: Context, key: PRNGKey) -> GeneratorState:
        pixels = jnp.zeros((2, *self._spec.shape))
        variables = self._discriminator.init(derive_key(key, "discriminator"), pixels)
        return self._create_state(DcganTrainState, variables["params"], key)

    def step(
        self, state: GeneratorState, batch: Batch, context: Context, key: PRNGKey
    ) -> tuple[GeneratorState, Metrics]:
        train_state, metrics = dcgan_train_step(
            _to_train_state(state),
            batch.items.astype(jnp.float32),
            key,
            generator_train_fn=self._apply_for_training,
            discriminator_apply_fn=self._apply_discriminator,
            optimizer=self._optimizer,
            latent_size=self._config.latents,
            discriminator_period=self._config.dcgan.generator_updates,
        )
        return _to_generator_state(train_state), metrics

    def _apply_discriminator(self, params: Params, pixels: jax.Array, key: PRNGKey) -> jax.Array:
        # It always normalises by the batch's statistics, so the running ones are discarded.
        logits, _ = self._discriminator.apply(
            {"params": params}, self._preprocess_pixels(pixels, key), mutable=["batch_stats"]
        )
        return logits


def _to_generator_state(state: GanTrainState) -> GeneratorState:
    scratch = state.replace(generator=state.generator.replace(params=None), batch_stats=None)
    return GeneratorState({"params": state.generator.params, **state.batch_stats}, scratch)


def _to_train_state(state: GeneratorState) -> PyTree:
    batch_stats = dict(state.weights)
    generator = state.scratch.generator.replace(params=batch_stats.pop("params"))
    return state.scratch.replace(generator=generator, batch_stats=batch_stats)


def _to_pixels(outputs: PyTree) -> jax.Array:
    return (outputs / 2 + 0.5) * 255
