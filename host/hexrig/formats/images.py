"""Images as arrays of (height, width) or (height, width, channels). Bad files raise ValueError or OSError.

Pillow rescales or narrows samples that are not 8 bits wide, so those files get readers that keep their values.
"""

import math
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hexrig.model.layouts import MOST_CHANNELS
from hexrig.model.workload import Array

if TYPE_CHECKING:
    from PIL import ImageFile

SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".pbm", ".pgm", ".ppm", ".pnm"),
    *(".bmp", ".gif", ".tif", ".tiff", ".webp"),
)
# By content, since a .png is often a JPEG. Other decoders stay out: some of them start programs.
_DECODERS = ("PNG", "JPEG", "PPM", "BMP", "GIF", "TIFF", "WEBP")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TIFF_SUFFIXES = (".tif", ".tiff")
_PNG_DEPTH_OFFSET = 24
_ORIENTATION_TAG = 0x0112
_MOST_TIFF_BYTES = 1 << 31
_JPEG_QUALITY = 99  # what Halide's own writer uses


@dataclass(frozen=True)
class Picture:
    """An image's values as its file holds them, and the value that stands for white, such as 255, 1023 or 1.0."""

    pixels: Array
    full_scale: float

    def fractions(self) -> Array:
        """The pixels as float32, with black at 0 and white at 1."""
        return self.pixels.astype(np.float32) / np.float32(self.full_scale)


def load(path: Path) -> Picture:
    """Read an image with its true type and values. It is turned upright, and a palette is looked up."""
    from PIL import Image, UnidentifiedImageError

    with path.open("rb") as file:
        start = file.read(_PNG_DEPTH_OFFSET + 1)
    if start.startswith(_TIFF_STARTS) and (picture := _load_tiff(path)):
        return picture
    try:
        # Pillow warns at 89 megapixels, which phones exceed, and refuses at twice that.
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            path.open("rb") as file,  # given a name, Pillow maps a turned TIFF with its sides swapped
            Image.open(file, formats=_DECODERS) as image,
        ):
            if re.match(b"P[2356]", start):
                return _load_netpbm(path, image, plain=start[:2] in (b"P2", b"P3"))
            image.load()  # a TIFF is turned upright here, and loses its tag
            picture = _load_png(path, image, start[-1]) if image.format == "PNG" else _decoded(image)
            return Picture(_upright(picture.pixels, image.getexif().get(_ORIENTATION_TAG)), picture.full_scale)
    except UnidentifiedImageError as error:
        raise ValueError(f"it is not an image in one of the formats {', '.join(_DECODERS)}") from error
    except Image.DecompressionBombError as error:
        raise ValueError(f"the image is too large: {error}") from error
    except (SyntaxError, EOFError) as error:
        raise ValueError(f"the image is damaged ({error})") from error


def as_pixels(array: Array, suffix: str) -> tuple[Array, str]:
    """An output as an image that this format holds, and a few words if its values had to be scaled for that."""
    array, suffix = np.atleast_2d(array), suffix.lower()
    while array.ndim > 3 and len(array) == 1:
        array = array[0]
    if array.ndim == 3 and len(array) <= MOST_CHANNELS and (array.shape[2] > MOST_CHANNELS or len(array) == 3):
        array = array.transpose(1, 2, 0)
    if array.ndim > 3 or (array.ndim == 3 and array.shape[2] > MOST_CHANNELS):
        raise ValueError("an image has a width, a height and up to four channels")
    if array.dtype == bool:
        return array * np.uint8(255), ""
    if array.dtype == np.uint8 or suffix in _TIFF_SUFFIXES:
        return array, ""
    is_grey = array.ndim == 2 or array.shape[2] == 1
    widest = np.uint16 if suffix == ".png" or (is_grey and suffix in (".pgm", ".pnm")) else np.uint8
    white = np.iinfo(widest).max
    if array.dtype.kind == "f":
        scaled = np.rint(np.nan_to_num(array.astype(np.float64)).clip(0, 1) * white)
        return scaled.astype(widest), f"0 to 1 as 0 to {white}, and other values clipped"
    if array.min() < 0 or array.max() > white:
        raise ValueError(f"it holds values from 0 to {white}, but these run from {array.min()} to {array.max()}")
    return array.astype(widest), ""


def save(path: Path, pixels: Array) -> None:
    """Write an image in the format of the path's suffix."""
    from PIL import Image

    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[..., 0]
    if path.suffix.lower() in _TIFF_SUFFIXES:
        import tifffile

        is_colour = pixels.ndim == 3 and pixels.shape[2] > 2
        tifffile.imwrite(
            path,
            pixels,
            photometric="rgb" if is_colour else "minisblack",
            planarconfig="contig" if pixels.ndim == 3 else None,
        )
    elif pixels.ndim == 3 and pixels.dtype == np.uint16:
        import imagecodecs

        if path.suffix.lower() != ".png":
            raise ValueError("16-bit colour is written only as PNG")
        path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), level=1))
    else:
        Image.fromarray(pixels).save(path, quality=_JPEG_QUALITY, compress_level=1)


def _decoded(image: "ImageFile.ImageFile") -> Picture:
    if image.mode == "1":
        return Picture(np.asarray(image, bool).astype(np.uint8), 1)
    direct = image.mode in ("L", "LA", "RGB", "RGBA", "I;16", "F")
    pixels = np.asarray(image if direct else image.convert("RGBA" if image.has_transparency_data else "RGB"))
    return Picture(pixels, _full_scale(pixels, 8 * pixels.itemsize))


def _full_scale(pixels: Array, bits: int) -> float:
    if pixels.dtype.kind == "f":
        return 1.0
    largest = (1 << bits - (pixels.dtype.kind == "i")) - 1
    if bits <= 16:
        return largest
    # Wider integers are mostly a container for 8-bit or 16-bit data, which would be black on the type's own scale.
    brightest = pixels.max()
    return next(scale for scale in (255, 65535, largest) if brightest <= scale)


def _upright(pixels: Array, orientation: int | None) -> Array:
    """Undo one of the eight turns and flips of Exif and TIFF."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _load_png(path: Path, image: "ImageFile.ImageFile", bits: int) -> Picture:
    white = (1 << bits) - 1
    if image.mode == "L" and bits < 8:
        return Picture(np.asarray(image) // np.uint8(255 // white), white)
    if bits < 16 or image.mode == "I;16":
        return _decoded(image)
    import imagecodecs

    try:
        pixels = imagecodecs.png_decode(path.read_bytes())
    except imagecodecs.PngError as error:
        raise ValueError(f"the image is damaged ({error})") from error
    # The decoder would turn a colour that is marked as transparent into a fourth channel.
    return Picture(pixels[..., : len(image.getbands())], white)


def _load_netpbm(path: Path, image: "ImageFile.ImageFile", *, plain: bool) -> Picture:
    """Pillow has read the header, and names the maximum unless it is that of the type."""
    _, _, offset, decoding = image.tile[0]
    white = decoding[-1] if isinstance(decoding, tuple) else 65535 if image.mode == "I" else 255
    dtype = np.dtype(">u2" if white > 255 else "u1")
    count = image.height * image.width * len(image.getbands())
    if plain:
        text = re.sub(rb"#[^\r\n]*", b"", path.read_bytes()[offset:])
        if re.search(rb"[^\d\s]", text):
            raise ValueError("its values are not all whole numbers from 0 up")
        values = np.fromstring(text.strip(), np.float64, sep=" ")[:count]
    else:
        values = np.fromfile(path, dtype, count, offset=offset)
    if values.size < count:
        raise ValueError(f"it holds {values.size:,} of the {count:,} values that its header promises")
    if values.max() > white:
        raise ValueError(f"it holds the value {values.max():.0f}, above the maximum of {white} in its header")
    shape = (image.height, image.width, 3) if image.mode == "RGB" else (image.height, image.width)
    return Picture(values.astype(dtype.newbyteorder("=")).reshape(shape), white)


def _load_tiff(path: Path) -> Picture | None:
    """The first page. None leaves it to Pillow, which converts palettes and the other colour spaces."""
    import tifffile

    kinds = tifffile.PHOTOMETRIC
    try:
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            if page.photometric not in (kinds.MINISWHITE, kinds.MINISBLACK, kinds.RGB, kinds.CFA):
                if page.bitspersample > 8:
                    raise ValueError("with more than 8 bits, only grey and RGB are read")
                return None
            if not 0 < page.nbytes <= _MOST_TIFF_BYTES or page.imagedepth > 1:
                raise ValueError("it is empty, a volume, or larger than 2 GiB")
            if len(page.dataoffsets) < math.prod(page.chunked):  # tifffile would fill the gaps with zeros
                raise ValueError("some of its strips are missing")
            pixels = page.asarray()
            orientation = page.tags.valueof(_ORIENTATION_TAG)
            white = _full_scale(pixels, page.bitspersample)
    except Exception as error:  # a damaged tag can raise any type, and each codec has its own
        raise ValueError(f"this TIFF cannot be decoded ({error})") from error
    pixels = np.moveaxis(pixels, 0, -1) if page.axes.startswith("S") else pixels
    pixels = pixels.astype(np.uint8) if pixels.dtype == bool else pixels
    if page.photometric == kinds.MINISWHITE and pixels.dtype.kind == "u" and page.bitspersample <= 8:
        pixels = np.uint8(white) - pixels  # scans and faxes store ink, not light
    return Picture(_upright(pixels, orientation), white)
