"""From a picture to a model's pixels: decode, turn upright, resize, crop and normalise."""

import math
import warnings
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from glassformer.errors import ConfigError, InputError, warn
from glassformer.media.files import MediaFile, needing, opened, size_of, unreadable

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_PIXELS, MOST_BYTES = 120_000_000, 500_000_000
# Not all that Pillow opens: for some it would run another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF", "PPM")
_LISTED = "JPEG, PNG, WebP, AVIF, GIF, BMP, TIFF or PPM"


@dataclass(frozen=True, kw_only=True)
class ImageSettings:
    side: int  # of the square that the model reads
    crop: bool = False  # whether that is cut from the middle of a larger picture
    resize: Literal["square", "short_side", "none"] = "square"
    resize_to: int
    resample: int = 2  # Pillow's number for the filter: 2 is bilinear, and 3 bicubic
    scale: float = 1 / 255  # a pixel becomes (byte × scale − mean) / std
    mean: tuple[float, ...]  # for each channel: one for grey, or three
    std: tuple[float, ...]

    def __post_init__(self) -> None:
        if not (0 < self.side <= 2**14 and 0 < self.resize_to <= 2**14):
            raise ConfigError(f"A picture's side must be from 1 to {2**14:,} pixels.")
        if self.resize != "none" and self.resize_to < self.side:
            raise ConfigError(f"A crop of {self.side} does not fit a size of {self.resize_to}.")
        if not 0 <= self.resample <= 5:
            raise ConfigError(f"resample must be from 0 to 5, not {self.resample}.")
        if len(self.mean) not in (1, 3) or len(self.std) != len(self.mean):
            raise ConfigError("A picture needs a mean and a std for each of 1 or 3 channels.")
        if not (all(map(math.isfinite, (self.scale, *self.mean, *self.std))) and all(self.std)):
            raise ConfigError("A picture's scale, mean and std must be finite, and std not 0.")


def load_image(source: Any, settings: ImageSettings) -> NDArray[np.uint8]:
    """(side, side, channels): the picture as the model sees it, before normalising.

    `source` is a path, a file's bytes, a PIL image or an array.
    """
    with needing("image"):
        from PIL.Image import Image

    if isinstance(source, str | PathLike | bytes):
        image, name = _decoded(source)
    else:
        name = "The picture"
        image = source if isinstance(source, Image) else _from_array(source)
        image = _upright(image, name)
    image = _opaque(_in_bytes(image, name)).convert("RGB" if len(settings.mean) == 3 else "L")
    return np.array(_fitted(image, settings, name)).reshape(settings.side, settings.side, -1)


def normalised(picture: NDArray[np.uint8], settings: ImageSettings) -> NDArray[np.float32]:
    """(channels, side, side)"""
    pixels = (picture * settings.scale - np.array(settings.mean)) / np.array(settings.std)
    return np.ascontiguousarray(pixels.transpose(2, 0, 1), dtype=np.float32)


def _decoded(source: MediaFile) -> tuple["Image", str]:
    from PIL import Image, UnidentifiedImageError

    with opened(source, "The picture") as (file, name):
        if size_of(file) > MOST_BYTES:
            raise InputError(f"{name} is larger than {MOST_BYTES // 10**6} MB. Make it smaller.")
        try:
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                image = Image.open(file, formats=_FORMATS)  # reads only the header
        except Image.DecompressionBombError as error:
            raise _too_large(name) from error
        except UnidentifiedImageError as error:
            raise unreadable(file, name, _LISTED) from error
        except Exception as error:  # each decoder has its own exceptions
            raise _damaged(name, error) from error
        return _upright(image, name), name


def _upright(image: "Image", name: str) -> "Image":
    """Decoded, and turned as its EXIF data say."""
    from PIL import ImageOps

    if image.width * image.height > MOST_PIXELS:
        raise _too_large(name)
    if not image.width * image.height:
        raise InputError(f"{name} is empty.")
    try:
        # A phone's MPO is one photo, with a preview or a depth map behind it.
        has_frames = getattr(image, "is_animated", False) and image.format != "MPO"
        upright = ImageOps.exif_transpose(image)
    except Exception as error:
        raise _damaged(name, error) from error
    if has_frames:
        warn(f"{name} has several frames or pages. The model sees only one.")
    return upright


def _too_large(name: str) -> InputError:
    return InputError(f"{name} has more than {MOST_PIXELS:,} pixels. Make it smaller.")


def _damaged(name: str, error: Exception) -> InputError:
    return InputError(f"{name} is damaged ({str(error)[:100] or type(error).__name__}).")


def _from_array(source: Any) -> "Image":
    from PIL import Image

    expected = "A picture is a path, a file's bytes, a PIL image, or an array of (height, width)"
    expected += " or (height, width, 1 to 4 channels)"
    try:
        array = np.asarray(source)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{expected}.") from error
    if array.ndim == 3 and array.shape[0] <= 4 < array.shape[2]:  # torch's order
        array = array.transpose(1, 2, 0)
    fits = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if not (fits and array.size and array.dtype.kind in "buif"):
        raise InputError(f"{expected}, not {type(source).__name__} of shape {array.shape}.")
    if array.shape[0] * array.shape[1] > MOST_PIXELS:
        raise _too_large("The picture")
    array = array[..., 0] if array.shape[2:] == (1,) else array
    white = 1 if array.dtype.kind in "bf" else 65535 if array.dtype == np.uint16 else 255
    return Image.fromarray(_bytes_of(array, white, "The picture"))


def _in_bytes(image: "Image", name: str) -> "Image":
    """Pillow would clip deep greys at 255, and not scale them."""
    from PIL import Image

    if image.mode != "F" and not image.mode.startswith("I"):
        return image
    return Image.fromarray(_bytes_of(np.asarray(image), 1 if image.mode == "F" else 65535, name))


def _bytes_of(values: NDArray[Any], white: int, name: str) -> NDArray[np.uint8]:
    if not 0 <= values.min() <= values.max() <= white:
        raise InputError(
            f"{name} has values from {values.min():g} to {values.max():g}, "
            f"and those of its type, {values.dtype}, must be from 0 to {white:,}."
        )
    scaled = values if white == 255 else np.rint(values * np.float32(255 / white))
    return scaled.astype(np.uint8)


def _opaque(image: "Image") -> "Image":
    """On white, as a viewer shows it. What lies under a transparent pixel is arbitrary."""
    from PIL import Image

    if not image.has_transparency_data:
        return image
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))


def _fitted(image: "Image", settings: ImageSettings, name: str) -> "Image":
    size, side, given = settings.resize_to, settings.side, f"{image.width} × {image.height}"
    if settings.resize == "square":
        image = image.resize((size, size), settings.resample)
    elif settings.resize == "short_side":
        width, height = (size * one // min(image.size) for one in image.size)
        if width * height > MOST_PIXELS:
            raise InputError(
                f"{name} is {given}: so narrow that it would have more than {MOST_PIXELS:,} "
                f"pixels with a short side of {size}. Crop it."
            )
        image = image.resize((width, height), settings.resample)
    elif min(image.size) < side or (max(image.size) > side and not settings.crop):
        raise InputError(f"{name} is {given}. This model does not resize, and needs {side} a side.")
    left, top = ((one - side) // 2 for one in image.size)
    return image.crop((left, top, left + side, top + side))
