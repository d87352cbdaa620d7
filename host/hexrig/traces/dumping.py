"""Writes each Func of a trace to a file, as HalideTraceDump does."""

import math
import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hexrig.formats.arrays import TMP_DIMENSIONS, TMP_TYPES, save_array
from hexrig.model.workload import Array
from hexrig.traces.names import printable
from hexrig.traces.pixels import Scale, choose_scale
from hexrig.traces.reading import Trace, TracedFunc
from hexrig_toolchain.errors import UsageError, suggest
from hexrig_toolchain.files import FileKind

_DUMPED = FileKind("dump")
MOST_SLICES = 100_000
_STEM_LETTERS = 120  # leaves room for the coordinates of a slice within the 255 bytes of a file's name


@dataclass(frozen=True)
class _Format:
    dimensions: int
    channels: Collection[int] = ()  # the extents of dimension 2 that it can hold as colours
    image_bits: int = 0
    longest_side: int = 2**31


_FORMATS = {
    "png": _Format(2, (2, 3, 4), 16),
    "jpg": _Format(2, (3,), 8, longest_side=65500),
    "pgm": _Format(2, (), 16),
    "tmp": _Format(TMP_DIMENSIONS),
    "mat": _Format(15),  # what Halide's reader accepts
    "npy": _Format(64),
}


@dataclass(frozen=True)
class Dumped:
    """What was written for one Func."""

    files: tuple[Path, ...] = ()
    conversion: str = ""  # how the values in the files differ from those in the trace
    failure: str | None = None


def dump_trace(
    trace: Trace, file_type: str, folder: str | os.PathLike[str] = ".", *, keep: Path | None = None
) -> dict[str, Dumped]:
    """Write every Func, replacing earlier dumps but not `keep`. One that cannot be written stops no other."""
    if file_type not in _FORMATS:
        raise UsageError(f"Cannot write '{file_type}' files. {suggest(file_type, _FORMATS)}")
    folder = Path(folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"Cannot make the folder {folder}: {error.strerror}.") from error
    kept = keep.resolve() if keep else None
    taken = (
        {kept.name.partition(".")[0]}
        if kept and kept.match(f"*.{file_type}") and kept.parent == folder.resolve()
        else set()
    )
    stems = file_stems(trace.funcs, taken)
    written = {}
    for label, func in trace.funcs.items():
        try:
            written[label] = _dump(func, folder / stems[label], file_type)
        except (UsageError, OSError) as error:
            written[label] = Dumped(failure=f"'{printable(label)}' was not written. {error}")
    return written


def file_stems(funcs: Mapping[str, TracedFunc], taken: Collection[str] = ()) -> dict[str, str]:
    """Choose a file name for each Func, without its suffix.

    It has only letters, digits and `_`, so no name leaves the folder. Where names then collide, later ones get `-2`.
    """
    wanted = {
        label: (re.sub(r"[^A-Za-z0-9]", "_", func.name)[:_STEM_LETTERS] or "_")
        + ("" if func.element is None else f"_{func.element}")
        for label, func in funcs.items()
    }
    uses, stems = dict.fromkeys(taken, 1), {}
    # A Func whose name needs no change has the first claim to it.
    for label, stem in sorted(wanted.items(), key=lambda item: item[0] != item[1]):
        uses[stem] = uses.get(stem, 0) + 1
        stems[label] = stem if uses[stem] == 1 else f"{stem}-{uses[stem]}"
    return stems


def _dump(func: TracedFunc, stem: Path, file_type: str) -> Dumped:
    form = _FORMATS[file_type]
    if max(func.extents[:2], default=1) > form.longest_side:
        raise UsageError(f"A {file_type} file has at most {form.longest_side} pixels on a side; png has no such limit.")
    scale = choose_scale(func.values, deep=form.image_bits == 16) if form.image_bits else None
    dtype = _stored_type(func.values, file_type)
    files = []
    for coordinates, values in _slices(func, form):
        path = stem.with_name(".".join([stem.name, *map(str, coordinates), file_type]))
        if path.is_symlink():
            path.unlink()  # so that it is replaced, and not followed
        with _DUMPED.writing(path) as draft:
            save_array(draft, _as_image(values, scale) if scale else values.astype(dtype, copy=False))
        files.append(path)
    return Dumped(tuple(files), str(scale) if scale else "" if dtype == func.values.dtype else f"as {dtype}, exactly")


def _stored_type(values: Array, file_type: str) -> np.dtype[np.generic]:
    if values.dtype in TMP_TYPES or (file_type == "npy" and values.dtype.name != "bfloat16"):
        return values.dtype
    return np.dtype(np.uint8 if values.dtype.kind == "b" else np.float32)


def _slices(func: TracedFunc, form: _Format) -> Iterator[tuple[list[int], Array]]:
    """The parts that the format can hold, each with its coordinates in the dimensions that were cut."""
    extents, held = func.extents, form.dimensions
    # In a batch, two or four planes are more likely to be features than to include an alpha channel.
    if len(extents) > held and extents[held] in form.channels and (extents[held] == 3 or math.prod(extents[3:]) == 1):
        held += 1
    if (count := math.prod(extents[held:])) > MOST_SLICES:
        raise UsageError(f"It would take {count:,} files, and the limit is {MOST_SLICES:,}. One npy file holds it.")
    for index in np.ndindex(extents[held:][::-1]):
        coordinates = [low + step for low, step in zip(func.origin[held:], index[::-1], strict=True)]
        yield coordinates if count > 1 else [], func.values[(*index, ...)]


def _as_image(values: Array, scale: Scale) -> Array:
    pixels = np.atleast_2d(scale.apply(values))
    return np.moveaxis(pixels, 0, 2) if pixels.ndim == 3 else pixels
