"""Memorisation metrics: nearest-neighbour distances from generated items to training items."""

import jax
import jax.numpy as jnp
import numpy as np

from repr_jax.data.batching import make_batch_indices, take_items
from repr_jax.data.items import Items
from repr_jax.utils.precision import matmul
from repr_jax.utils.types import PRNGKey

QUERY_COUNT = 128
_MAX_BATCH_ELEMENTS = 2**24


def compute_nearest_distances(
    queries: np.ndarray, items: Items, exclusion_mask: np.ndarray | None = None
) -> np.ndarray:
    """Computes the Euclidean distance from each query to its nearest item.

    Args:
        queries: [Q, ...] queries, each with as many elements as an item.
        items: The N items to search.
        exclusion_mask: [Q, N] bool. True where a query must not be matched with an item.

    Returns:
        [Q] distances. A distance is infinite if every item is excluded.
    """
    # Both batch sizes are rounded, so that tasks of different sizes share a compilation.
    query_indices = make_batch_indices(len(queries), QUERY_COUNT) % len(queries)
    query_batches = [jnp.float32(queries[rows].reshape(QUERY_COUNT, -1)) for rows in query_indices]
    max_batch_size = max(_MAX_BATCH_ELEMENTS // max(query_batches[0].shape), 1)
    batch_size = min(max_batch_size, 1 << (items.count - 1).bit_length())
    min_distances = np.full(query_indices.shape, np.inf)
    for indices in make_batch_indices(items.count, batch_size) % items.count:
        batch = take_items(items, indices)
        for row, (query_batch, rows) in enumerate(zip(query_batches, query_indices, strict=True)):
            mask = False if exclusion_mask is None else exclusion_mask[np.ix_(rows, indices)]
            distances = _compute_batch_distances(query_batch, batch, mask)
            min_distances[row] = np.minimum(min_distances[row], distances)
    return min_distances.ravel()[: len(queries)]


@jax.jit
def _compute_batch_distances(
    queries: jax.Array, items: jax.Array, exclusion_mask: jax.Array
) -> jax.Array:
    """Returns the [Q] distances from [Q, D] `queries` to the nearest of the [N, ...] `items`."""
    rows = items.reshape(len(items), -1)
    centre = queries.mean(axis=0)
    products = matmul(queries - centre, (rows - centre).T)
    # The squared distance minus a constant per query, which does not affect the argmin.
    costs = jnp.where(exclusion_mask, jnp.inf, jnp.square(rows - centre).sum(axis=1) - 2 * products)
    # Recomputed directly, because rounding error in `products` would hide an exact copy.
    distances = jnp.linalg.norm(queries - rows[costs.argmin(axis=1)], axis=1)
    return jnp.where(jnp.isfinite(costs.min(axis=1)), distances, jnp.inf)


def compute_distance_ratio(
    generated: np.ndarray, training: np.ndarray, held_out: np.ndarray
) -> float:
    """Compares generated and held-out rows by their median distance to the nearest training row.

    Args:
        generated: [G, D] generated rows.
        training: [N, D] rows that the generator was trained on.
        held_out: [H, D] real rows that it was not trained on.

    Returns:
        The generated median divided by the held-out median: 0 for copies of training rows, and
        about 1 for independent samples of the true distribution.
    """
    items = Items.from_array(jnp.asarray(training[:, None, None]))
    generated_median = np.median(compute_nearest_distances(generated, items))
    held_out_median = np.median(compute_nearest_distances(held_out, items))
    return float(generated_median / max(held_out_median, np.finfo(np.float32).eps))


def measure_memorisation(
    pseudo_items: np.ndarray,
    real_items: Items,
    group_ids: np.ndarray,
    query_count: int,
    key: PRNGKey,
) -> dict[str, float]:
    """Measures how close pseudo-items are to a generator's latest training items.

    Args:
        pseudo_items: [P, ...] generated items. They cover all tasks so far, so only the
            `query_count` nearest to `real_items` are scored.
        real_items: The N training items of the latest task.
        group_ids: [N] group of each real item, such as the environment that produced it. A real
            query is treated as held out by excluding its group from the search.
        query_count: The number of pseudo-items, and of real items, to score.
        key: Samples the real queries.

    Returns:
        `pseudo_distance` and `held_out_distance`, the median distances with values scaled to
        [0, 1], and `pseudo_copies` and `held_out_copies`, the fractions at distance zero.
    """
    real_indices = jax.random.randint(key, (query_count,), 0, real_items.count)
    queries = np.concatenate([real_items.take(real_indices), pseudo_items])
    exclusion_mask = np.zeros((len(queries), real_items.count), bool)
    exclusion_mask[:query_count] = group_ids[np.asarray(real_indices), None] == group_ids
    distances = compute_nearest_distances(queries, real_items, exclusion_mask) / 255
    held_out_distances = distances[:query_count]
    pseudo_distances = np.sort(distances[query_count:])[:query_count]
    return {
        "pseudo_distance": float(np.median(pseudo_distances)),
        "held_out_distance": float(np.median(held_out_distances)),
        "pseudo_copies": float(np.mean(pseudo_distances == 0)),
        "held_out_copies": float(np.mean(held_out_distances == 0)),
    }
