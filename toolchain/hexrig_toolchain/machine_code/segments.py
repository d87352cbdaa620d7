"""Changes a linked 32-bit program in place: its bytes, and the segments that are loaded."""

import struct
from typing import NamedTuple

PAGE_BYTES = 1 << 16  # qemu-hexagon's
_TABLE_OFFSET, _COUNT_OFFSET = 28, 44
_ROW = struct.Struct("<8I")
_LOADED = 1
_EXECUTE, _WRITE, _READ = 1, 2, 4


class Segment(NamedTuple):
    """Memory that the program starts with. Beyond its contents it is zero."""

    address: int
    contents: bytes
    size: int
    executable: bool


class _Header(NamedTuple):
    kind: int
    offset: int
    address: int
    physical_address: int
    file_bytes: int
    size: int
    flags: int
    alignment: int


class Image:
    """The bytes of an ELF executable."""

    def __init__(self, contents: bytes) -> None:
        self._bytes = bytearray(contents)
        (table,) = struct.unpack_from("<I", contents, _TABLE_OFFSET)
        (count,) = struct.unpack_from("<H", contents, _COUNT_OFFSET)
        rows = map(_Header._make, _ROW.iter_unpack(contents[table : table + count * _ROW.size]))
        self._loaded = [row for row in rows if row.kind == _LOADED]

    def free_address(self) -> int:
        """The first page after all that is loaded."""
        return -(-max(row.address + row.size for row in self._loaded) // PAGE_BYTES) * PAGE_BYTES

    def add(self, segment: Segment) -> None:
        """Load one more segment, at a page above the others."""
        self._bytes += bytes(-len(self._bytes) % PAGE_BYTES)
        flags = _READ | (_EXECUTE if segment.executable else _WRITE)
        place = (len(self._bytes), segment.address, segment.address)
        self._loaded.append(_Header(_LOADED, *place, len(segment.contents), segment.size, flags, PAGE_BYTES))
        self._bytes += segment.contents

    def patch(self, address: int, contents: bytes) -> None:
        """Change what is loaded at an address, and let the running program change that segment too."""
        for number, row in enumerate(self._loaded):
            if 0 <= address - row.address < row.file_bytes:
                at = row.offset + address - row.address
                self._bytes[at : at + len(contents)] = contents
                self._loaded[number] = row._replace(flags=row.flags | _WRITE)

    def to_bytes(self) -> bytes:
        """The file, with a new table of segments at its end."""
        whole = self._bytes + bytes(-len(self._bytes) % 4)
        struct.pack_into("<I", whole, _TABLE_OFFSET, len(whole))
        struct.pack_into("<H", whole, _COUNT_OFFSET, len(self._loaded))
        return bytes(whole) + b"".join(_ROW.pack(*row) for row in self._loaded)
