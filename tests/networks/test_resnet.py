import fake_networks
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from repr_jax import UserError
from repr_jax.data.specs import Spec
from repr_jax.networks.resnet import NormalisedConv, ResNet18


@pytest.mark.parametrize(("width", "expected"), [(64, 11_173_962), (20, 1_094_750)])
def test_parameter_count_and_activation_shapes(width, expected, key):
    images = jnp.zeros((2, 32, 32, 3))
    variables = jax.eval_shape(lambda: ResNet18(10, width).init(key, images, False, mutable=True))
    assert sum(leaf.size for leaf in jax.tree.leaves(variables["params"])) == expected
    stage_shapes = [(32, width), (16, 2 * width), (8, 4 * width), (4, 8 * width)]
    actual = [array.shape[2:] for array in variables["intermediates"]["activations"]]
    assert actual == [stage_shapes[stage] for stage in (0, 0, 0, 1, 1, 2, 2, 3, 3)]


@pytest.mark.parametrize(
    ("kernel_size", "expected"), [(3, [[10, 24], [51, 90]]), (1, [[0, 2], [8, 10]])]
)
def test_strided_windows_are_centred_on_even_pixels(kernel_size, expected, key):
    layer, x = NormalisedConv(1, kernel_size, 2, jnp.float32), np.arange(16.0).reshape(1, 4, 4, 1)
    variables = jax.jit(layer.init, static_argnums=2)(key, x, False)
    variables["params"]["conv"]["kernel"] = np.ones((kernel_size, kernel_size, 1, 1))
    outputs = jax.jit(layer.apply, static_argnums=2)(variables, x, False)
    np.testing.assert_allclose(outputs[0, ..., 0], expected, rtol=1e-4)


def test_built_in_name_and_precision():
    spec = Spec((10, 10, 4), outputs=6)
    model = jax.eval_shape(lambda: fake_networks.make_model(spec, "resnet18", "bfloat16", width=2))
    outputs, activations = jax.eval_shape(type(model).apply_with_activations, model, spec.zeros(5))
    assert (outputs.shape, outputs.dtype) == ((5, 6), "float32")
    assert (activations[-1].shape, activations[-1].dtype) == ((5, 2, 2, 16), "bfloat16")
    assert model.network.output_path == ("output",)


@pytest.mark.parametrize(
    ("spec", "width", "message"),
    [(Spec.for_vectors(4, 2), 2, "needs images"), (Spec((8, 8, 1), 2), 2.5, "options.width")],
)
def test_invalid_arguments(spec, width, message):
    with pytest.raises(UserError, match=message):
        fake_networks.make_model(spec, "resnet18", width=width)
