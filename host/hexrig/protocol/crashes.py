"""Says in which Func a pipeline crashed, and which buffer lies nearest to the address."""

import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from hexrig.protocol.report import Report
from hexrig_toolchain.errors import BuildError, listed
from hexrig_toolchain.linking.symbols import Function, Symbols
from hexrig_toolchain.listings.blocks import Block
from hexrig_toolchain.listings.expressions import Lanes, read_stores
from hexrig_toolchain.listings.listing import Listing, generator_of, listing_of
from hexrig_toolchain.pipelines import FUNCTION, Sources
from hexrig_toolchain.targets import Target

# c/qemu/poisoned_calls.S puts this in the callee-saved registers; a spill lands within a frame of it.
_POISONED_REGISTER, _LARGEST_FRAME = 0x3DEAD000, 1 << 20
_NULL_PAGE_BYTES = 4096
_R16 = (
    "It used a callee-saved register before setting it, and on hardware the result would depend on the caller. LLVM"
    " miscompiles functions that way (r16) where a stack buffer's size varies. Bound that size, or use the heap."
)


class _Memory(NamedTuple):
    """Where a buffer lies. Of a Func's, only the place of the whole stack or heap is known."""

    name: str
    place: range
    holder: str = ""


@dataclass(frozen=True)
class Crash:
    """A crash in a program that was built from `sources`."""

    executable: Path
    sources: Sources
    target: Target
    pc: int  # as linked, without any load address
    address: int | None  # of a bad access

    @classmethod
    def reported(cls, report: Report, executable: Path, sources: Sources, target: Target) -> "Crash":
        """The crash that the runner's own handler has reported."""
        number, pc, address, anchor = report.rows("crash")[0][:4]
        known = Symbols(executable).named("system_watch")
        accessed = address % (1 << 64) if number in (signal.SIGSEGV, signal.SIGBUS) else None
        return cls(executable, sources, target, pc - (anchor - known.address if known else 0), accessed)

    @property
    def place(self) -> str:
        """The Func, or else the function."""
        if not self._function:
            return "a library"
        name, block = self._function.name, self._block
        if block and block.func:
            return f"the Func '{block.func}'" + (
                f" of {self._generator}" if self._generator in self.sources.parts else ""
            )
        if not self._generator and self._listing:
            callers = map(self._listing.statement.extern_stages, self._listing.statement.functions)
            if stages := listed(func for each in callers for func in each.get(name, ())):
                return f"{name}, which computes the extern stage {stages}"
        return name.removeprefix(f"{FUNCTION}_")

    def describe(self, report: Report, buffers: Mapping[str, range]) -> str:
        """The whole account of a `reported` crash."""
        name = signal.Signals(report.numbers("crash")[0]).name
        at = "" if self.address is None else f", at address {self.address:#x}"
        return "\n".join([f"The pipeline crashed with {name} in {self.place}{at}.", *self.hints(report, buffers)])

    def hints(self, report: Report, buffers: Mapping[str, range]) -> list[str]:
        """Sentences on the address. `buffers` has the bytes of each argument in the runner's arena."""
        if self.address is None:
            return []
        if abs(self.address - _POISONED_REGISTER) < _LARGEST_FRAME:
            return [_R16]
        if self.address < _NULL_PAGE_BYTES:
            return ["That is a null pointer, or just past one."]
        memory = self._memory(report, buffers)
        if not (tables := self._tables()):
            return _nearest(self.address, memory, "")
        # Halide checks every other index before it starts, and a wild one may end up beside any buffer.
        cause = f"That Func indexes {listed(tables)} by values that it loads. Check any unsafe_promise_clamped."
        return [cause, *_nearest(self.address, [each for each in memory if each.name in tables], " that it indexes so")]

    @cached_property
    def _function(self) -> Function | None:
        return Symbols(self.executable).at(self.pc)

    @property
    def _main(self) -> str:
        return self.sources.exported_as or FUNCTION

    @cached_property
    def _generator(self) -> str | None:
        return generator_of(self._function.name, self.sources, self._main) if self._function else None

    @cached_property
    def _listing(self) -> Listing | None:
        # The crash must be reported even if this second build fails.
        with suppress(BuildError):
            return listing_of(self.sources, self.target, self._generator or self._main)
        return None

    @cached_property
    def _block(self) -> Block | None:
        with suppress(BuildError):
            if self._function and self._generator and self._listing:
                return self._listing.block_at(self._function, self.pc)
        return None

    def _memory(self, report: Report, buffers: Mapping[str, range]) -> list[_Memory]:
        if (arena := report.last("arena")) is None:
            return []
        memory = [_Memory(name, range(arena + place.start, arena + place.stop)) for name, place in buffers.items()]
        top, size = report.rows("stack_top")[-1]
        heap, peak = report.last("heap_start"), report.last("heap") or 0
        for line in self._listing.statement.root.within() if self._listing else ():
            if line.allocated and not line.is_on_heap:
                memory.append(_Memory(line.allocated, range(top - size, top), "the stack"))
            elif line.allocated and heap:
                memory.append(_Memory(line.allocated, range(heap, heap + peak), "the heap"))
        return memory

    def _tables(self) -> list[str]:
        if not (self._block and self._block.scope):
            return []
        lines = (line for line in self._block.scope.within(loops=False) if line.func == self._block.func)
        accesses = (access for store in read_stores(lines) for access in store.accesses())
        return [access.buffer for access in accesses if access.lanes == Lanes.LOOKED_UP]


def _nearest(address: int, memory: Sequence[_Memory], which: str) -> list[str]:
    if not memory:
        return []
    _, place, holder = min(memory, key=lambda each: max(each.place.start - address, address - each.place.stop))
    names = " or ".join(dict.fromkeys(f"'{each.name}'" for each in memory if each.place == place))
    if address < place.start:
        where = f"{place.start - address:,} bytes before"
    else:
        where = "inside" if address in place else f"{address - place.stop:,} bytes past the end of"
    return [
        f"The nearest buffer{which} is {names}{holder and f', on {holder}'}. The address is {where} {holder or 'it'}."
    ]
