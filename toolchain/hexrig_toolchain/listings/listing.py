"""The statement and the assembly of one compiled generator."""

import tempfile
from functools import cached_property
from pathlib import Path

from hexrig_toolchain import generators, zig
from hexrig_toolchain.linking.symbols import Function, Symbols
from hexrig_toolchain.listings.blocks import Block, read_blocks
from hexrig_toolchain.listings.statements import Statement
from hexrig_toolchain.pipelines import Sources
from hexrig_toolchain.targets import Target

FORMS = ("stmt", "assembly")
# Halide's assembly does not say which of ARM's extensions it uses.
_ALL_OF_ARM = ".arch armv9-a+dotprod+fp16+sve2"
_MARK = "hexrig_block_"


class Listing:
    """What Halide wrote beside an object, which must include `FORMS`."""

    def __init__(self, code: Path, target: Target) -> None:
        self._assembly, self._target = code.with_suffix(".s").read_text(), target
        self.statement = Statement(code.with_suffix(".stmt").read_text())

    @cached_property
    def blocks(self) -> dict[str, list[Block]]:
        """Each function's blocks, in order."""
        return read_blocks(self._assembly, self.statement)

    def block_at(self, function: Function, address: int) -> Block | None:
        """The block at an address of a linked function. Only an assembler knows how long each instruction is."""
        blocks, lines = self.blocks.get(function.name, []), self._assembly.splitlines()
        for number, block in enumerate(blocks):
            lines[block.first_line] = f".type {_MARK}{number},%function\n{_MARK}{number}:\n{lines[block.first_line]}"
        with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
            marked = Path(scratch) / "marked.s"
            marked.write_text("\n".join([*[_ALL_OF_ARM] * (self._target.arch == "arm"), *lines, ""]))
            symbols = Symbols(zig.compile_c(marked, self._target, zig.vector_flags(self._target)))
        own = symbols.named(function.name)
        if not own or own.size != function.size:
            return None
        place = address - function.address + own.address
        marks = [mark for mark in symbols.functions if mark.name.startswith(_MARK) and mark.address <= place]
        return blocks[max(int(mark.name.removeprefix(_MARK)) for mark in marks)] if marks else None


def listing_of(sources: Sources, target: Target, function: str) -> Listing:
    """The listing of the main generator or of a part, by its function's name. It is compiled for that if need be."""
    generator = sources.parts.get(function, sources.main)
    folder = generators.generate(generator, target.with_features("no_runtime"), function, ("object", *FORMS)).folder
    return Listing(folder / f"{function}.o", target)


def generator_of(symbol: str, sources: Sources, main: str) -> str | None:
    """The function of the generator that a symbol comes from, where `main` is the main generator's."""
    names = (name for name in (main, *sources.parts) if symbol == name or symbol.startswith(f"{name}_"))
    return max(names, key=len, default=None)
