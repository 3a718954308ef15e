"""The diagonal of a network's Fisher information matrix."""

import functools

import jax
import jax.numpy as jnp
import optax

from repr_jax.data.batching import make_batch_indices
from repr_jax.networks.agent import AgentNetwork
from repr_jax.networks.classifier import ClassifierNetwork
from repr_jax.networks.dense_layers import (
    LayerPath,
    find_dense_layers,
    get_layer,
    record_dense_calls,
    replace_layer,
)
from repr_jax.networks.model import Model
from repr_jax.utils.precision import einsum, matmul
from repr_jax.utils.types import Params

_BATCH_SIZE = 16
_MAX_JACOBIAN_SIZE = 2**29  # Elements per batch. A larger one is computed one output at a time.

type _Model = Model[AgentNetwork] | Model[ClassifierNetwork]


@functools.partial(jax.jit, static_argnames="softmax")
def compute_fisher_diagonal(model: _Model, items: jax.Array, softmax: bool) -> Params:
    """Computes equation 2.9: squared gradients, summed over outputs and averaged over items.

    Args:
        model: The network and the parameters at which to differentiate it, in inference mode.
        items: [N, H, W, C].
        softmax: Whether the outputs for actions or classes are logits. If so, the result is the
            Fisher information of their softmax distribution.

    Returns:
        A pytree with the structure and shapes of `model.params`. It is zero for running statistics.
    """
    count = len(items)
    batch_indices = jnp.asarray(make_batch_indices(count, _BATCH_SIZE))
    batch = jax.ShapeDtypeStruct((_BATCH_SIZE, *items.shape[1:]), items.dtype)
    dense_paths = find_dense_layers(model.apply, model.params, batch).paths
    output_count = jax.eval_shape(model.apply, model.params, batch).shape[1]
    kernel_size = sum(get_layer(model.params, path)["kernel"].size for path in dense_paths)
    row_size = optax.tree.size(model.params) - kernel_size

    def accumulate(total: Params, indices: jax.Array) -> tuple[Params, None]:
        batch, weights = items[indices % count], (indices < count) / count

        def add_outputs(output_index: jax.Array | None, total: Params) -> Params:
            squares = _sum_squared_gradients(
                model, batch, weights, softmax, dense_paths, output_index
            )
            return jax.tree.map(jnp.add, total, squares)

        if _BATCH_SIZE * output_count * row_size <= _MAX_JACOBIAN_SIZE:
            return add_outputs(None, total), None
        return jax.lax.fori_loop(0, output_count, add_outputs, total), None

    return jax.lax.scan(accumulate, jax.tree.map(jnp.zeros_like, model.params), batch_indices)[0]


def _sum_squared_gradients(
    model: _Model,
    items: jax.Array,
    weights: jax.Array,
    softmax: bool,
    dense_paths: tuple[LayerPath, ...],
    output_index: jax.Array | None,
) -> Params:
    """Sums over items with their [B] `weights`, and over all outputs if `output_index` is None."""

    def compute_scores(params: Params, item: jax.Array) -> jax.Array:
        outputs = model.apply(params, item[None])[0]
        if not softmax:
            return outputs
        logits, value = jnp.split(outputs, [model.network.spec.outputs])
        log_probabilities = jax.nn.log_softmax(logits)
        sqrt_probabilities = jax.lax.stop_gradient(jnp.exp(log_probabilities / 2))
        return jnp.append(sqrt_probabilities * log_probabilities, value)

    def select_scores(params: Params, item: jax.Array) -> jax.Array:
        scores = compute_scores(params, item)
        return scores if output_index is None else scores[output_index, None]

    jacobians = jax.vmap(jax.jacrev(select_scores), (None, 0))(model.params, items)
    per_item = jax.tree.map(lambda array: einsum("i,io...->i...", weights, array**2), jacobians)
    total = jax.tree.map(lambda squares: squares.sum(axis=0), per_item)
    # A dense kernel's gradient is the outer product of its input and its bias's gradient. So its
    # Fisher is one matrix product, and XLA eliminates its Jacobian, which is most of the total.
    with record_dense_calls() as calls:
        model(items)
    for path in dense_paths:
        inputs = calls[path].inputs.astype(jnp.float32)
        kernel = matmul(inputs.T**2, get_layer(per_item, path)["bias"])
        total = replace_layer(total, path, {"kernel": kernel})
    return total
