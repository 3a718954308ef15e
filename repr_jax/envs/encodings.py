"""The choice of a task's encoder, from its observation space and a sample of its observations."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from gymnasium import spaces

from repr_jax.envs.observations import Encoder, ImageEncoder, Rescaling, VectorEncoder

_MIN_GRID_SIDE = 5
_MIN_PICTURE_SIDE = 20
_MIN_PICTURE_CONTRAST = 32  # Of 255. A symbolic grid, such as MiniGrid's, has only small values.
_FLOAT_IMAGE_BOUNDS = ((0, 1), (-1, 1), (0, 255))
_MIN_SCALED_RANGE = 1 / 32  # A component that varies by less, in -1..1, is rescaled.
_MAX_BOUND_EXCESS = 4  # A component that exceeds its bound by a larger factor is rescaled.
_MIN_OFFSET_EPISODES = 4  # An offset fitted to fewer would reveal their values.


@dataclasses.dataclass(frozen=True)
class Encoding:
    """How a task's observations are encoded. A run stores it, so that its inputs never change.

    Attributes:
        is_image: Whether observations are quantized to uint8.
        is_lossy: Whether images may be clipped, and downscaled to any size, as in formats 1 and 2.
        rescalings: See `VectorEncoder`.
    """

    is_image: bool
    is_lossy: bool = False
    rescalings: Sequence[Rescaling] = ()

    def make_encoder(self, space: spaces.Space) -> Encoder:
        """Returns the encoder of `space`."""
        if self.is_image and isinstance(space, spaces.Box):
            return ImageEncoder(space, self.is_lossy)
        return VectorEncoder(space, self.rescalings)


def choose_encoding(
    space: spaces.Space, episodes: Sequence[np.ndarray], prefers_image: bool
) -> Encoding:
    """Chooses an encoding that preserves the information in the observations.

    Args:
        space: The observation space.
        episodes: The `[T, D]` finite observations of each, from `VectorEncoder.to_array`.
        prefers_image: Whether a grid that uint8 represents exactly is an image, whatever its size.

    Returns:
        An image encoding for a picture or such a grid, and otherwise a vector encoding.
    """
    if isinstance(space, spaces.Box) and _is_image(space, np.concatenate(episodes), prefers_image):
        return Encoding(is_image=True)
    return Encoding(is_image=False, rescalings=_fit_rescalings(VectorEncoder(space), episodes))


def can_downscale(encoder: ImageEncoder) -> bool:
    """Returns whether the values are intensities, which can be averaged, rather than symbols."""
    return encoder.space.low.dtype.kind == "f" or encoder.bounds == (0, 255)


def _is_image(space: spaces.Box, samples: np.ndarray, prefers_image: bool) -> bool:
    if not 2 <= len(space.shape) <= 4:
        return False
    encoder = ImageEncoder(space)
    (height, width, channels), (low, high) = encoder.shape, encoder.bounds
    is_float = space.low.dtype.kind == "f"
    if is_float:
        is_uniform = (space.low == low).all() and (space.high == high).all()
        has_image_bounds = is_uniform and (low, high) in _FLOAT_IMAGE_BOUNDS
    else:
        has_image_bounds = 0 < high - low <= 255
    if min(height, width) < _MIN_GRID_SIDE or not has_image_bounds:
        return False
    if not encoder.can_represent(samples):
        return False
    levels = (samples - low) * (255 / (high - low))
    is_exact = not is_float or np.allclose(levels, levels.round(), rtol=0, atol=1e-4)
    is_large = min(height, width) >= _MIN_PICTURE_SIDE
    has_colour_axis = len(space.shape) > 2 and (channels == 1 or channels % 3 == 0)
    has_contrast = np.ptp(levels) >= _MIN_PICTURE_CONTRAST
    if is_exact and prefers_image and (not is_float or has_contrast or is_large):
        return True
    return bool(
        is_large and has_contrast and can_downscale(encoder) and (is_exact or has_colour_axis)
    )


def _fit_rescalings(encoder: VectorEncoder, episodes: Sequence[np.ndarray]) -> list[Rescaling]:
    """Rescales the components whose variation the default scaling would lose or exaggerate.

    A scale is a power of two, and an offset is a multiple of it, so both are coarse statistics.
    """
    box, samples = encoder.array_space, np.concatenate(episodes)
    # Zeros are often padding, which would hide a large offset.
    is_common = sum(episode.any(axis=0) for episode in episodes) >= _MIN_OFFSET_EPISODES
    nonzero = np.ma.masked_where((samples == 0) & is_common, samples)
    ranges = np.array([nonzero.min(axis=0).filled(0), nonzero.max(axis=0).filled(0)])
    has_finite_bounds = np.abs([box.low, box.high]).max(axis=0) < np.finfo(np.float32).max
    declared = np.where(has_finite_bounds, [box.low, box.high], 0)
    for fallback in ([samples.min(axis=0), samples.max(axis=0)], declared):
        ranges = np.where(ranges[0] == ranges[1], fallback, ranges)
    scaled = encoder.scale_arrays(ranges)
    is_narrow = scaled[1] - scaled[0] < _MIN_SCALED_RANGE
    exceeds_bounds = np.abs(ranges).max(axis=0) > _MAX_BOUND_EXCESS * np.abs(declared).max(axis=0)
    is_rescaled = (ranges[0] < ranges[1]) & (is_narrow | (has_finite_bounds & exceeds_bounds))
    rescalings = []
    for index in np.flatnonzero(is_rescaled).tolist():
        low, high = ranges[:, index]
        scale = float(2 ** np.ceil(np.log2(high - low)))
        rescalings.append((index, round((low + high) / 2 / scale) * scale, scale))
    return rescalings
