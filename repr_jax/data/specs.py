"""The input and output specification that the tasks of a sequence share."""

import dataclasses
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np

from repr_jax.utils.types import PRNGKey


@dataclasses.dataclass(frozen=True)
class Spec:
    """The items and outputs of every task in a sequence. Items have values in [0, 255].

    Attributes:
        shape: (H, W, C) of one item.
        outputs: The number of actions or classes.
        history: The number of consecutive frames in the channel axis, oldest first.
        binary: Whether every value is 0 or 255.
        labelled: Whether real items have class labels and a validation split.
        dtype: "uint8" for images, or "float32" for vectors.
    """

    shape: tuple[int, int, int]
    outputs: int
    history: int = 1
    binary: bool = False
    labelled: bool = False
    dtype: str = "uint8"

    @classmethod
    def for_vectors(cls, size: int, outputs: int, labelled: bool = False) -> Self:
        """Returns the spec of float32 vectors, which are items of shape (1, 1, `size`)."""
        return cls((1, 1, size), outputs, labelled=labelled, dtype="float32")

    @property
    def is_image(self) -> bool:
        """Whether items are images rather than vectors."""
        return self.dtype == "uint8"

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        """(H, W, C / history)."""
        height, width, channels = self.shape
        return height, width, channels // self.history

    def zeros(self, count: int) -> jax.Array:
        """Returns [count, H, W, C] zeros with the dtype of real items."""
        return jnp.zeros((count, *self.shape), self.dtype)

    def to_rgb(self, item: np.ndarray) -> np.ndarray:
        """Renders the newest frame of an image.

        Args:
            item: [H, W, C] uint8.

        Returns:
            [H, W, 3] uint8. A frame that is neither greyscale nor RGB gets one colour per channel.
        """
        frame = np.asarray(item)[..., -self.frame_shape[-1] :]
        if frame.shape[-1] in (1, 3):
            return np.broadcast_to(frame, (*frame.shape[:2], 3))
        import matplotlib  # Slow to import, and unused by the rest of this layer.

        colours = matplotlib.colormaps["tab10"](np.arange(frame.shape[-1]) % 10)[:, :3]
        return np.clip(frame @ colours, 0, 255).astype(np.uint8)

    def as_items(self, pixels: jax.Array, key: PRNGKey) -> jax.Array:
        """Converts a generator's output to the dtype and the value set of real items.

        Args:
            pixels: [B, H, W, C] floats on a scale of 0 to 255.
            key: The key with which binary items are sampled.

        Returns:
            [B, H, W, C] items. Images are clipped and rounded.
        """
        if not self.is_image:
            return pixels.astype(self.dtype)
        if self.binary:
            # An intermediate value is an object's probability, and occurs in no real state.
            pixels = 255 * jax.random.bernoulli(key, pixels / 255)
        return jnp.round(jnp.clip(pixels, 0, 255)).astype(jnp.uint8)


@dataclasses.dataclass(frozen=True)
class TableSpec(Spec):
    """The spec of rows that a generator sees rescaled.

    Attributes:
        task_ranges: [tasks, C, 2]. Each input's low and high value over the tasks up to each one,
            which that task's generator sees as 0 and 255.
    """

    task_ranges: tuple[tuple[tuple[int, int], ...], ...] = ()
