"""Image files as a network's input."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import hexrig
from hexrig import Array, UsageError
from hexrig_kernels.networks.data.preprocessing import WHITE, Preprocessing
from hexrig_kernels.window import require_addressable

# ITU-R 601's shares of red, green and blue in grey, which Pillow uses too.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Filters overshoot black and white a little. Values further out are on some other scale.
_OVERSHOOT = 0.5


def holds_images(path: Path) -> bool:
    """Whether the path names an image or a folder, rather than a file of numbers."""
    return path.is_dir() or hexrig.is_image(path)


def image_files(path: Path) -> list[Path]:
    """List one file, or a folder's images in the order of their names."""
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if hexrig.is_image(file) and not file.name.startswith("."))
    if not files:
        raise UsageError(f"There are no images in {path}.")
    return files


def load_images(files: Sequence[Path], height: int, width: int, channels: int, how: Preprocessing) -> Array:
    """Bring images to one size, and return them as (image, y, x, channel), with white at 255."""
    require_addressable(images=4 * len(files) * height * width * channels)
    with hexrig.progress("Reading the images"):
        values = np.stack([_load(file, (width, height), channels, how) for file in files])
    return values[..., ::-1] if how.channel_order == "bgr" else values


def _load(path: Path, size: tuple[int, int], channels: int, how: Preprocessing) -> Array:
    from PIL import Image

    picture = hexrig.load_image(path)
    # Bytes are scaled as bytes, as they are when networks are trained. Deeper images keep their precision.
    is_bytes = picture.pixels.dtype == np.uint8 and picture.full_scale == 255
    pixels = np.atleast_3d(picture.pixels if is_bytes else picture.fractions())
    pixels = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]  # without alpha
    if not is_bytes and not -_OVERSHOOT <= pixels.min() <= pixels.max() <= 1 + _OVERSHOOT:
        raise UsageError(
            f"{path} runs from {pixels.min():g} to {pixels.max():g}, where black is 0 and white is 1. "
            "Give values on another scale as a .npy file."
        )
    if channels == 1 and pixels.shape[2] == 3:
        pixels = np.atleast_3d(np.asarray(Image.fromarray(pixels).convert("L")) if is_bytes else pixels @ _LUMA)
    height, width, _ = pixels.shape
    box, inner = (0.0, 0.0, float(width), float(height)), size
    if how.fit in (None, "crop"):
        zoom = min(width / size[0], height / size[1]) * how.share
        left, top = (round(have - want * zoom) // 2 for have, want in zip((width, height), size, strict=True))
        box = (left, top, min(left + size[0] * zoom, width), min(top + size[1] * zoom, height))
    elif how.fit == "letterbox":
        zoom = max(width / size[0], height / size[1])
        inner = max(round(width / zoom), 1), max(round(height / zoom), 1)
    planes = [
        Image.fromarray(plane).resize(inner, Image.Resampling.BILINEAR, box) for plane in pixels.transpose(2, 0, 1)
    ]
    values = np.full((*size[::-1], channels), how.letterbox_fill or 0, np.float32)
    left, top = ((whole - part) // 2 for whole, part in zip(size, inner, strict=True))
    picture_area = values[top : top + inner[1], left : left + inner[0]]
    picture_area[...] = np.dstack([np.asarray(plane, np.float32) for plane in planes]) * (1 if is_bytes else WHITE)
    return values
