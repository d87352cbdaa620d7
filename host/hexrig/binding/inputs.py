"""Turns what a user gives for one argument into a value of the pipeline's type."""

import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hexrig.model.extents import parse_extents, parse_random
from hexrig.model.layouts import MOST_CHANNELS, Region, region_of
from hexrig.model.workload import Array
from hexrig.protocol.signature import Argument
from hexrig_toolchain.booleans import BOOLEANS
from hexrig_toolchain.errors import UsageError

if TYPE_CHECKING:
    from hexrig.formats.images import Picture

# Sums and products of wider values would overflow, which Halide leaves undefined.
_RANDOM_BITS = 16
_LUMINANCE = (0.299, 0.587, 0.114)


@dataclass(frozen=True)
class Random:
    """A request for random data. Without a `region`, its size is chosen later."""

    region: Region | None = None
    seed: int = 0
    limits: tuple[float, float] | None = None

    def draw(self, argument: Argument, shape: tuple[int, ...]) -> Array:
        """Make the data. It depends only on the seed, the limits and the argument's name, type and shape."""
        generator = np.random.default_rng([self.seed, zlib.crc32(argument.name.encode())])
        dtype = argument.dtype
        if dtype.kind not in "biu":
            shares = generator.random(shape, dtype=np.float32)
            spread = np.interp(shares, (0, 1), self.limits) if self.limits else shares
            return np.asarray(spread).astype(dtype, copy=False)
        values = 1 << min(argument.type_bits, _RANDOM_BITS)
        least = -values // 2 if dtype.kind == "i" else 0
        low, high = self.limits or (least, least + values - 1)
        return generator.integers(int(low), int(high) + 1, shape, dtype=dtype)


def region_for(argument: Argument, given: Any) -> Region:
    """The region of a buffer whose extents the user gave."""
    extents = parse_extents(given, f"'{argument.name}'")
    if len(extents) != argument.dimensions:
        raise UsageError(f"'{argument.name}' has {argument.dimensions} dimensions, but '{given}' gives {len(extents)}.")
    return region_of(extents)


def scalar_value(argument: Argument, given: Any) -> Array:
    """Convert what the user gave to the scalar's type, and refuse a value outside its declared range."""
    dtype, text = argument.dtype, str(given).strip().lower()
    try:
        if dtype.kind == "b":
            number: float = BOOLEANS[text]
        else:
            number = int(text, 16 if "0x" in text else 10) if dtype.kind in "iu" else float(text)
        with np.errstate(over="raise"):
            value = np.array(number, dtype)
    except (KeyError, ValueError, OverflowError, FloatingPointError):
        raise UsageError(f"'{argument.name}' is a {dtype.name}, which cannot be '{given}'.") from None
    low, high = argument.scalars.get("min", value), argument.scalars.get("max", value)
    if value < low or value > high:
        limit = f"at least {low}" if value < low else f"at most {high}"
        raise UsageError(f"'{argument.name}' must be {limit}, not {given}.")
    return value


def scalar_or_default(argument: Argument, given: Any) -> Array:
    """A scalar's value. One that was not given takes its estimate, its default or 0, kept within its range."""
    if argument.is_handle:
        return np.zeros((), argument.dtype)
    if given is not None:
        return scalar_value(argument, given)
    known = argument.scalars
    value = known.get("estimate", known.get("default", 0))
    return np.array(min(max(value, known.get("min", value)), known.get("max", value)), argument.dtype)


def has_own_value(argument: Argument) -> bool:
    """Whether a scalar that is not given takes a value that its author chose."""
    return argument.is_handle or "estimate" in argument.scalars or bool(argument.scalars.get("default"))


def has_channels_first(argument: Argument) -> bool:
    """Whether an image is (channel, x, y), as a first extent that is estimated at four or less says."""
    return len(argument.estimates.get(0, range(MOST_CHANNELS + 1))) <= MOST_CHANNELS


def buffer_value(argument: Argument, given: Any, folder: Path, notes: list[str], *, stacked: bool) -> Array | Random:
    """Turn what the user gave for an input buffer into an array, or into a request for random data."""
    if isinstance(given, str) and (random := parse_random(given)):
        for limit in random.limits or ():
            with np.errstate(all="ignore"), suppress(OverflowError, ValueError):
                held = np.array(limit, argument.dtype)
                if held == limit if argument.dtype.kind in "biu" else np.isfinite(held):
                    continue
            raise UsageError(f"'{argument.name}' is {argument.dtype.name}, which cannot hold the {limit} of '{given}'.")
        return Random(region_for(argument, random.extents) if random.extents else None, random.seed, random.limits)
    if (
        argument.dimensions == 0
        and not stacked
        and not isinstance(given, np.ndarray)
        and not (folder / str(given)).is_file()
    ):
        return scalar_value(argument, given)
    if isinstance(given, str | Path):
        from hexrig.formats import arrays

        path = folder / Path(given).expanduser()
        if re.fullmatch(r"\d+(x\d+)*", str(given)):
            raise UsageError(f"'{argument.name}' is an input. For random data of that size, write random:{given}.")
        if not arrays.is_array_file(path) and path.is_file():
            raise UsageError(
                f"Cannot tell what {path} holds. Give an image or a .npy, .tmp or .mat file; or for a raw file, "
                f"add {argument.name}.format={argument.dtype.name} and {argument.name}.extents=1920x1080."
            )
        array = (
            _from_image(argument, arrays.load_image(path), notes) if arrays.is_image(path) else arrays.load_array(path)
        )
    else:
        array = np.asarray(given)
    rank = argument.dimensions + stacked
    # A .tmp file always has four dimensions, and a .mat file at least two.
    while array.ndim > rank and 1 in (array.shape[0], array.shape[-1]):
        array = array[0] if array.shape[0] == 1 else array[..., 0]
    if array.ndim != rank or array.size == 0:
        raise UsageError(
            f"'{argument.name}' needs {rank} dimensions, none empty, but its array has the shape {array.shape}."
        )
    return with_type(argument, array)


def with_type(argument: Argument, array: Array) -> Array:
    """The array in the input's type, which must hold its values. Floats may be rounded."""
    if array.dtype == argument.dtype:
        return array
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise UsageError(f"'{argument.name}' needs {argument.dtype.name} values, not {array.dtype}.")
    with np.errstate(all="ignore"):
        converted = array.astype(argument.dtype)
    is_float = argument.dtype.kind not in "biu"
    if not np.array_equal(*((np.isfinite(converted), np.isfinite(array)) if is_float else (converted, array))):
        raise UsageError(
            f"'{argument.name}' is {argument.dtype.name}, which cannot hold all the {array.dtype.name} values given."
        )
    return converted


def _from_image(argument: Argument, picture: "Picture", notes: list[str]) -> Array:
    """The pixels in the input's type, and ordered as Halide loads images: (x, y, channel)."""
    image = np.atleast_3d(picture.pixels)
    if argument.dimensions == 2 and image.shape[2] > 1:
        notes.append(f"'{argument.name}' has no dimension for channels, so the image was made grey.")
        image = image[..., :3] @ np.array(_LUMINANCE, np.float32)[:, None] if image.shape[2] > 2 else image[..., :1]
    image = _in_range(argument, image, picture, notes)
    if argument.dimensions < 3:
        return image[..., 0]
    ordered = image if has_channels_first(argument) else image.transpose(2, 0, 1)
    return ordered.reshape((1,) * (argument.dimensions - 3) + ordered.shape)


def _in_range(argument: Argument, image: Array, picture: "Picture", notes: list[str]) -> Array:
    """White becomes 1.0 or the type's largest value, except for pixels that are measurements, which are kept."""
    source, dtype, white = picture.pixels.dtype, argument.dtype, picture.full_scale
    if dtype.kind == "b":
        return image.astype(bool)
    narrow = source.kind != "f" and source.itemsize <= 2
    if dtype.kind not in "iu":
        return np.asarray(image / np.float64(white)).astype(dtype) if narrow else with_type(argument, image)
    largest = np.iinfo(dtype).max
    ordinary = narrow and source.kind == "u" and white == np.iinfo(source).max
    if source.kind == "f":
        scaled = bool(picture.pixels.min() >= 0 and picture.pixels.max() <= white)
    else:
        scaled = source != dtype and (ordinary or (narrow and source.kind == "u" and white > largest))
    if not scaled:
        return with_type(argument, np.rint(image) if image.dtype.kind == "f" != source.kind else image)
    if not ordinary:
        notes.append(f"The image for '{argument.name}' runs from 0 to {white:g}, and was scaled to 0 to {largest}.")
    return np.asarray(np.rint((image / np.float64(white)).clip(0, 1) * min(largest, 2**53))).astype(dtype)
