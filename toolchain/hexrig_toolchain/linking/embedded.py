"""Makes the DSP's code that an offload pipeline embeds the same in every build.

Halide sorts that code's symbols by name, so those without a name come in the order of their addresses in its memory.
"""

import io
import os
import re
import struct

_HEXAGON_LIBRARY = re.compile(rb"\x7fELF\x01\x01\x01\0{9}\x03\0\xa4\0")
_SYMBOL_BYTES = 16


def with_sorted_symbols(library: bytes) -> bytes:
    """The same bytes, with the nameless symbols of each embedded shared object in one order."""
    # A signature covers the order that the signer saw.
    if os.environ.get("HL_HEXAGON_CODE_SIGNER"):
        return library
    image = bytearray(library)
    for found in _HEXAGON_LIBRARY.finditer(library):
        _sort_symbols(memoryview(image)[found.start() :])
    return bytes(image)


def without_embedded_code(listing: bytes) -> bytes:
    """In an assembly listing, each such object is one unreadable line."""
    return re.sub(rb'(?m)^\t\.asci[iz]\t"\\177ELF\\001.*$', b"\t/* The DSP's code is left out here. */", listing)


def _sort_symbols(image: memoryview) -> None:
    from elftools.elf.elffile import ELFFile
    from elftools.elf.relocation import RelocationSection
    from elftools.elf.sections import SymbolTableSection

    sections = list(ELFFile(io.BytesIO(image)).iter_sections())
    moved: dict[int, int] = {}
    # Its two tables have the same entries.
    for table in (section for section in sections if isinstance(section, SymbolTableSection)):
        nameless = [index for index, symbol in enumerate(table.iter_symbols()) if index and not symbol.name]
        starts = {index: table["sh_offset"] + index * _SYMBOL_BYTES for index in nameless}
        entries = sorted((bytes(image[start : start + _SYMBOL_BYTES]), index) for index, start in starts.items())
        for (entry, old), (new, start) in zip(entries, starts.items(), strict=True):
            image[start : start + _SYMBOL_BYTES], moved[old] = entry, new
    for section in (section for section in sections if isinstance(section, RelocationSection)):
        for index, relocation in enumerate(section.iter_relocations()):
            symbol = moved.get(relocation["r_info_sym"], relocation["r_info_sym"])
            at = section["sh_offset"] + index * section["sh_entsize"] + 4
            struct.pack_into("<I", image, at, symbol << 8 | relocation["r_info_type"])
