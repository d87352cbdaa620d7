"""Images as arrays of (height, width) or (height, width, channels). Bad files raise ValueError or OSError."""

import warnings
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hexrig.model.workload import Array

if TYPE_CHECKING:
    from PIL import Image, ImageFile

SUFFIXES = (".png", ".jpg", ".jpeg", ".pgm", ".ppm", ".bmp", ".gif", ".tif", ".tiff", ".webp")
# By content, since a .png is often a JPEG. Other decoders stay out: some of them start programs.
_DECODERS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP")
_DIRECT_MODES = ("L", "LA", "RGB", "RGBA", "I", "I;16", "I;16B", "F")
_JPEG_QUALITY = 99  # what Halide's own writer uses


def load(path: Path) -> Array:
    """The picture as a viewer shows it: upright, with a palette looked up, and with all its bits."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    try:
        # Pillow warns at 89 megapixels, which phones exceed, and refuses at twice that.
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path, formats=_DECODERS) as image,
        ):
            if _is_deep_colour(image):
                return _load_deep_colour(path, image)
            pixels = np.asarray(_as_values(ImageOps.exif_transpose(image)))
            return pixels.astype(np.uint16) if image.mode == "I" and image.format == "PPM" else pixels
    except UnidentifiedImageError as error:
        raise ValueError(f"it is not an image in one of the formats {', '.join(_DECODERS)}") from error
    except Image.DecompressionBombError as error:
        raise ValueError(f"the image is too large: {error}") from error
    except (SyntaxError, EOFError) as error:
        raise ValueError(f"the image is damaged ({error})") from error


def save(path: Path, pixels: Array) -> None:
    from PIL import Image

    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if pixels.ndim == 3 and pixels.dtype == np.uint16:
        _save_deep_colour(path, pixels)
    else:
        Image.fromarray(pixels).save(path, quality=_JPEG_QUALITY, compress_level=1)


def _as_values(image: "Image.Image") -> "Image.Image":
    if image.mode in _DIRECT_MODES:
        return image
    if image.mode == "1":
        return image.convert("L")
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _is_deep_colour(image: "ImageFile.ImageFile") -> bool:
    """Whether the file has several channels of 16 bits, which Pillow would cut to 8."""
    if image.mode not in ("RGB", "RGBA", "LA") or not image.tile:
        return False
    decoding = image.tile[0].args
    if image.format == "PPM":
        return isinstance(decoding, tuple) and decoding[-1] > 255
    return image.format != "BMP" and ";16" in str(decoding)


def _load_deep_colour(path: Path, image: "Image.Image") -> Array:
    import png

    if image.format != "PNG":
        raise ValueError("16-bit colour is read only from PNG; save it as PNG or .npy")
    try:
        with path.open("rb") as file:
            width, height, rows, _ = png.Reader(file=file).read()
            return np.array(list(rows), np.uint16).reshape(height, width, -1)
    except (png.Error, zlib.error) as error:
        raise ValueError(f"the image is damaged ({error})") from error


def _save_deep_colour(path: Path, pixels: Array) -> None:
    import png

    if path.suffix.lower() != ".png":
        raise ValueError("16-bit colour is written only as PNG")
    height, width, channels = pixels.shape
    writer = png.Writer(width, height, greyscale=channels < 3, alpha=channels in (2, 4), bitdepth=16, compression=1)
    with path.open("wb") as file:
        writer.write_packed(file, (row.astype(">u2").tobytes() for row in pixels))
