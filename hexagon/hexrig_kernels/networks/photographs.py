"""Image files as a network's input."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import hexrig
from hexrig import Array, UsageError
from hexrig_kernels.window import require_addressable

# As ImageNet's networks were trained: the middle 7/8 of the shorter side, less each channel's mean, over its deviation.
_CROP = 224 / 256
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def image_files(path: Path) -> list[Path]:
    """One file, or a folder's images in the order of their names."""
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if hexrig.is_image(file) and not file.name.startswith("."))
    if not files:
        raise UsageError(f"There are no images in {path}.")
    return files


def load_images(files: Sequence[Path], height: int, width: int, channels: int, *, imagenet: bool) -> Array:
    """(image, y, x, channel), from 0 to 1 unless `imagenet` asks for that set's crop, mean and deviation."""
    require_addressable(images=4 * len(files) * height * width * channels)
    with hexrig.progress("Reading the images"):
        pixels = np.stack([_load(file, (width, height), channels, _CROP if imagenet else 1) for file in files])
    values = pixels.astype(np.float32) / np.float32(255)
    return (values - _MEAN) / _DEVIATION if imagenet else values


def _load(path: Path, size: tuple[int, int], channels: int, share: float) -> Array:
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I"):
                # Pillow would cut 16-bit greys off at 255.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert("L" if channels == 1 else "RGB")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise UsageError(f"Cannot read {path} as an image: {getattr(error, 'strerror', None) or error}.") from None
    zoom = min(image.width / size[0], image.height / size[1]) * share
    left, top = (round(have - want * zoom) // 2 for have, want in zip(image.size, size, strict=True))
    box = (left, top, min(left + size[0] * zoom, image.width), min(top + size[1] * zoom, image.height))
    return np.atleast_3d(np.asarray(image.resize(size, Image.Resampling.BILINEAR, box)))
