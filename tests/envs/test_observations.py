import numpy as np
import pytest
from gymnasium import spaces

from repr_jax import UserError
from repr_jax.data.specs import Spec
from repr_jax.envs.observations import ImageEncoder, VectorEncoder


def test_vector_encoding():
    box = spaces.Box(np.float32([-2, -np.inf]), np.float32([4, np.inf]))
    encoder = VectorEncoder(spaces.Tuple([box, spaces.Discrete(2)]))
    items = encoder.encode([(np.float32([-2, np.sinh(3)]), 1)], Spec.for_vectors(5, 2))
    np.testing.assert_allclose(items.ravel(), [63.75, 255, 127.5, 255, 127.5], atol=1e-3)


def test_flattening_matches_gymnasium():
    space = spaces.Dict(
        a=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary((2, 2))]),
        b=spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[5, -2], [0, 1]]),
        c=spaces.Box(0, 9, (2, 3), "uint8"),
        d=spaces.Text(3),
        seed=0,
    )
    for observation in (space.sample() for _ in range(10)):
        expected = spaces.flatten(space, observation)
        np.testing.assert_array_equal(VectorEncoder(space).to_array(observation), expected)


@pytest.mark.parametrize(
    ("space", "value"),
    [
        (spaces.Discrete(3, start=1), 0),
        (spaces.Discrete(3), np.int64(3)),
        (spaces.Discrete(3), 0.5),
        (spaces.MultiDiscrete([2, 2]), [0, 2]),
        (spaces.MultiDiscrete([2, 2]), [0]),
        (spaces.Box(0, 1, (2,)), np.zeros(3)),
    ],
)
def test_value_outside_space_is_refused(space, value):
    with pytest.raises(UserError, match=r"observation\['cell'\] must be in"):
        VectorEncoder(spaces.Dict(cell=space)).to_array({"cell": value})


@pytest.mark.parametrize(
    ("shape", "channels"),
    [((6, 8), 1), ((6, 8, 3), 3), ((3, 6, 8), 3), ((4, 6, 8), 4), ((2, 6, 8, 3), 6)],
)
def test_image_encoding_pads_and_downscales(shape, channels):
    encoder = ImageEncoder(spaces.Box(0, 1, shape))
    assert encoder.shape == (6, 8, channels)
    expected = np.zeros((1, 7, 4, 7))
    expected[:, :6, :, :channels] = 255
    np.testing.assert_array_equal(encoder.encode([np.ones(shape)], Spec((7, 4, 7), 2)), expected)


@pytest.mark.parametrize("value", [256, -1, 0.5, np.nan])
def test_unrepresentable_pixel_is_refused(value):
    with pytest.raises(UserError, match="Correct the observation_space"):
        ImageEncoder(spaces.Box(0, 255, (6, 6), "uint8")).to_array(np.full((6, 6), value))
