"""Flax modules for `network.kind=fake_networks:Name`, valid and faulty."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from ml_collections import FrozenConfigDict

from repr_jax.networks.agent import AgentNetwork
from repr_jax.networks.model import Model


def make_model(spec, name, precision="float32", actor_critic=False, **options):
    kind = name if name == "resnet18" else f"{__name__}:{name}"
    config = FrozenConfigDict({"kind": kind, "centre_rows": False, "options": options})
    network = AgentNetwork.from_config(spec, config, precision, actor_critic=actor_critic)
    return Model.create(network, jax.random.key(0))


class NormalisedMlp(nn.Module):
    output_count: int
    width: int = 32
    dropout_rate: float = 0.1
    dtype: jnp.dtype = jnp.float32

    @nn.compact
    def __call__(self, x, train):
        x = nn.Dense(self.width, dtype=self.dtype)(x.reshape(len(x), -1))
        x = nn.relu(nn.BatchNorm(not train, momentum=0.9, dtype=self.dtype)(x))
        self.sow("intermediates", "activations", x)
        x = nn.Dropout(self.dropout_rate, deterministic=not train)(x)
        return nn.Dense(self.output_count, dtype=self.dtype, name="head")(x).astype(jnp.float32)


class NormalisedInputs(nn.Module):
    """Returns its inputs after batch normalisation."""

    output_count: int

    @nn.compact
    def __call__(self, x, training=False):
        return nn.BatchNorm(not training, momentum=0.5, epsilon=0)(x)


class DropoutOfOnes(nn.Module):
    output_count: int

    @nn.compact
    def __call__(self, x, deterministic):
        ones = self.param("ones", nn.initializers.ones, (self.output_count,))
        dropout = nn.Dropout(0.5, deterministic=deterministic, rng_collection="mask")
        return dropout(jnp.tile(ones, (len(x), 1)))


def make_sequential(output_count):
    flatten = lambda x: x.reshape(len(x), -1)  # noqa: E731
    return nn.Sequential([flatten, nn.Dense(32), nn.relu, nn.Dense(output_count)])


class Dueling(nn.Module):
    """Its outputs are not those of a dense layer."""

    output_count: int

    @nn.compact
    def __call__(self, x):
        x = nn.relu(nn.Dense(32)(x.reshape(len(x), -1)))
        advantages = nn.Dense(self.output_count)(x)
        return nn.Dense(1)(x) + advantages - advantages.mean(axis=1, keepdims=True)


class IrregularDenseLayers(nn.Module):
    """Only "plain" and "output" are one affine map of one row per item."""

    output_count: int

    @nn.compact
    def __call__(self, x, train):
        x = nn.Dense(2, name="per_pixel")(x)
        x = nn.Dense(2, name="per_row")(x.reshape(len(x) * 2, -1)).reshape(len(x), -1)
        x = jnp.tanh(nn.Dense(4, use_bias=False, name="unbiased")(x))
        x = nn.BatchNorm(not train)(x)
        repeated, tied = nn.Dense(4, name="repeated"), nn.Dense(4, name="tied")
        x = repeated(jnp.tanh(repeated(x)))
        x = jnp.tanh(tied(x)) @ tied.variables["params"]["kernel"].T
        x = nn.WeightNorm(nn.Dense(4, name="normalised"))(x)
        x = nn.remat(Dueling)(4, name="rematerialised")(x)
        x = jnp.tanh(nn.Dense(4, name="plain")(inputs=x))
        return nn.Dense(self.output_count, name="output")(x)


class Faulty(nn.Module):
    output_count: int
    fault: str

    @nn.compact
    def __call__(self, x, train):
        x = x.reshape(len(x), -1)
        if self.fault == "no_parameters":
            return x[:, : self.output_count]
        if self.fault == "batch_statistics":
            x = nn.BatchNorm(use_running_average=False)(x)
        if self.fault == "dropout":
            x = nn.Dropout(0.5, deterministic=False)(x)
        if self.fault == "counter":
            self.variable("counters", "calls", jnp.zeros, (), int)
        if self.fault == "growing":
            self.sow("losses", "penalty", x.sum())
        if self.fault == "training_layer" and train:
            x = nn.Dense(2)(x)
        name = "hooks" if self.fault == "reserved_name" else "output"
        outputs = nn.Dense(7 if self.fault == "shape" else self.output_count, name=name)(x)
        if self.fault == "integers":
            return outputs.astype(int)
        return (outputs, x) if self.fault == "tuple" else outputs


class ExtraArgument(nn.Module):
    output_count: int

    def __call__(self, x, task):
        return x


def make_function(output_count):
    return jnp.sin


INSTANCE = nn.Dense(2)
