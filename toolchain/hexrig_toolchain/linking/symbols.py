"""The functions of a linked program, by address."""

from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path

_EXECUTABLE = 4


@dataclass(frozen=True, order=True)
class Function:
    """One function of a linked program, as its symbol table gives it."""

    address: int
    size: int
    name: str


class Symbols:
    """The functions of a linked program, which can be looked up by address or by name."""

    def __init__(self, program: Path) -> None:
        from elftools.elf.elffile import ELFFile
        from elftools.elf.sections import SymbolTableSection

        with program.open("rb") as file:
            elf = ELFFile(file)
            code = {number for number, section in enumerate(elf.iter_sections()) if section["sh_flags"] & _EXECUTABLE}
            table = elf.get_section_by_name(".symtab")
            symbols = table.iter_symbols() if isinstance(table, SymbolTableSection) else ()
            self.functions = sorted(
                Function(symbol["st_value"], symbol["st_size"], symbol.name)
                for symbol in symbols
                # Assembly often leaves the type of a function unsaid.
                if symbol["st_shndx"] in code
                and (symbol["st_info"]["type"] == "STT_FUNC" or symbol["st_info"]["bind"] == "STB_GLOBAL")
            )

    def at(self, address: int) -> Function | None:
        """The function that holds this address, if any does."""
        index = bisect_right(self.functions, address, key=lambda function: function.address) - 1
        found = self.functions[index] if index >= 0 else None
        return found if found and address < found.address + found.size else None

    def named(self, name: str) -> Function | None:
        """The function of this name, if there is one."""
        return next((function for function in self.functions if function.name == name), None)
