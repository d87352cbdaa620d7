"""Image files as a network's input."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np

import hexrig
from hexrig import Array, UsageError
from hexrig_kernels.window import require_addressable

# How an image becomes an input's values: from 0 to 1, or with ImageNet's crop, mean and deviation.
Normalization = Literal["unit", "imagenet"]

# As ImageNet's networks were trained: the middle 7/8 of the shorter side, less each channel's mean, over its deviation.
_CROP = 224 / 256
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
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


def load_images(files: Sequence[Path], height: int, width: int, channels: int, normalize: Normalization) -> Array:
    """Scale and crop images to one size, and return them as (image, y, x, channel)."""
    require_addressable(images=4 * len(files) * height * width * channels)
    share = _CROP if normalize == "imagenet" else 1
    with hexrig.progress("Reading the images"):
        values = np.stack([_load(file, (width, height), channels, share) for file in files])
    return (values - _MEAN) / _DEVIATION if normalize == "imagenet" else values


def _load(path: Path, size: tuple[int, int], channels: int, share: float) -> Array:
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
    zoom = min(width / size[0], height / size[1]) * share
    left, top = (round(have - want * zoom) // 2 for have, want in zip((width, height), size, strict=True))
    box = (left, top, min(left + size[0] * zoom, width), min(top + size[1] * zoom, height))
    planes = [
        Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR, box) for plane in pixels.transpose(2, 0, 1)
    ]
    values = np.dstack([np.asarray(plane, np.float32) for plane in planes]) / np.float32(255 if is_bytes else 1)
    return np.broadcast_to(values, (*size[::-1], channels))
