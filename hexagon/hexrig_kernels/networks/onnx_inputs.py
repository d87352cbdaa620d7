"""Users' files as the values of an ONNX model's inputs."""

import math
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import hexrig
from hexrig import Array, UsageError
from hexrig_kernels.networks import photographs
from hexrig_kernels.networks.idx import read_idx
from hexrig_kernels.window import require_addressable

Source = str | Path | Array
_RANDOM = re.compile(r"random(?::(\d+(?:x\d+)*))?")
_ARRAY_SUFFIXES = (".npy", ".mat", ".tmp")


@dataclass(frozen=True)
class Input:
    name: str
    declared: Sequence[int | None] | None  # None for what the model leaves open
    is_float: bool

    @property
    def has_open_batch(self) -> bool:
        return bool(self.declared) and self.declared[0] is None  # type: ignore[index]

    @property
    def one(self) -> list[int | None]:
        """The shape for one sample."""
        return [1, *(self.declared or [])[1:]] if self.has_open_batch else list(self.declared or [])

    @property
    def is_settled(self) -> bool:
        return self.declared is not None and None not in self.one

    def __str__(self) -> str:
        extents = ", ".join("?" if extent is None else str(extent) for extent in self.declared or [])
        return f"the input '{self.name}'" + ("" if self.declared is None else f" of shape ({extents})")


def load_input(wanted: Input, source: Source, count: int | None = None, *, imagenet: bool = False) -> Array:
    """The values, with a first axis for separate calls. Only the first `count` calls are read."""
    if isinstance(source, np.ndarray):
        array = source
    elif random := _RANDOM.fullmatch(str(source)):
        array = _random(wanted, random[1], count or 1)
    elif (path := Path(source).expanduser()).is_dir() or hexrig.is_image(path):
        return _as_calls(wanted, _images(wanted, photographs.image_files(path)[:count], imagenet), source)
    elif path.suffix.lower() in _ARRAY_SUFFIXES:
        array = hexrig.load_array(path)
    else:
        array = _pixels(wanted, read_idx(path)[:count], path)
    if imagenet:
        raise UsageError(f"normalize=imagenet is for image files, and {wanted} is not given as such.")
    return _as_calls(wanted, array, "the array" if isinstance(source, np.ndarray) else source)[:count]


def load_labels(path: Path) -> Array:
    labels = hexrig.load_array(path) if path.suffix.lower() in _ARRAY_SUFFIXES else read_idx(path)
    if labels.size != len(np.atleast_1d(labels)) or (labels % 1).any():
        raise UsageError(f"{path} must hold one whole number for each image, but its shape is {labels.shape}.")
    return labels.ravel().astype(np.int64)


def _random(wanted: Input, extents: str | None, count: int) -> Array:
    if not extents and not wanted.is_settled:
        raise UsageError(f"The model leaves extents of {wanted} open. Give it a file, or random:WxHxCxN.")
    shape = [*map(int, extents.split("x")[::-1])] if extents else [count, *filter(None, wanted.one)]
    require_addressable(input=4 * math.prod(shape))
    return np.random.default_rng(zlib.crc32(wanted.name.encode())).random(shape, np.float32)


def _images(wanted: Input, files: Sequence[Path], imagenet: bool) -> Array:
    shape = wanted.one
    channels_first = len(shape) in (3, 4) and shape[-3] in (1, 3)
    if not channels_first and (len(shape) not in (3, 4) or shape[-1] not in (1, 3)):
        raise UsageError(f"An image has 1 or 3 channels, a height and a width, unlike {wanted}.")
    channels, height, width = shape[-3:] if channels_first else (shape[-1], *shape[-3:-1])
    if imagenet and channels != 3:
        raise UsageError(f"normalize=imagenet needs 3 channels, unlike {wanted}.")
    if not height or not width:
        height, width = hexrig.load_array(files[0]).shape[:2]
    images = photographs.load_images(files, height, width, channels or 1, imagenet=imagenet)
    return images.transpose(0, 3, 1, 2) if channels_first else images


def _pixels(wanted: Input, images: Array, path: Path) -> Array:
    if images.ndim == 1:
        raise UsageError(f"{path} holds labels, not images.")
    values = images / np.float32(255) if images.dtype == np.uint8 else images
    if wanted.is_settled and [extent for extent in wanted.one[1:] if extent != 1] == [values[0].size]:
        return values.reshape(len(values), -1)
    return values


def _as_calls(wanted: Input, array: Array, source: object) -> Array:
    if not array.size and wanted.is_float:
        raise UsageError(f"{source} is empty.")
    if wanted.is_float:
        with np.errstate(over="ignore"):
            array = array.astype(np.float32, copy=False)
        if not np.isfinite(array).all():
            raise UsageError(f"{source} holds values that are infinite or NaN as float32.")
    if wanted.declared is None or not array.size:
        return array[None]
    # The array may have the model's rank, or lack its axes of extent 1, and it may have one more axis in front.
    one = wanted.one
    for axes in (range(len(one)), [axis for axis, extent in enumerate(one) if extent != 1]):
        extents = list(array.shape[array.ndim - len(axes) :] if array.ndim >= len(axes) else ())
        found = dict(zip(axes, extents, strict=False))
        if len(found) < len(axes):
            continue
        shape = [found.get(axis, 1) if extent is None else extent for axis, extent in enumerate(one)]
        # Along the first axis there may be several batches.
        fits = all(n % shape[0] == 0 if axis == 0 and len(one) > 1 else n == shape[axis] for axis, n in found.items())
        if fits and sum(extent > 1 for extent in array.shape[: array.ndim - len(axes)]) <= 1:
            return array.reshape(-1, *shape)
    raise UsageError(f"{source} has the shape {array.shape}, which does not fit {wanted}.")
