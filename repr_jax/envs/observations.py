"""Encoders from Gymnasium observations to arrays of the `Spec` that a run's tasks share.

An encoder has two stages. `to_array` converts one observation to an array of a fixed shape and
dtype, in the environment's process. `encode_arrays` scales and pads a batch of those.
"""

import abc
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from gymnasium import spaces
from PIL import Image

from repr_jax.utils.errors import UserError

if TYPE_CHECKING:  # An environment's subprocess does not need JAX.
    from repr_jax.data.specs import Spec

_MAX_BOUND = 100  # Larger bounds are rarely reached, so dividing by them would give tiny values.
_ASINH_RANGE = 3
_MAX_FLOAT32 = np.finfo(np.float32).max

type EntryPath = tuple[str | int, ...]
"""The keys and indices that select an entry of nested `Dict` and `Tuple` spaces."""
type Rescaling = tuple[int, float, float]
"""`(index, offset, scale)`: the flattened component `index` becomes `(value - offset) / scale`."""


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder(abc.ABC):
    """Converts elements of `space` to the network's inputs."""

    space: spaces.Space

    @property
    @abc.abstractmethod
    def shape(self) -> tuple[int, int, int]:
        """The `(H, W, C)` of one encoded observation, before padding or downscaling."""

    @property
    @abc.abstractmethod
    def array_space(self) -> spaces.Box:
        """Has the shape and dtype of the results of `to_array`."""

    @abc.abstractmethod
    def to_array(self, observation: Any) -> np.ndarray:
        """Returns a copy as an array. Raises `UserError` if it does not match `space`."""

    @abc.abstractmethod
    def encode_arrays(self, arrays: np.ndarray, spec: "Spec") -> np.ndarray:
        """Returns `[B, *spec.shape]` items. Raises `UserError` for a value with no encoding."""

    def encode(self, observations: Sequence[Any], spec: "Spec") -> np.ndarray:
        """Returns the `[B, *spec.shape]` items of B elements of `space`."""
        arrays = np.stack([self.to_array(observation) for observation in observations])
        return self.encode_arrays(arrays, spec)


@dataclasses.dataclass(frozen=True, eq=False)
class VectorEncoder(Encoder):
    """Flattens a space to float32 values that are nominally in 0..255, with zero at 127.5.

    A discrete entry becomes one-hot, and an entry of a custom space is omitted. A component with
    small bounds is divided by them, and any other is compressed with arcsinh. None is clipped.

    Attributes:
        rescalings: Applied first, in float64. These components' bounds are ignored.
    """

    rescalings: Sequence[Rescaling] = ()

    @property
    def shape(self) -> tuple[int, int, int]:
        return 1, 1, self.array_space.shape[0]

    @functools.cached_property
    def array_space(self) -> spaces.Box:
        boxes = [cast(spaces.Box, spaces.flatten_space(space)) for _, space in self._entries]
        low = np.concatenate([box.low for box in boxes], dtype=np.float64)
        high = np.concatenate([box.high for box in boxes], dtype=np.float64)
        return spaces.Box(low, high, dtype=np.float64)

    def to_array(self, observation: Any) -> np.ndarray:
        arrays = []
        for path, space, flatten in self._flatteners:
            value = observation
            try:
                for key in path:
                    value = value[key]
                arrays.append(flatten(value))
            except (LookupError, TypeError, ValueError) as error:
                name = format_entry_path(path)
                raise UserError(f"{name} must be in {space}, got {value!r}.") from error
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def encode_arrays(self, arrays: np.ndarray, spec: "Spec") -> np.ndarray:
        scaled = self.scale_arrays(arrays)
        encoded = np.full((len(arrays), *spec.shape), 127.5, np.float32)
        encoded[:, 0, 0, : arrays.shape[1]] += 127.5 * scaled
        return encoded

    def scale_arrays(self, arrays: np.ndarray) -> np.ndarray:
        """Maps `[B, D]` values to float32, nominally in -1..1. Raises `UserError` unless finite."""
        offsets, scales, is_bounded, bounds = self._scaling
        values = (arrays - offsets) / scales if self.rescalings else arrays
        is_valid = np.abs(values) <= _MAX_FLOAT32
        if not is_valid.all():
            row, index = np.argwhere(~is_valid)[0]
            raise UserError(
                f"{self._get_component_name(index)} is {arrays[row, index]}, and must be a finite"
                " float32."
            )
        values = values.astype(np.float32)
        return np.where(is_bounded, values / bounds, np.arcsinh(values) / _ASINH_RANGE)

    @functools.cached_property
    def _flatteners(self) -> list[tuple[EntryPath, spaces.Space, Callable[[Any], np.ndarray]]]:
        return [(path, space, _make_flattener(space)) for path, space in self._entries]

    @functools.cached_property
    def _entries(self) -> list[tuple[EntryPath, spaces.Space]]:
        return [entry for entry in list_entries(self.space) if not is_custom_space(entry[1])]

    @functools.cached_property
    def _scaling(self) -> tuple[np.ndarray, ...]:
        """Each component's offset, its scale, whether it has a usable bound, and that bound."""
        bounds = np.abs([self.array_space.low, self.array_space.high]).max(axis=0)
        is_bounded = (bounds > 0) & (bounds <= _MAX_BOUND)
        offsets, scales = np.zeros_like(bounds), np.ones_like(bounds)
        for index, offset, scale in self.rescalings:
            offsets[index], scales[index], is_bounded[index] = offset, scale, False
        return offsets, scales, is_bounded, np.where(is_bounded, bounds, 1).astype(np.float32)

    def _get_component_name(self, index: int) -> str:
        for path, space in self._entries:
            if index < spaces.flatdim(space):
                indices = np.unravel_index(index, space.shape) if space.shape else ()
                return format_entry_path((*path, *map(int, indices)))
            index -= spaces.flatdim(space)
        raise IndexError(index)


@dataclasses.dataclass(frozen=True, eq=False)
class ImageEncoder(Encoder):
    """Encodes a bounded `Box` of shape `[H, W]`, `[H, W, C]` or `[C, H, W]`, or a frame stack.

    The bounds are mapped to 0..255, and each axis is zero-padded or downscaled to the spec's.

    Attributes:
        clips: Whether a value outside the bounds is clipped, rather than an error.
    """

    space: spaces.Box
    clips: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        _, height, width, channels = _to_channels_last(self.space.low[None]).shape
        return height, width, channels

    @functools.cached_property
    def bounds(self) -> tuple[float, float]:
        """The values that are mapped to 0 and to 255."""
        return float(self.space.low.min()), float(self.space.high.max())

    @property
    def array_space(self) -> spaces.Box:
        return self.space

    def to_array(self, observation: Any) -> np.ndarray:
        image = np.asarray(observation)
        if image.shape != self.space.shape:
            raise UserError(f"observation has shape {image.shape}, expected {self.space.shape}.")
        if self.clips:
            return image.clip(*self.bounds).astype(self.space.dtype)
        if not self.can_represent(image):
            raise UserError(
                f"observation has {image.dtype} values from {image.min()} to {image.max()}, and"
                f" must be an image in {self.space}. Correct the observation_space."
            )
        return image.astype(self.space.dtype)

    def can_represent(self, images: np.ndarray) -> bool:
        """Returns whether all values are within `bounds`, and integers if those of `space` are."""
        low, high = self.bounds
        is_truncated = images.dtype.kind == "f" and self.space.low.dtype.kind != "f"
        tolerance = (high - low) / 510  # Rounding restores a value that is this close.
        return bool(
            low - tolerance < images.min()
            and images.max() < high + tolerance
            and not (is_truncated and (images % 1).any())
        )

    def encode_arrays(self, arrays: np.ndarray, spec: "Spec") -> np.ndarray:
        images = _to_channels_last(arrays)
        low, high = self.bounds
        if (low, high) != (0, 255):
            images = np.round((images - low) * (255 / (high - low)))
        images = images.astype(np.uint8)
        height, width = np.minimum(images.shape[1:3], spec.shape[:2]).tolist()
        encoded = np.zeros((len(images), *spec.shape), np.uint8)
        if (height, width) == images.shape[1:3]:
            encoded[:, :height, :width, : images.shape[3]] = images
            return encoded
        for index, channel in np.ndindex(len(images), images.shape[3]):
            plane = Image.fromarray(images[index, ..., channel])
            resized = plane.resize((width, height), Image.Resampling.BOX)
            encoded[index, :height, :width, channel] = np.asarray(resized)
        return encoded


def list_entries(
    space: spaces.Space, path: EntryPath = ()
) -> Iterator[tuple[EntryPath, spaces.Space]]:
    """Yields the leaves of nested `Dict` and `Tuple` spaces, in the order of `spaces.flatten`."""
    if isinstance(space, spaces.Dict):
        for key, subspace in space.spaces.items():
            yield from list_entries(subspace, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, subspace in enumerate(space.spaces):
            yield from list_entries(subspace, (*path, index))
    else:
        yield path, space


def is_custom_space(space: spaces.Space) -> bool:
    """Returns whether Gymnasium defines no numeric representation of `space`."""
    return spaces.flatten.dispatch(type(space)) is spaces.flatten.dispatch(object)


def get_discrete_values(space: spaces.Discrete) -> range:
    """Returns the elements of `space`."""
    return range(int(space.start), int(space.start) + int(space.n))


def format_entry_path(path: EntryPath) -> str:
    """Returns an expression such as `observation['image'][0]`."""
    return "observation" + "".join(f"[{key!r}]" for key in path)


def _make_flattener(space: spaces.Space) -> Callable[[Any], np.ndarray]:
    """Returns a function that flattens an element of the leaf `space` to float64.

    `spaces.flatten` would cast a `Box` element to the declared dtype, which may be the narrower
    one, and would accept a discrete value below `start`.
    """
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        shape = space.shape
        return lambda value: np.array(value, np.float64).reshape(shape).ravel()
    if isinstance(space, spaces.Discrete):
        return functools.partial(_encode_one_hot, get_discrete_values(space))
    if isinstance(space, spaces.MultiDiscrete):
        stops = np.add(space.start, space.nvec, dtype=np.int64)
        ranges = list(map(range, space.start.flat, stops.flat))
        return lambda value: np.concatenate(
            [_encode_one_hot(*pair) for pair in zip(ranges, np.ravel(value).tolist(), strict=True)]
        )
    return lambda value: np.asarray(spaces.flatten(space, value), np.float64)


def _encode_one_hot(values: range, value: Any) -> np.ndarray:
    one_hot = np.zeros(len(values))
    one_hot[values.index(value if type(value) is int else np.asarray(value).item())] = 1
    return one_hot


def _to_channels_last(images: np.ndarray) -> np.ndarray:
    """Converts a batch to `[B, H, W, C]`. A frame-stack axis is merged into the channels."""
    if images.ndim == 3:
        return images[..., None]
    if images.ndim == 5:
        frames = [_to_channels_last(frame) for frame in images.swapaxes(0, 1)]
        return np.concatenate(frames, axis=-1)
    _, first_dim, middle_dim, last_dim = images.shape
    is_channels_first = first_dim != middle_dim and (middle_dim == last_dim or first_dim < last_dim)
    return np.moveaxis(images, 1, -1) if is_channels_first else images
