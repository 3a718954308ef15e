"""An autoregressive prior over the codes of an image's tiles, in raster order.

Shapes use T tiles, K codes per tile, D values per tile, F features and a batch size of B.
"""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp

from repr_jax.networks.dense import make_dense
from repr_jax.utils.precision import matmul
from repr_jax.utils.types import PRNGKey

_UNUSED_CODE_LOGIT = -1e4

# A ring buffer of the [context_length, B, F] latest embeddings, and the [B, F] sum of all so far.
type _SampleCarry = tuple[jax.Array, jax.Array]


class _Embeddings(NamedTuple):
    inputs: jax.Array  # [T, K, F]: each code's contribution to the context of later tiles.
    outputs: jax.Array  # [T, F, K]
    logit_biases: jax.Array  # [T, 1, K]
    position_embedding: jax.Array  # [T, 1, width]


class TilePrior(nn.Module):
    """One small network, shared by all tiles, that predicts a tile's code from the earlier tiles.

    Its inputs are the embeddings of four neighbours, and the sum of the embeddings of all earlier
    tiles (NADE; Larochelle and Murray, 2011), which lets it count the objects generated so far.

    Attributes:
        grid: (rows, columns) of tiles.
        features: The embedding size F.
        width: The width of the hidden layers.
    """

    grid: tuple[int, int]
    features: int
    width: int

    def setup(self) -> None:
        self.layers = [make_dense(self.width), make_dense(self.width), make_dense(self.features)]

    def __call__(self, codes: jax.Array, codebook: jax.Array, frequencies: jax.Array) -> jax.Array:
        """Computes every tile's logits with teacher forcing.

        Args:
            codes: [T, B] code indices.
            codebook: [T, K, D] values of each code.
            frequencies: [T, K] relative frequencies. A code with frequency 0 has probability 0.

        Returns:
            [T, B, K] logits, each conditioned on the codes of the earlier tiles.
        """
        embeddings, tile_count = self._compute_embeddings(codebook, frequencies), len(codes)
        inputs = embeddings.inputs[jnp.arange(tile_count)[:, None], codes]
        padded = jnp.pad(inputs, [(self._context_length, 0), (0, 0), (0, 0)])
        neighbours = [padded[start : start + tile_count] for start in self._neighbour_indices]
        _, prefix_sums = jax.lax.scan(lambda total, x: (total + x, total), padded[0], inputs)
        return self._compute_logits(embeddings, neighbours, prefix_sums)

    def sample(
        self, codebook: jax.Array, frequencies: jax.Array, key: PRNGKey, count: int
    ) -> jax.Array:
        """Samples the codes of `count` items, one tile at a time.

        Args:
            codebook: [T, K, D] values of each code.
            frequencies: [T, K] relative frequencies.
            key: The key of the sample.
            count: The batch size B.

        Returns:
            [T, B] code indices.
        """

        def sample_tile(
            carry: _SampleCarry, tile: tuple[jax.Array, _Embeddings, jax.Array]
        ) -> tuple[_SampleCarry, jax.Array]:
            context, prefix_sum = carry
            tile_index, embeddings, uniform_noise = tile
            rows = [(tile_index + index) % len(context) for index in self._neighbour_indices]
            neighbours = [context[row] for row in rows]
            logits = self._compute_logits(embeddings, neighbours, prefix_sum)
            cdf = jnp.cumsum(nn.softmax(logits), axis=1)
            codes = jnp.argmax(cdf >= (1 - uniform_noise[:, None]) * cdf[:, -1:], axis=1)
            inputs = embeddings.inputs[codes]
            context = context.at[tile_index % len(context)].set(inputs)
            return (context, prefix_sum + inputs), codes

        context = jnp.zeros((self._context_length, count, self.features))
        uniform_noise = jax.random.uniform(key, (len(codebook), count))
        embeddings = self._compute_embeddings(codebook, frequencies)
        tiles = jnp.arange(len(codebook)), embeddings, uniform_noise
        return jax.lax.scan(sample_tile, (context, context[0]), tiles)[1]

    @property
    def _context_length(self) -> int:
        """The distance in raster order from a tile to its upper-left neighbour."""
        return self.grid[1] + 1

    @property
    def _neighbour_indices(self) -> tuple[int, ...]:
        """Indices into the last `_context_length` tiles: the three above, and the left one."""
        left = self._context_length - 1
        return 0, 1, min(2, left), left

    @nn.compact
    def _compute_embeddings(self, codebook: jax.Array, frequencies: jax.Array) -> _Embeddings:
        tile_count, code_count = frequencies.shape
        shape, init = (tile_count, code_count, self.features), nn.initializers.normal(0.02)
        # All tiles share these projections, so similar codes generalize across positions.
        inputs = make_dense(self.features, use_bias=False)(codebook)
        outputs = make_dense(self.features, use_bias=False)(codebook)
        inputs += self.param("inputs", init, shape)
        outputs += self.param("outputs", init, shape)
        # After centring, an empty background contributes nothing to the prefix sum.
        inputs -= jnp.sum(frequencies[..., None] * inputs, axis=1, keepdims=True)
        logit_biases = jnp.where(frequencies > 0, jnp.log(frequencies), _UNUSED_CODE_LOGIT)
        logit_biases += self.param("biases", nn.initializers.zeros, frequencies.shape)
        position_embedding = self.param("position_embedding", init, (tile_count, 1, self.width))
        return _Embeddings(
            inputs, outputs.swapaxes(1, 2), logit_biases[:, None], position_embedding
        )

    @nn.nowrap
    def _compute_logits(
        self, embeddings: _Embeddings, neighbours: list[jax.Array], prefix_sum: jax.Array
    ) -> jax.Array:
        input_layer, residual_layer, output_layer = self.layers
        x = input_layer(jnp.concatenate([*neighbours, prefix_sum], axis=-1))
        x = nn.relu(x + embeddings.position_embedding)
        x += nn.relu(residual_layer(x))
        return embeddings.logit_biases + matmul(output_layer(x), embeddings.outputs)
