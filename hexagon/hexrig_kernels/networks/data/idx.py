"""IDX, the format of MNIST's images and labels."""

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np

from hexrig import Array, UsageError
from hexrig_kernels.window import MAX_TENSOR_BYTES

_GZIP_MAGIC = b"\x1f\x8b"
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(path: Path) -> Array:
    """Read an IDX file. Gzip is told by the content, because browsers unpack these files and keep the name."""
    try:
        with path.open("rb") as file:
            return _parse(gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file, path)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _parse(file: BinaryIO | gzip.GzipFile, path: Path) -> Array:
    magic = file.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not magic[3]:
        raise UsageError(f"{path} is not an IDX file, a .npy file or an image: it starts with {magic!r}.")
    header, dtype = file.read(4 * magic[3]), np.dtype(_TYPES[magic[2]])
    if len(header) < 4 * magic[3]:
        raise UsageError(f"{path} ends inside its header.")
    shape = struct.unpack(f">{magic[3]}I", header)
    size = math.prod(shape) * dtype.itemsize
    if not 0 < size <= MAX_TENSOR_BYTES:
        raise UsageError(f"{path} declares the shape {shape}. It must hold from 1 to {MAX_TENSOR_BYTES:,} bytes.")
    data = file.read(size + 1)
    if len(data) != size:
        found = f"only {len(data):,}" if len(data) < size else "more"
        raise UsageError(f"{path} declares the shape {shape}, which takes {size:,} bytes, but it has {found}.")
    return np.frombuffer(data, dtype).reshape(shape)
