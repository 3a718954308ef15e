"""Conversion of images of any size and mode to the network's input shape."""

import dataclasses

import numpy as np
from PIL import Image, ImageOps

from repr_jax.utils.errors import UserError

_MAX_GIB = 8


@dataclasses.dataclass(frozen=True)
class ImageFormat:
    """A square uint8 image shape, and the conversions to it.

    Attributes:
        size: The height and width.
        channels: 1 for greyscale or 3 for RGB.
        pad: Whether an image no larger than `size` is centred on black instead of upscaled.
    """

    size: int
    channels: int
    pad: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        """`(size, size, channels)`."""
        return self.size, self.size, self.channels

    def check_memory(self, image_count: int, source: str) -> None:
        """Raises a `UserError` that names `source` if `image_count` images exceed the limit."""
        byte_count = image_count * self.size**2 * self.channels
        check_byte_count(byte_count, f"{source}, at data.size={self.size},")

    def allocate_batch(self, image_count: int, source: str) -> np.ndarray:
        """Returns `[image_count, *shape]` uint8 zeros, after `check_memory`."""
        self.check_memory(image_count, source)
        return np.zeros((image_count, *self.shape), np.uint8)

    def convert_image(self, image: Image.Image) -> np.ndarray:
        """Applies the EXIF orientation, composites any alpha on white, and pads or resizes.

        Args:
            image: An image with up to 16 bits per channel.

        Returns:
            A uint8 array of `shape`.

        Raises:
            ValueError: If the image has 32-bit pixels.
        """
        # Pillow's `convert` would clip 16-bit values at 255. It opens a 16-bit PGM in mode "I".
        is_16_bit = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
        image = ImageOps.exif_transpose(image)
        if is_16_bit:
            image = Image.fromarray(np.round(np.asarray(image) / 257).astype(np.uint8))
        if image.mode in ("I", "F"):
            raise ValueError("its pixels have 32 bits and no fixed range; save it with 8 or 16")
        if image.has_transparency_data:
            background = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(background, image.convert("RGBA"))
        image = image.convert("L" if self.channels == 1 else "RGB")
        if self.pad and max(image.size) <= self.size:
            left, top = (-((self.size - side) // 2) for side in image.size)
            image = image.crop((left, top, left + self.size, top + self.size))
        image = image.resize((self.size, self.size), Image.Resampling.BICUBIC)
        return np.asarray(image).reshape(self.shape)

    def convert_array(self, array: np.ndarray) -> np.ndarray:
        """Converts one `[H, W, C]` uint8 image to `shape`."""
        return self.convert_image(Image.fromarray(array[..., 0] if array.shape[-1] == 1 else array))

    def convert_batch(self, images: np.ndarray, source: str) -> np.ndarray:
        """Converts `[N, H, W, C]` uint8 images to `[N, *shape]`. Errors name `source`."""
        if images.shape[1:] == self.shape:
            return images
        converted = self.allocate_batch(len(images), source)
        for index, image in enumerate(images):
            converted[index] = self.convert_array(image)
        return converted


def check_byte_count(byte_count: int, source: str) -> None:
    """Raises a `UserError` that names `source` if `byte_count` exceeds the limit for a data set."""
    gib = byte_count / 2**30
    if gib > _MAX_GIB:
        raise UserError(f"{source} takes {gib:,.1f} GiB, and the limit is {_MAX_GIB} GiB.")
