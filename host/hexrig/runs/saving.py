"""Saves a run's outputs as arrays, images or raw files, with the expected values after a failure."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np

from hexrig.formats import arrays, images, raw
from hexrig.model.extents import spell_numbers
from hexrig.model.layouts import dense_strides, region_of
from hexrig.model.workload import Array
from hexrig.runs.prepared import Run
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.files import FileKind

_OUTPUT_FILE = FileKind("output")

# Writes a draft from some arrays, and returns what a reader must know of the file.
Writer = Callable[[Path, Mapping[str, Array]], str]


def check_destination(path: Path) -> None:
    """Refuse, before any work, a path that `save_outputs` could not write."""
    if path.is_file() and _is_folder(path):
        raise UsageError(f"{path} is no folder, and its suffix is not that of an array, an image or a raw file.")
    if path.suffix.lower() == ".yuv" and not path.is_dir():
        raise UsageError(f"The name of {path} does not say how its planes lie. End it in .nv12, .nv21 or .i420.")
    _OUTPUT_FILE.check(path)


def _is_folder(path: Path) -> bool:
    return path.is_dir() or not (arrays.is_array_file(path) or raw.is_raw(path))


def save_outputs(made: Run, path: Path | str) -> list[str]:
    """Save each output as NAME.npy in a folder, or to a file in the format of its suffix. Returns a line on each file.

    After a failure the expected values go beside each file. If one file cannot be saved, none changes.
    """
    check_destination(Path(path))
    lines, stale = [], []
    with ExitStack() as drafts:
        for file, write in _files(made.outputs, Path(path)).items():
            beside = file.with_suffix(f".expected{file.suffix}")
            contents = {file: made.outputs}
            if made.result.status == "failed" and made.expected:
                contents[beside] = {name: _like(made.expected[name], own, file) for name, own in made.outputs.items()}
            else:
                stale.append(beside)
            for each, values in contents.items():
                try:
                    facts = write(drafts.enter_context(_OUTPUT_FILE.writing(each)), values)
                except ValueError as error:
                    raise UsageError(f"Cannot write {each}: {error}. A .npy file holds any output.") from None
                lines.append(f"Saved {each}{facts and ': '}{facts}")
    for file in filter(Path.is_file, stale):
        with suppress(UsageError, OSError):
            _OUTPUT_FILE.check(file)
            file.unlink()
    return lines


def _files(outputs: Mapping[str, Array], path: Path) -> dict[Path, Writer]:
    names, suffix = {name: name.replace("/", "_") for name in outputs}, path.suffix.lower()
    if _is_folder(path):
        return {path / f"{word}.npy": partial(_write_array, name) for name, word in names.items()}
    if suffix[1:] in raw.YUV:
        return {path: partial(_write_frame, suffix[1:], outputs)} if outputs else {}
    write = _write_image if arrays.is_image(path) else _write_array
    return {
        path if len(names) == 1 else path.with_suffix(f".{word}{path.suffix}"): (
            partial(_write_raw, name, outputs[name]) if raw.is_raw(path) else partial(write, name)
        )
        for name, word in names.items()
    }


def _like(expected: Array, output: Array, file: Path) -> Array:
    """A reference may compute in a wider type. Only a .npy file keeps that, and only for values that need it."""
    with np.errstate(all="ignore"):
        narrowed = expected.astype(output.dtype)
        if output.dtype.kind not in "iu" or np.array_equal(narrowed, expected):
            return narrowed
        limits = np.iinfo(output.dtype)
        nearest: Array = np.rint(expected.astype(float)).clip(limits.min, limits.max).astype(output.dtype)
    return expected if file.suffix.lower() == ".npy" else nearest


def _plain(array: Array) -> Array:
    """No file format has bfloat16, and float32 holds every such value."""
    return array.astype(np.float32) if array.dtype.kind == "V" else array


def _write_array(name: str, draft: Path, values: Mapping[str, Array]) -> str:
    arrays.write_array(draft, _plain(values[name]), name)
    return ""


def _write_image(name: str, draft: Path, values: Mapping[str, Array]) -> str:
    pixels, facts = images.as_pixels(_plain(values[name]), draft.suffix)
    images.save(draft, pixels)
    return facts


def _strides(output: Array) -> tuple[int, ...]:
    return tuple(stride // output.itemsize for stride in reversed(output.strides))


def _write_raw(name: str, output: Array, draft: Path, values: Mapping[str, Array]) -> str:
    """A plain file has the strides that the pipeline wrote with."""
    array, kind = np.atleast_1d(_plain(values[name])), draft.suffix[1:].lower()
    extents = array.shape[::-1]
    if kind in raw.PACKED:
        frame, array = raw.Frame(kind, extents, {}), raw.pack(array, kind)
    else:
        strides = _strides(np.atleast_1d(output))
        is_dense = strides == dense_strides(region_of(extents))
        own = {} if is_dense else {1: strides[1]} if len(strides) == 2 and strides[0] == 1 else dict(enumerate(strides))
        frame = raw.Frame(array.dtype.name, extents, own)
    draft.write_bytes(raw.encode(frame, {"y": array}).data)
    return str(frame)


def _write_frame(kind: str, outputs: Mapping[str, Array], draft: Path, values: Mapping[str, Array]) -> str:
    """The outputs are the planes, by their names or else in order. The frame has the stride of Y."""
    roles = [raw.plane_named(name) or "" for name in outputs]
    usual = {2: ["y", "uv"], 3: ["y", "u", "v"]}.get(len(outputs), [])
    names = dict(zip(roles if set(roles) == set(usual) else usual, outputs, strict=False))
    if not names or any(array.dtype != np.uint8 for array in values.values()) or values[names["y"]].ndim != 2:
        raise ValueError(f"{kind} takes uint8 outputs for Y and UV, or for Y, U and V")
    planes = {role: values[name] for role, name in names.items()}
    (height, width), stride = planes["y"].shape, _strides(outputs[names["y"]])[1]
    halves = (-(-height // 2), -(-width // 2))
    if (pairs := planes.pop("uv", None)) is not None:
        if pairs.shape == (2, *halves):
            pairs = pairs.transpose(1, 2, 0)
        if pairs.shape not in ((*halves, 2), (halves[0], 2 * halves[1])):
            raise ValueError(f"'{names['uv']}' is not two planes of {spell_numbers(halves[::-1])}")
        planes |= zip("vu" if kind == "nv21" else "uv", pairs.reshape(*halves, 2).transpose(2, 0, 1), strict=True)
    if {planes["u"].shape, planes["v"].shape} != {halves}:
        raise ValueError(f"U and V must each be {spell_numbers(halves[::-1])}")
    frame = raw.Frame(kind, (width, height), {1: stride} if stride > width else {})
    draft.write_bytes(raw.encode(frame, planes).data)
    return str(frame)
