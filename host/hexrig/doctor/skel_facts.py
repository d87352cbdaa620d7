"""Describes a skel as the DSP's loader sees it."""

from pathlib import Path


def describe_skel(path: Path) -> str:
    """Its header, segments, dynamic tags, kinds of relocation and imports, a line each."""
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile
    from elftools.elf.relocation import RelocationTable

    with path.open("rb") as file:
        elf = ELFFile(file)
        lines = [f"{path.name}: {path.stat().st_size} bytes, {elf['e_type']}, flags {elf['e_flags']:#x}"]
        for segment in elf.iter_segments():
            fields = ("offset", "vaddr", "filesz", "memsz", "flags", "align")
            lines.append(" ".join([str(segment["p_type"]), *(f"{name}={segment[f'p_{name}']:#x}" for name in fields)]))
        lines.append(f"sections: {' '.join(section.name for section in elf.iter_sections())}")
        (dynamic,) = (segment for segment in elf.iter_segments() if isinstance(segment, DynamicSegment))
        tags = [(tag["d_tag"], getattr(tag, "needed", hex(tag["d_val"]))) for tag in dynamic.iter_tags()]
        lines.append(f"tags: {' '.join(f'{hex(tag) if isinstance(tag, int) else tag}={value}' for tag, value in tags)}")
        tables = [table for table in dynamic.get_relocation_tables().values() if isinstance(table, RelocationTable)]
        kinds = {relocation["r_info_type"] for table in tables for relocation in table.iter_relocations()}
        lines.append(f"relocation types: {' '.join(map(str, sorted(kinds)))}")
        imports = sorted(symbol.name for symbol in dynamic.iter_symbols() if symbol["st_shndx"] == "SHN_UNDEF")
        return "\n".join([*lines, f"imports: {' '.join(filter(None, imports))}"])
