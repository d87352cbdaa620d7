"""Arrays in files: `.npy`, images, Halide's `.tmp` and MATLAB's `.mat`.

Arrays are in NumPy's order, the reverse of Halide's. Images are (height, width) or (height, width, channels).
"""

import math
import re
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from hexrig.formats import images
from hexrig.model.workload import Array
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.files import replacing

# The position of a type is its code in a .tmp file. A .mat file holds the same ten.
TMP_TYPES = tuple(np.dtype(code) for code in ("f4", "f8", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"))
TMP_DIMENSIONS = 4
_TMP_HEADER = struct.Struct("<5i")
# The format counts bytes in 32 bits, and the headers need a little of that.
MAT_BYTES = 2**32 - 1024


def is_image(path: Path) -> bool:
    """Whether the file's suffix, in any letter case, is that of an image."""
    return path.suffix.lower() in images.SUFFIXES


def is_array_file(path: Path) -> bool:
    """Whether the file's suffix is one that `load_array` reads."""
    return is_image(path) or path.suffix.lower() in (".npy", ".tmp", ".mat")


def load_image(path: Path) -> images.Picture:
    """Read an image's true values, together with the value that stands for white."""
    with _reading(path):
        picture = images.load(path)
    return images.Picture(_real(path, picture.pixels), picture.full_scale)


def load_array(path: Path) -> Array:
    """Read a file by its suffix. The result may be read-only, and need not be contiguous."""
    readers = {".npy": _load_npy, ".tmp": _load_tmp, ".mat": _load_mat}
    if is_image(path):
        return load_image(path).pixels
    reader = readers.get(path.suffix.lower())
    if reader is None:
        known = ", ".join([*readers, *images.SUFFIXES])
        raise UsageError(f"Cannot read {path}: its name must end in one of {known}.")
    with _reading(path):
        return _real(path, reader(path))


def save_array(path: Path, array: Array) -> None:
    """Write a file in the format of its suffix, which must hold the array. A failure leaves the old file as it was."""
    try:
        with replacing(path) as draft:
            write_array(draft, array, path.stem)
    except ValueError as error:
        raise UsageError(f"Cannot write {path}: {_reason(error)}.") from error


def write_array(draft: Path, array: Array, name: str) -> None:
    """Fill a draft in the format of its suffix, or raise ValueError. A `.mat` file also holds the array's name."""
    writers: dict[str, Callable[[Path, Array], None]] = {
        ".npy": _save_npy,
        ".tmp": _save_tmp,
        ".mat": partial(_save_mat, stem=name),
    }
    (images.save if is_image(draft) else writers[draft.suffix.lower()])(draft, array)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        if path.stat().st_size == 0:
            raise ValueError("the file is empty")
        yield
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read {path}: {_reason(error)}.") from error


def _real(path: Path, array: Array) -> Array:
    if array.dtype.kind not in "biuf":
        raise UsageError(f"Cannot read {path}: it holds {array.dtype} values, and Halide needs real numbers.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _reason(error: Exception) -> str:
    return (getattr(error, "strerror", None) or str(error)).rstrip(".")


def _load_npy(path: Path) -> Array:
    from tokenize import TokenError

    try:
        return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except (ValueError, OverflowError, SyntaxError, TokenError, TypeError) as error:
        raise ValueError(f"it is not a whole .npy file of numbers ({_reason(error)})") from error


def _save_npy(path: Path, array: Array) -> None:
    with path.open("wb") as file:  # given a name, NumPy would add a suffix to "x.NPY"
        np.save(file, array, allow_pickle=False)


def _load_tmp(path: Path) -> Array:
    """The file always has four extents. The unused ones, which are 1, are dropped."""
    with path.open("rb") as file:
        header = file.read(_TMP_HEADER.size)
    *extents, code = _TMP_HEADER.unpack(header.ljust(_TMP_HEADER.size, b"\xff"))
    if min(extents) < 1 or not 0 <= code < len(TMP_TYPES):
        raise ValueError("it does not start with the four extents and the type code of a Halide .tmp file")
    needed = math.prod(extents) * TMP_TYPES[code].itemsize
    if (held := path.stat().st_size - _TMP_HEADER.size) != needed:
        size = "x".join(map(str, extents))
        raise ValueError(f"{size} {TMP_TYPES[code]} values need {needed:,} bytes, but it holds {held:,}")
    while len(extents) > 1 and extents[-1] == 1:
        extents.pop()
    return np.asarray(np.memmap(path, TMP_TYPES[code], "r", _TMP_HEADER.size, tuple(reversed(extents))))


def _save_tmp(path: Path, array: Array) -> None:
    if array.dtype not in TMP_TYPES or array.ndim > TMP_DIMENSIONS:
        raise ValueError(f"a .tmp file cannot hold {array.ndim} dimensions of {array.dtype}")
    extents = [*reversed(array.shape), *[1] * (TMP_DIMENSIONS - array.ndim)]
    with path.open("wb") as file:
        file.write(_TMP_HEADER.pack(*extents, TMP_TYPES.index(array.dtype)))
        file.write(np.ascontiguousarray(array).data)


def _load_mat(path: Path) -> Array:
    """MATLAB's first index is Halide's first dimension, as in Halide's own reader."""
    from scipy.io import matlab

    try:
        with path.open("rb") as file:
            variables = matlab.loadmat(file, mat_dtype=True)
    except NotImplementedError as error:
        raise ValueError("it is a MATLAB 7.3 file; save it again with -v7") from error
    except (matlab.MatReadError, zlib.error, OSError, ValueError, TypeError, IndexError, MemoryError) as error:
        raise ValueError(f"it is not a whole MATLAB file ({_reason(error)})") from error
    arrays = {name: value for name, value in variables.items() if isinstance(value, np.ndarray)}
    if len(arrays) != 1:
        raise ValueError(f"it must hold one dense array, but holds {', '.join(arrays) or 'none'}")
    return arrays.popitem()[1].T


def _save_mat(path: Path, array: Array, stem: str) -> None:
    from scipy.io import matlab

    if array.nbytes > MAT_BYTES:
        raise ValueError("a .mat file holds less than 4 GiB")
    name = re.sub(r"[^A-Za-z0-9]", "_", stem)
    with path.open("wb") as file:
        matlab.savemat(file, {name if name[0].isalpha() else f"v{name}": array.T}, oned_as="column")
