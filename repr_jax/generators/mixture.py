"""A Gaussian mixture, fitted by stepwise EM, whose components each cover a minimum of items.

Shapes use K for components, B for rows and D for columns. Rows have values from 0 to 1.
"""

import math

import jax
import jax.numpy as jnp
from flax import struct

from repr_jax.utils.precision import einsum, matmul
from repr_jax.utils.types import Metrics, PRNGKey

_STEP_SIZE_EXPONENT = 0.6  # Step t has size t^-0.6 (Cappé and Moulines, 2009).
_PRIOR_ITEM_COUNT = 2  # The strength of the prior that shrinks covariances to the mean variance.
_MIN_VARIANCE = 1e-6


class MixtureParams(struct.PyTreeNode):
    """A Gaussian mixture.

    Attributes:
        proportions: [K]. Zero for an unused component.
        means: [K, D].
        cholesky_factors: [K, D, D], of the covariances.
    """

    proportions: jax.Array
    means: jax.Array
    cholesky_factors: jax.Array

    def compute_log_joint(self, rows: jax.Array) -> jax.Array:
        """Returns [K, B] log p(component, row) for [B, D] `rows`."""
        centred = rows.T - self.means[:, :, None]
        whitened = jax.lax.linalg.triangular_solve(
            self.cholesky_factors, centred, left_side=True, lower=True
        )
        log_determinants = jnp.log(jnp.diagonal(self.cholesky_factors, axis1=1, axis2=2)).sum(1)
        log_scales = (
            jnp.log(self.proportions) - log_determinants - rows.shape[1] / 2 * math.log(2 * math.pi)
        )
        return log_scales[:, None] - jnp.sum(whitened**2, axis=1) / 2

    def sample(self, key: PRNGKey, count: int) -> jax.Array:
        """Returns [count, D] rows."""
        choice_key, noise_key = jax.random.split(key)
        components = jax.random.choice(choice_key, len(self.means), (count,), p=self.proportions)
        noise = jax.random.normal(noise_key, (count, self.means.shape[1]))
        offsets = einsum("kij,nj->nki", self.cholesky_factors, noise)
        return self.means[components] + offsets[jnp.arange(count), components]


class MixtureStatistics(struct.PyTreeNode):
    """Sufficient statistics of each component. They are centred, which float32 needs.

    Attributes:
        proportions: [K].
        item_counts: [K]. The estimated number of items that each component covers.
        means: [K, D].
        covariances: [K, D, D].
    """

    proportions: jax.Array
    item_counts: jax.Array
    means: jax.Array
    covariances: jax.Array

    @classmethod
    def from_rows(
        cls, rows: jax.Array, population_sizes: jax.Array, responsibilities: jax.Array
    ) -> "MixtureStatistics":
        """Computes the statistics of [B, D] rows, given [B] sizes and [K, B] responsibilities."""
        weights = _safe_divide(responsibilities, responsibilities.sum(axis=1, keepdims=True))
        means = matmul(weights, rows)
        centred = rows - means[:, None]
        covariances = einsum("kni,knj->kij", weights[..., None] * centred, centred)
        item_counts = jnp.mean(responsibilities * population_sizes, axis=1)
        return cls(responsibilities.mean(axis=1), item_counts, means, covariances)

    def interpolate(self, new: "MixtureStatistics", step_size: jax.Array) -> "MixtureStatistics":
        """Returns the pooled statistics, with weight `step_size` on `new`."""
        proportions = (1 - step_size) * self.proportions + step_size * new.proportions
        new_fraction = _safe_divide(step_size * new.proportions, proportions)[:, None]
        shift = new.means - self.means
        fraction = new_fraction[..., None]
        shifted_covariances = self.covariances + fraction * shift[:, :, None] * shift[:, None]
        return MixtureStatistics(
            proportions,
            (1 - step_size) * self.item_counts + step_size * new.item_counts,
            self.means + new_fraction * shift,
            (1 - fraction) * shifted_covariances + fraction * new.covariances,
        )

    def prune_components(self, min_item_count: int) -> "MixtureStatistics":
        """Zeroes each component of too few items, which would disclose them, but the largest."""
        keep = (self.item_counts >= min_item_count).at[self.item_counts.argmax()].set(True)
        return jax.tree.map(lambda array: (array.T * keep).T, self)

    def to_params(self) -> MixtureParams:
        """Returns the regularised maximum-likelihood mixture (the M step)."""
        proportions = self.proportions / self.proportions.sum()
        variances = jnp.diagonal(self.covariances, axis1=1, axis2=2)
        shrinkage = (_PRIOR_ITEM_COUNT / (self.item_counts + _PRIOR_ITEM_COUNT))[:, None, None]
        prior = jnp.diag(matmul(proportions, variances))
        covariances = (1 - shrinkage) * self.covariances + shrinkage * prior
        # Linearly dependent columns, such as one-hot ones, would make a covariance singular.
        jitter = (_MIN_VARIANCE + 1e-3 * variances)[..., None] * jnp.eye(variances.shape[1])
        return MixtureParams(proportions, self.means, jnp.linalg.cholesky(covariances + jitter))


class MixtureTrainState(struct.PyTreeNode):
    """The number of EM steps taken, the mixture, and its running statistics."""

    step: jax.Array
    params: MixtureParams
    statistics: MixtureStatistics

    @classmethod
    def create(cls, component_count: int, column_count: int) -> "MixtureTrainState":
        """Returns a state with no component in use. The first step initializes them."""
        zeros, means = jnp.zeros(component_count), jnp.zeros((component_count, column_count))
        identities = jnp.tile(jnp.eye(column_count), (component_count, 1, 1))
        statistics = MixtureStatistics(zeros, zeros, means, identities)
        return cls(jnp.int32(0), MixtureParams(zeros, means, identities), statistics)


@jax.default_matmul_precision("highest")
def mixture_train_step(
    state: MixtureTrainState,
    rows: jax.Array,
    key: PRNGKey,
    *,
    population_sizes: jax.Array,
    min_item_count: int,
) -> tuple[MixtureTrainState, Metrics]:
    """Applies one step of stepwise EM.

    Args:
        state: From `MixtureTrainState.create`, or an earlier step.
        rows: [B, D].
        key: Initializes the components, on the first step.
        population_sizes: [B]. For each row, the size of its data set divided by the fraction of the
            batch that is drawn from that data set.
        min_item_count: A component that covers fewer items is dropped.

    Returns:
        The new state, and metrics: `loss` (the negative log-likelihood) and `components` in use.
    """
    component_count = len(state.params.proportions)

    def assign_to_random_centres() -> jax.Array:
        scaled = _safe_divide(rows, rows.std(axis=0))
        centres = jax.random.choice(key, scaled, (component_count,))
        centre_count = jnp.maximum(population_sizes.mean() // (2 * min_item_count), 1)
        is_used = jnp.arange(component_count) < centre_count
        distances = jnp.sum((centres[:, None] - scaled) ** 2, axis=2)
        nearest = jnp.where(is_used[:, None], distances, jnp.inf).argmin(axis=0)
        return jnp.log(jax.nn.one_hot(nearest, component_count, axis=0))

    log_joint = jax.lax.cond(
        state.params.proportions.any(),
        lambda: state.params.compute_log_joint(rows),
        assign_to_random_centres,
    )
    responsibilities = jax.nn.softmax(log_joint, axis=0)
    batch_statistics = MixtureStatistics.from_rows(rows, population_sizes, responsibilities)
    step_size = (state.step + 1.0) ** -_STEP_SIZE_EXPONENT
    statistics = state.statistics.interpolate(batch_statistics, step_size)
    statistics = statistics.prune_components(min_item_count)
    params = statistics.to_params()
    metrics = {
        "loss": -jax.nn.logsumexp(log_joint, axis=0).mean(),
        "components": jnp.sum(params.proportions > 0),
    }
    return MixtureTrainState(state.step + 1, params, statistics), metrics


def _safe_divide(numerator: jax.Array, denominator: jax.Array) -> jax.Array:
    return jnp.where(denominator > 1e-20, numerator / denominator, 0)
