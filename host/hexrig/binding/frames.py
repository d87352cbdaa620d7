"""Gives an input its part of a raw file, and keeps the file's strides."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hexrig.binding.inputs import has_channels_first, with_type
from hexrig.binding.strides import Strides, read_strides
from hexrig.formats import raw
from hexrig.model.extents import parse_extents, spell_numbers
from hexrig.model.layouts import overlap, region_of
from hexrig.model.workload import Array
from hexrig.protocol.signature import Argument
from hexrig_toolchain.errors import UsageError, suggest

Settings = Mapping[str, Any]  # what NAME.KEY=VALUE gives one buffer, by key

FILE_KEYS = ("extents", "format", "offset", "trailer", "scanlines", "plane")
_EXTENTS_IN_NAME = re.compile(r"\d+(?:x\d+)+")


def format_of(path: Path, settings: Settings) -> str | None:
    """The format that the settings or the file's suffix name, if either does."""
    suffix = path.suffix[1:].lower()
    return str(settings["format"]).lower() if "format" in settings else suffix if suffix in raw.FORMATS else None


def read_frame(argument: Argument, path: Path, settings: Settings, notes: list[str]) -> tuple[Array, Strides]:
    """The input's array, and the strides that the pipeline must get it with."""
    frame, name = _describe(argument, path, settings), argument.name
    try:
        if (length := path.stat().st_size) not in frame.lengths:
            raise UsageError(_wrong_length(name, path, frame, length))
        planes = frame.views(np.memmap(path, np.uint8, "r"))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    array, strides = planes["y"], dict(frame.strides)
    if frame.format in raw.YUV:
        array, strides = _plane(argument, frame, planes, settings.get("plane"))
    elif frame.format in raw.PACKED and argument.dtype == np.uint8:
        notes.append(f"'{name}' is uint8, so it gets the {frame.format} bytes still packed.")
    elif frame.format in raw.PACKED:
        array, strides = raw.unpack(array, frame.format, frame.extents[0]), {}
        notes += [f"'{name}' was unpacked, so the stride is only that of its file."] if frame.strides else []
    if array.ndim != argument.dimensions:
        raise UsageError(f"'{name}' has {argument.dimensions} dimensions, but {path} gives it {array.ndim}.")
    return with_type(argument, array), strides


def _describe(argument: Argument, path: Path, settings: Settings) -> raw.Frame:
    name = argument.name
    if (kind := format_of(path, settings)) is None and path.suffix.lower() == ".yuv":
        raise UsageError(f"The name of {path} does not say how its planes lie. Add {name}.format=nv12, nv21 or i420.")
    if (kind := kind or argument.dtype.name) not in raw.FORMATS:
        raise UsageError(f"The format of '{name}' cannot be '{kind}'. {suggest(kind, raw.FORMATS)}")
    if not (size := settings.get("extents", next(iter(_EXTENTS_IN_NAME.findall(path.stem)), None))):
        raise UsageError(f"{path} is a raw file, which does not hold its size. Add {name}.extents=1920x1080.")
    extents = parse_extents(size, f"'{name}'")
    if len(extents) != (rank := argument.dimensions if kind in raw.TYPES else 2):
        raise UsageError(f"'{name}' needs {rank} extents for {kind}, not {spell_numbers(extents)}.")
    for key in {"plane", "scanlines"} & settings.keys() if kind not in raw.YUV else ():
        raise UsageError(f"{name}.{key} is for the formats {', '.join(raw.YUV)}, but the format is {kind}.")
    strides = read_strides(argument, settings["stride"], region_of(extents)) if "stride" in settings else {}
    if kind not in raw.TYPES and len(strides) > 1:
        raise UsageError(f"For {kind}, {name}.stride is one number: the bytes from one row to the next.")
    counts = {key: _count(name, key, settings[key]) for key in ("offset", "trailer", "scanlines") if key in settings}
    frame = raw.Frame(kind, extents, strides, **counts)
    if counts.get("scanlines", extents[-1]) < extents[-1]:
        raise UsageError(f"{name}.scanlines is {frame.scanlines}, but must be at least the height, {extents[-1]}.")
    for _, sides, steps in frame.planes().values():
        if clash := overlap(sides, steps):
            # A pair of U and V ends one byte after its U.
            least = clash[1] + (len(steps) > 1 and steps[0] == 2 and kind in raw.YUV)
            unit = "values" if kind in raw.TYPES else "bytes"
            raise UsageError(
                f"The rows of {frame} would overlap. The stride of '{name}' must be at least {least} {unit}."
            )
    return frame


def _count(name: str, key: str, given: Any) -> int:
    if not re.fullmatch(r"\d+|0x[\da-f]+", text := str(given).lower()):
        raise UsageError(f"{name}.{key} must be a whole number from 0 up, not '{given}'.")
    return int(text, 16 if "x" in text else 10)


def _wrong_length(name: str, path: Path, frame: raw.Frame, length: int) -> str:
    around = frame.offset + frame.trailer
    lines = [
        f"{path} holds {length:,} bytes, but {frame} takes {max(frame.lengths):,}"
        + (f", with the {around:,} around it." if around else ".")
    ]
    if fitting := [f"{name}.{key}={value}" for key, value in frame.alternatives(length)]:
        lines.append(f"Each of these would fit: {', '.join(fitting)}.")
    if frame.strides and frame.dtype.itemsize > 1:
        lines.append("A stride counts values, as Halide's does, and not bytes.")
    return "\n".join(lines)


def _plane(argument: Argument, frame: raw.Frame, planes: Mapping[str, Array], asked: Any) -> tuple[Array, Strides]:
    name = argument.name
    plane = raw.plane_named(name) if asked is None else str(asked).lower()
    if plane not in ("y", "u", "v", "uv"):
        raise UsageError(f"'{name}' takes one plane of an {frame.format} frame. Add {name}.plane=y, u, v or uv.")
    stride = frame.all_strides[1] if plane == "y" else frame.chroma_stride
    if plane != "uv":
        return planes[plane], {1: stride} if frame.strides else {}
    pairs = np.stack([planes[part] for part in ("vu" if frame.format == "nv21" else "uv")], axis=-1)
    if frame.format == "i420" and (argument.dimensions != 3 or has_channels_first(argument)):
        raise UsageError(f"U and V lie apart in i420. Give '{name}' one of them, as with {name}.plane=u.")
    if argument.dimensions != 3:
        array, row = pairs.reshape(len(pairs), -1), 1
    else:
        array, row = (pairs, 2) if has_channels_first(argument) else (pairs.transpose(2, 0, 1), 1)
    return array, {row: stride} if frame.strides else {}
