import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from repr_jax.networks.convolution import Conv, max_pool
from repr_jax.networks.cpu_kernels.conv_winograd import is_winograd_preferred
from repr_jax.networks.cpu_kernels.matmul import apply_matmul
from repr_jax.networks.cpu_kernels.selection import is_cpu_kernel_enabled, use_cpu_kernels

# The arrays are tiny, so compilation is the whole cost.
jit_unoptimized = functools.partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def compute_outputs_and_gradients(layer, input_shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=input_shape).astype("float32")
    params = jax.tree.map(
        lambda leaf: rng.normal(size=leaf.shape).astype("float32"),
        jax.eval_shape(layer.init, jax.random.key(0), x),
    )

    def loss(params, x):
        y, vjp_fn = jax.vjp(layer.apply, params, x)
        # The loss includes first-order gradients, as the gradient penalty does.
        terms = jax.tree.leaves((y, vjp_fn(jnp.cos(y / 10))))
        return sum(jnp.sin(term / 100).sum() for term in terms), terms

    return jit_unoptimized(jax.grad(loss, argnums=(0, 1), has_aux=True))(params, x)


# Every kernel size and stride in the thesis, with both more and fewer output than input channels.
@pytest.mark.parametrize(
    ("layer", "item_shape"),
    [
        (Conv(3, 8, 4), (21, 24, 2)),
        (Conv(9, 4, 2), (10, 9, 2)),
        (Conv(2, 3, 1), (5, 6, 4)),
        (Conv(2, 2, 3), (9, 7, 1)),
        (Conv(3, 5, 3, "SAME"), (12, 10, 2)),
        (Conv(9, 5, 2, "SAME"), (7, 8, 2)),
        (Conv(4, 5, 1, "SAME"), (4, 9, 3)),
        (Conv(3, 5, 3, transposed=True), (3, 4, 2)),
        (Conv(1, 5, 2, transposed=True), (4, 3, 6)),
        (Conv(2, 5, 1, transposed=True), (4, 5, 3)),
        (Conv(2, 8, 4, transposed=True), (3, 2, 3)),
        (Conv(2, 6, 3, transposed=True), (3, 2, 3)),
        (Conv(2, 2, 3, transposed=True), (3, 2, 3)),
        (Conv(17, 4, 2), (7, 6, 18)),
        (Conv(17, 4, 2, transposed=True), (2, 3, 18)),
    ],
)
@pytest.mark.parametrize("batch_size", [1, 2])
@pytest.mark.slow  # It compiles 60 second-order gradients.
def test_cpu_conv_matches_lax(layer, item_shape, batch_size):
    with use_cpu_kernels(True):
        actual = compute_outputs_and_gradients(layer, (batch_size, *item_shape))
    with use_cpu_kernels(False):
        expected = compute_outputs_and_gradients(layer, (batch_size, *item_shape))
    assert_close = functools.partial(np.testing.assert_allclose, atol=1e-4, rtol=1e-4)
    jax.tree.map(assert_close, actual, expected)


@pytest.mark.parametrize("transposed", [False, True])
def test_cpu_conv_forward_mode_matches_lax(transposed):
    layer = Conv(17, 3, 2, "SAME", transposed, use_bias=False)
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 3, 4, 17)).astype("float32")
    kernel = rng.normal(size=(3, 3, 17, 17)).astype("float32") / 10

    def loss(scales):
        variables = {"params": {"kernel": kernel + scales[0] * kernel**2}}
        return jnp.sin(layer.apply(variables, x + scales[1] * x**2)).mean()

    def compute_derivatives():
        derivatives = jit_unoptimized(lambda at: (jax.jacfwd(loss)(at), jax.hessian(loss)(at)))
        return derivatives(np.float32([0.1, 0.2]))

    with use_cpu_kernels(True):
        assert "convolve_to_kernel" in str(jax.make_jaxpr(jax.grad(loss))(np.zeros(2)))
        actual = compute_derivatives()
    with use_cpu_kernels(False):
        expected = compute_derivatives()
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), actual, expected)


# Both numbers of taps, on axes with whole tiles, a partial tile, and inputs that no window covers.
@pytest.mark.parametrize(
    ("layer", "input_shape"), [(Conv(32, 4, 2), (8, 14, 11, 8)), (Conv(33, 3, 1), (8, 5, 9, 32))]
)
def test_winograd_conv_matches_lax(layer, input_shape):
    x = np.zeros(input_shape, "float32")
    kernel = np.zeros((layer.kernel_size, layer.kernel_size, x.shape[-1], layer.features))
    assert is_winograd_preferred(x, kernel, layer.stride)
    assert not is_winograd_preferred(x.astype(jnp.bfloat16), kernel, layer.stride)

    with use_cpu_kernels(True):
        actual = compute_outputs_and_gradients(layer, input_shape)
    with use_cpu_kernels(False):
        expected = compute_outputs_and_gradients(layer, input_shape)
    for actual_leaf, expected_leaf in zip(*map(jax.tree.leaves, (actual, expected)), strict=True):
        tolerance = 1e-4 * np.abs(expected_leaf).max()
        np.testing.assert_allclose(actual_leaf, expected_leaf, atol=tolerance)


@pytest.mark.parametrize("shape", [(2, 6, 8, 3), (1, 7, 5, 2), (1, 1, 2, 1)])
def test_cpu_max_pool_matches_flax(shape):
    x = np.random.default_rng(0).normal(size=shape).astype("float32")

    def compute_output_and_gradient(pool):
        return jit_unoptimized(lambda x: (pool(x), jax.grad(lambda x: pool(x).sum())(x)))(x)

    with use_cpu_kernels(True):
        actual = compute_output_and_gradient(max_pool)
    expected = compute_output_and_gradient(lambda x: nn.max_pool(x, (3, 3), (2, 2), "SAME"))
    jax.tree.map(np.testing.assert_array_equal, actual, expected)


@pytest.mark.parametrize(("input_size", "output_size"), [(2, 7), (7, 2)])
def test_cpu_matmul_gradients_match_jnp(input_size, output_size):
    rng = np.random.default_rng(0)
    x, matrix = rng.normal(size=(3, 5, input_size)), rng.normal(size=(input_size, output_size))

    def compute_gradients(matmul):
        gradient_fn = jax.grad(lambda x, matrix: jnp.sin(matmul(x, matrix)).sum(), argnums=(0, 1))
        return jit_unoptimized(gradient_fn)(x, matrix)

    assert_close = functools.partial(np.testing.assert_allclose, atol=1e-5)
    jax.tree.map(assert_close, compute_gradients(apply_matmul), compute_gradients(jnp.matmul))


def test_use_cpu_kernels_retraces_jitted_function():
    pool, x = jax.jit(max_pool), np.zeros((1, 4, 4, 1), "float32")
    for enabled in (True, False, True):
        with use_cpu_kernels(enabled):
            assert ("reduce_window" in pool.lower(x).as_text()) != enabled


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_kernel_selection_follows_default_device(platform):
    with jax.default_device(platform):
        assert is_cpu_kernel_enabled() == (platform == "cpu")
    with jax.default_device(jax.devices("cpu")[0]):
        assert is_cpu_kernel_enabled()
