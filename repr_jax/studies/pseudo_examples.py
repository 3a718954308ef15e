"""Fitting generators to whole data sets, and scoring their samples against real rows."""

import operator
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from ml_collections import FrozenConfigDict

from repr_jax.data.specs import Spec
from repr_jax.generators.rbm import RejectionSampler
from repr_jax.memories.protocols import Batch, Context, Generator, GeneratorState
from repr_jax.metrics.mmd import run_mmd_test
from repr_jax.training.phases import StepPhase
from repr_jax.training.runner import Runner
from repr_jax.utils.types import JsonDict, Metrics, PRNGKey, PyTree

# The RBM and the mixture do not use the LTM.
_FIRST_TASK_CONTEXT = Context(np.int32(0), None)  # type: ignore[arg-type]


def fit_generators(
    runner: Runner,
    stage_name: str,
    generator_class: Callable[[FrozenConfigDict, Spec], Generator],
    config: FrozenConfigDict,
    steps: int,
    datasets: np.ndarray,
    key: PRNGKey,
) -> list[PyTree]:
    """Fits one generator per data set, in parallel, with full-batch updates.

    Args:
        runner: Logs and checkpoints the training.
        stage_name: The name of the stage and of its phase, which is unique within a study's part.
        generator_class: Constructs the generator.
        config: The study's config.
        steps: The number of updates.
        datasets: [S, N, D]: S data sets of N rows, with values from 0 to 1.
        key: Seeds the initial weights and the updates.

    Returns:
        The weights of each of the S generators.
    """
    dataset_count, _, column_count = datasets.shape
    generator = generator_class(config, Spec.for_vectors(column_count, 0))
    keys = jax.random.split(key, dataset_count)
    initial_state = jax.vmap(lambda key: generator.init(_FIRST_TASK_CONTEXT, key))(keys)
    step_fn = _FullBatchStep(generator, jnp.asarray(255 * datasets, jnp.float32))
    phase = StepPhase(initial_state, step_fn, steps, config.generator.chunk_steps)

    def train_weights() -> PyTree:
        return runner.run_phase(stage_name, phase, key).weights

    weights = runner.run_stage(stage_name, initial_state.weights, train_weights, "generator")
    return [jax.tree.map(operator.itemgetter(index), weights) for index in range(dataset_count)]


def score_samples(
    samples: np.ndarray | jax.Array,
    real_rows: np.ndarray,
    rbm_sampler: RejectionSampler,
    permutation_count: int,
    rng: np.random.Generator,
) -> JsonDict:
    """Measures how closely samples match the distribution of real rows.

    Args:
        samples: [M, D], with values from 0 to 1.
        real_rows: [N, D], with values from 0 to 1.
        rbm_sampler: The RBM that defines the autoencoder divergence measure (ADM).
        permutation_count: The number of permutations in the MMD test.
        rng: The source of the permutations.

    Returns:
        `adm`, and `mmd` with the fields of `MmdTestResult`. Both are None if M is less than 2.
    """
    if len(samples) < 2:
        return {"adm": None, "mmd": None}
    mmd_result = run_mmd_test(np.asarray(samples), real_rows, permutation_count, rng)
    adm = rbm_sampler.compute_adm(jnp.asarray(samples))
    return {"adm": float(adm), "mmd": mmd_result._asdict()}


class _FullBatchStep(struct.PyTreeNode):
    """A `Step` that updates each of S generators on all of its [N, D] data set."""

    generator: Generator = struct.field(pytree_node=False)
    datasets: jax.Array

    def __call__(self, state: GeneratorState, key: PRNGKey) -> tuple[GeneratorState, Metrics]:
        def update_generator(
            state: GeneratorState, rows: jax.Array, key: PRNGKey
        ) -> tuple[GeneratorState, Metrics]:
            batch = Batch(rows, jnp.ones(len(rows), bool), real_count=len(rows))
            return self.generator.step(state, batch, _FIRST_TASK_CONTEXT, key)

        keys = jax.random.split(key, len(self.datasets))
        return jax.vmap(update_generator)(state, self.datasets, keys)
