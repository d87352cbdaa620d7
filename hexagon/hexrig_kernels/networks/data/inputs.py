"""Users' files as the values of a model's inputs."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import hexrig
from hexrig import Array, UsageError
from hexrig_kernels.networks.data import photographs
from hexrig_kernels.networks.data.idx import read_idx
from hexrig_kernels.networks.data.preprocessing import Preprocessing
from hexrig_kernels.networks.graph.encoding import Encoding
from hexrig_kernels.networks.graph.quantization import Quantization
from hexrig_kernels.window import require_addressable

ARRAY_SUFFIXES = (".npy", ".mat", ".tmp")
# A quantised input's own range cuts off a few real values. If it cuts off more, they are on some other scale.
_RARELY = 0.05


@dataclass(frozen=True)
class Noise:
    """Random values that a workload drew itself."""

    values: Array


Source = str | Path | Array | Noise


@dataclass(frozen=True)
class Input:
    """One input, as the model declares it."""

    name: str
    declared: Sequence[int | None] | None  # None for what the model leaves open
    is_activation: bool = True  # or else it is a setting, such as a shape
    encoding: Encoding | None = None  # if the model takes integers
    # How the int8 network stores them. Of int32 and int64 it holds only this range.
    stored: Quantization | None = None

    @property
    def has_open_batch(self) -> bool:
        """Whether the model leaves the first extent open."""
        return bool(self.declared) and self.declared[0] is None  # type: ignore[index]

    @property
    def one(self) -> list[int | None]:
        """The shape for one sample."""
        return [1, *(self.declared or [])[1:]] if self.has_open_batch else list(self.declared or [])

    @property
    def is_settled(self) -> bool:
        """Whether the model gives every extent of one sample."""
        return self.declared is not None and None not in self.one

    def __str__(self) -> str:
        extents = ", ".join("?" if extent is None else str(extent) for extent in self.declared or [])
        return f"the input '{self.name}'" + ("" if self.declared is None else f" of shape ({extents})")


def is_noise(source: Source) -> bool:
    """Whether the values are random, and so say nothing about real inputs."""
    return isinstance(source, Noise) or (
        isinstance(source, str | Path) and hexrig.parse_random(str(source)) is not None
    )


def is_images(source: Source) -> bool:
    """Whether the source names an image or a folder of them."""
    return isinstance(source, str | Path) and photographs.holds_images(Path(source).expanduser())


def load_input(wanted: Input, source: Source, count: int | None = None, how: Preprocessing | None = None) -> Array:
    """Return an input's values, with a first axis for separate calls. Only the first `count` calls are read."""
    if not isinstance(source, str | Path):
        return _as_calls(wanted, source.values if isinstance(source, Noise) else np.asarray(source), "the array")[
            :count
        ]
    path = Path(source).expanduser()
    if random := hexrig.parse_random(str(source)):
        array = _random(wanted, random, count or 1)
    elif photographs.holds_images(path):
        array = _images(wanted, photographs.image_files(path)[:count], how or Preprocessing())
    elif path.suffix.lower() in ARRAY_SUFFIXES:
        array = hexrig.load_array(path)
    else:
        array = _pixels(wanted, read_idx(path)[:count], path)
    return _as_calls(wanted, array, source)[:count]


def _random(wanted: Input, asked: hexrig.RandomSpec, count: int) -> Array:
    if not asked.extents and not wanted.is_settled:
        raise UsageError(f"The model leaves extents of {wanted} open. Give it a file, or random:WxHxCxN.")
    shape = (
        hexrig.parse_extents(asked.extents, str(wanted))[::-1] if asked.extents else (count, *filter(None, wanted.one))
    )
    require_addressable(input=4 * math.prod(shape))
    shares = np.random.default_rng([zlib.crc32(wanted.name.encode()), asked.seed]).random(shape, np.float32)
    if asked.limits or not wanted.stored:
        return np.interp(shares, (0, 1), asked.limits).astype(np.float32) if asked.limits else shares
    # Nothing says what suits an input of int32 or int64, so it gets 0 and 1.
    return (
        np.asarray(np.interp(shares, (0, 1), wanted.stored.limits))
        if wanted.encoding and wanted.encoding.is_short
        else shares
    )


def channel_axis(wanted: Input) -> int:
    """Which axis of an input has an image's channels, counted from the end."""
    shape = wanted.one
    for axis in (-3, -1):
        if len(shape) in (3, 4) and shape[axis] in (1, 3):
            return axis
    raise UsageError(f"An image has 1 or 3 channels, a height and a width, unlike {wanted}.")


def _images(wanted: Input, files: Sequence[Path], how: Preprocessing) -> Array:
    shape, axis = wanted.one, channel_axis(wanted)
    channels, (height, width) = shape[axis] or 1, shape[-2:] if axis == -3 else shape[-3:-1]
    mean, deviation = (each.astype(np.float32) for each in how.levels(channels, wanted.encoding))
    if not height or not width:
        height, width = hexrig.load_array(files[0]).shape[:2]
    images = (photographs.load_images(files, height, width, channels, how) - mean) / deviation
    return np.moveaxis(images, -1, axis)


def _storable(wanted: Input, array: Array, is_cells: bool, source: object) -> Array:
    """For an input of integers, integers are the model's own, and floats are the real values that those stand for."""
    if not wanted.encoding or not wanted.stored:
        return array
    values = wanted.encoding.decode(array) if is_cells else array
    (low, high), half = wanted.stored.limits, wanted.stored.scale / 2
    outside = (values < low - half) | (values > high + half)
    if outside.mean() > (0 if is_cells or wanted.stored.scale == 1 else _RARELY):
        ends = wanted.encoding.encode(np.array([low, high])).tolist() if is_cells else (low, high)
        raise UsageError(
            f"{source} runs from {array.min():g} to {array.max():g}, but {wanted} holds "
            f"{'integers' if is_cells else 'real values'} from {ends[0]:g} to {ends[1]:g}."
        )
    return wanted.stored.dequantize(wanted.stored.quantize(values))


def _pixels(wanted: Input, images: Array, path: Path) -> Array:
    if images.ndim == 1:
        raise UsageError(f"{path} holds labels, not images.")
    values = images
    if images.dtype == np.uint8:
        (mean,), (deviation,) = Preprocessing().levels(1, wanted.encoding)
        values = (images - np.float32(mean)) / np.float32(deviation)
    if wanted.is_settled and [extent for extent in wanted.one[1:] if extent != 1] == [values[0].size]:
        return values.reshape(len(values), -1)
    return values


def _as_calls(wanted: Input, array: Array, source: object) -> Array:
    if not array.size and wanted.is_activation:
        raise UsageError(f"{source} is empty.")
    if wanted.is_activation:
        is_cells = array.dtype.kind in "iu"
        with np.errstate(over="ignore"):
            array = array.astype(np.float32, copy=False)
        if not np.isfinite(array).all():
            raise UsageError(f"{source} holds values that are infinite or NaN as float32.")
        array = _storable(wanted, array, is_cells, source)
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
