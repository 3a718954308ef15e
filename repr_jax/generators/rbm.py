"""Silver and Mahfuz's pseudo-examples (their section 4): inputs that an RBM reconstructs well.

Rows have D values from 0 to 1. `method` is `euclidean` or `mse`, which accept a uniform input
whose reconstruction error is within that tolerance, or `relaxation`, which accepts every input
after repeated reconstruction.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import struct

from repr_jax.agents.train_state import TrainState
from repr_jax.networks.rbm import Rbm
from repr_jax.utils.prng import derive_key
from repr_jax.utils.types import Metrics, PRNGKey


def rbm_train_step(
    state: TrainState,
    rows: jax.Array,
    key: PRNGKey,
    *,
    optimizer: optax.GradientTransformation,
    sample_hidden: bool = False,
) -> tuple[TrainState, Metrics]:
    """Applies one update of contrastive divergence (CD-1).

    Args:
        state: A `TrainState` whose `params` are an `Rbm`.
        rows: [B, D].
        key: Used only with `sample_hidden`.
        optimizer: The optimizer that created `state`.
        sample_hidden: Samples the hidden units instead of using their means.

    Returns:
        The new state, and the metric `loss`: the updated RBM's mean squared error on `rows`.
    """
    ascent = state.params.compute_cd1_gradient(rows, key if sample_hidden else None)
    state = state.apply_gradients(jax.tree.map(jnp.negative, ascent), optimizer)
    return state, {"loss": state.params.compute_reconstruction_errors(rows).mean()}


class Proposals(NamedTuple):
    """Reconstructed inputs [B, D], their squared errors [B], and whether each is accepted [B]."""

    rows: jax.Array
    errors: jax.Array
    accepted: jax.Array


class RejectionSamples(NamedTuple):
    """The result of rejection sampling.

    Attributes:
        rows: [count, D]. Accepted rows first, then the rejected rows with the lowest errors.
        errors: [count]. The lowest error among the rejected rows seen at each index.
        accepted_count: Scalar. It can exceed `count`.
        proposal_count: Scalar.
    """

    rows: jax.Array
    errors: jax.Array
    accepted_count: jax.Array
    proposal_count: jax.Array

    @property
    def acceptance_rate(self) -> jax.Array:
        return self.accepted_count / self.proposal_count


class RejectionSampler(struct.PyTreeNode):
    """An RBM, with its mean Euclidean and squared reconstruction errors on its training rows."""

    rbm: Rbm
    mean_distance: jax.Array
    mse: jax.Array

    @classmethod
    def from_rows(cls, rbm: Rbm, rows: jax.Array) -> "RejectionSampler":
        """Returns the sampler whose tolerances are the RBM's errors on [N, D] `rows`."""
        errors = rbm.compute_reconstruction_errors(rows)
        return cls(rbm, jnp.sqrt(errors).mean(), errors.mean())

    def compute_adm(self, rows: jax.Array) -> jax.Array:
        """Computes the autoencoder divergence measure (section 4.3) of [N, D] `rows`."""
        return self.rbm.compute_reconstruction_errors(rows).mean() / self.mse

    def evaluate_proposals(self, inputs: jax.Array, method: str, oscillations: int) -> Proposals:
        """Reconstructs [B, D] `inputs` and accepts or rejects each. `relaxation` iterates."""
        if method == "relaxation":
            rows = jax.lax.fori_loop(0, oscillations, lambda _, x: self.rbm.reconstruct(x), inputs)
            return Proposals(rows, jnp.zeros(len(rows)), jnp.ones(len(rows), bool))
        errors = self.rbm.compute_reconstruction_errors(inputs)
        tolerance = self.mse if method == "mse" else self.mean_distance**2
        return Proposals(self.rbm.reconstruct(inputs), errors, errors < tolerance)

    @functools.partial(jax.jit, static_argnames=("count", "method", "oscillations"))
    def sample(
        self, key: PRNGKey, count: int, method: str, max_rounds: int, oscillations: int
    ) -> RejectionSamples:
        """Proposes `count` uniform inputs per round, until `count` are accepted.

        Args:
            key: Draws the inputs.
            count: The number of rows to return.
            method: See the module's docstring.
            max_rounds: After this many rounds, the best rejected rows fill what is missing.
            oscillations: The number of reconstructions, for `relaxation`.

        Returns:
            The rows, and the counts behind the acceptance rate.
        """

        def is_incomplete(samples: RejectionSamples) -> jax.Array:
            return (samples.accepted_count < count) & (samples.proposal_count // count < max_rounds)

        def run_round(samples: RejectionSamples) -> RejectionSamples:
            inputs = jax.random.uniform(derive_key(key, samples.proposal_count), samples.rows.shape)
            rows, errors, accepted = self.evaluate_proposals(inputs, method, oscillations)
            is_unfilled = jnp.arange(count) >= samples.accepted_count
            is_better = is_unfilled & (errors < samples.errors) & ~accepted
            fallback_rows = jnp.where(is_better[:, None], rows, samples.rows)
            indices = jnp.where(accepted, samples.accepted_count + jnp.cumsum(accepted) - 1, count)
            return RejectionSamples(
                fallback_rows.at[indices].set(rows, mode="drop"),
                jnp.where(is_better, errors, samples.errors),
                samples.accepted_count + accepted.sum(),
                samples.proposal_count + count,
            )

        rows = self.rbm.reconstruct(jax.random.uniform(key, (count, len(self.rbm.weights))))
        initial = RejectionSamples(rows, jnp.full(count, jnp.inf), jnp.int32(0), jnp.int32(0))
        return jax.lax.while_loop(is_incomplete, run_round, initial)
