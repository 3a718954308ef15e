"""The classifier baselines on Split-MNIST, in the protocols of two other implementations.

    python -m benchmarks.baselines MNIST.npz si,lwf,ewc,agem,bir,er,er-ace,derpp

It prints a line of JSON for each condition, scenario and seed. docs/baselines.md has the results.
"""

import itertools
import json
import sys
import tempfile

import flax.linen as nn
import jax

import repr_jax
from repr_jax.networks.dense import make_dense
from repr_jax.utils.types import FlatConfig, JsonDict

_STRENGTHS = {
    "si": {"class": 5e3, "domain": 5e4, "task": 10},
    "ewc": {"class": 1e9, "domain": 1e10, "task": 1e5},
}
_MAMMOTH_CONDITIONS: dict[str, FlatConfig] = {
    "er": {"ltm.optimiser.learning_rate": 0.1, "memory.batch_size": 128, "ltm.alpha": 10 / 138},
    "er-ace": {},
    "derpp": {"memory.derpp.logit_weight": 1},
}


class PeerMlp(nn.Module):
    """Two hidden layers, initialised as by PyTorch's default or, with `xavier`, as by Mammoth."""

    output_count: int
    width: int
    xavier: bool = False

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        def apply_dense(x: jax.Array, features: int) -> jax.Array:
            bound = x.shape[1] ** -0.5

            def initialize(key: jax.Array, shape: tuple[int, ...], dtype: type) -> jax.Array:
                return jax.random.uniform(key, shape, dtype, -bound, bound)

            if self.xavier:
                return make_dense(features, kernel_init=nn.initializers.xavier_uniform())(x)
            return make_dense(features, kernel_init=initialize, bias_init=initialize)(x)

        x = x.reshape(len(x), -1)
        for _ in range(2):
            x = nn.relu(apply_dense(x, self.width))
            self.sow("intermediates", "activations", x)
        return apply_dense(x, self.output_count)


def get_overrides(condition: str, scenario: str) -> FlatConfig:
    """Returns the changes to `split_mnist` that give the peer's protocol."""
    overrides: FlatConfig = {
        "data": {"scenario": scenario, "validation_share": 0.001},
        "ltm.network": {"kind": "benchmarks.baselines:PeerMlp", "spare_tasks": 0},
    }
    if condition in _MAMMOTH_CONDITIONS:
        return overrides | {
            "data.shuffle_classes": False,
            "ltm": {"steps": 1_200, "chunk_steps": 1_200, "batch_size": 10},
            "ltm.network.options": {"width": 100, "xavier": True},
            "ltm.optimiser": {"name": "sgd", "beta1": 0, "learning_rate": 0.03},
            "memory.capacity": 500,
            **_MAMMOTH_CONDITIONS[condition],
        }
    overrides |= {"ltm.steps": 500, "ltm.network.options.width": 400}
    if condition in _STRENGTHS:
        overrides[f"memory.{condition}.strength"] = _STRENGTHS[condition][scenario]
    if condition == "ewc":
        overrides["memory.ewc.fisher_items"] = 500
    if condition == "bir" and scenario == "task":
        overrides["memory.bir.gating"] = 0
    return overrides


def train_baseline(path: str, condition: str, scenario: str, seed: int) -> JsonDict:
    """Returns the final accuracies of one run."""
    overrides = get_overrides(condition, scenario)
    config = repr_jax.get_config(f"split_mnist:{condition}", tasks=path, seed=seed, **overrides)
    with tempfile.TemporaryDirectory() as workdir:
        results = repr_jax.train(config, workdir)
    return {key: results.get(key) for key in ("average_accuracy", "task_il_accuracy")}


def main(path: str, conditions: str) -> None:
    """Mammoth's task-incremental accuracy comes from its class-incremental run."""
    runs = itertools.product(conditions.split(","), ("class", "domain", "task"), (1, 2, 3))
    for condition, scenario, seed in runs:
        if scenario != "task" or condition not in _MAMMOTH_CONDITIONS:
            row = {"condition": condition, "scenario": scenario, "seed": seed}
            print(json.dumps(row | train_baseline(path, condition, scenario, seed)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
