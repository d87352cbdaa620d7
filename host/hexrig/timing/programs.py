"""Turns a linked program into the model's tables, and into the program that records a call for it."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from hexrig.model.workload import Array
from hexrig.timing import tables
from hexrig_toolchain import cache
from hexrig_toolchain.fingerprints import file_digest
from hexrig_toolchain.machine_code.instructions import STACK_POINTER, V0, Access, Flow, Instruction, Unit
from hexrig_toolchain.machine_code.packets import Packet, read_code
from hexrig_toolchain.machine_code.recording import block_starts, rewriter_key, write_recording_program
from hexrig_toolchain.pipelines import FUNCTION

# The stage at which a scalar result is ready, and those at which one is read, as in LLVM's itineraries for v66.
# Those have 5 for floats, but a chain of additions was timed at six cycles each on a v73.
_RESULT_STAGE = {Unit.MULTIPLY: 4, Unit.LOAD: 4, Unit.FLOAT: 7}
_SIMPLE_STAGE, _READ_STAGE, _EARLY_STAGE = 3, 2, 1
_UNIT_FLAGS = {
    Unit.VECTOR: tables.IS_VECTOR,
    Unit.GATHER: tables.IS_VECTOR | tables.IS_GATHER,
    Unit.EXTRACT: tables.IS_VECTOR | tables.IS_EXTRACT,
}
_PARALLEL_LOOP, _ASYNCHRONOUS_TASKS = "serial_par_for", "halide_do_parallel_tasks"
# What to note when a function is entered, and the register that holds it.
_ON_ENTRY = {
    _PARALLEL_LOOP: (tables.STACK, STACK_POINTER),
    **dict.fromkeys(["halide_malloc", "halide_vtcm_malloc"], (tables.ASKED, 1)),
    **dict.fromkeys(["halide_free", "halide_vtcm_free"], (tables.FREED, 1)),
    "HAP_request_VTCM": (tables.ASKED, 0),
    "HAP_release_VTCM": (tables.FREED, 0),
}
_ON_RETURN = {
    "halide_malloc": tables.GIVEN_HEAP,
    **dict.fromkeys(["halide_vtcm_malloc", "HAP_request_VTCM"], tables.GIVEN_VTCM),
}

Row = tuple[int, ...]


@dataclass(frozen=True)
class Program:
    """A program as the model sees it."""

    recorder: Path  # the executable that records the call
    packets: Array
    operands: Array
    accesses: Array
    functions: list[str]  # of each packet

    @property
    def is_asynchronous(self) -> bool:
        """Whether the pipeline has an async() stage, for which it starts threads of its own."""
        both = tables.IS_HALIDE | tables.STARTS_THREADS
        return bool((self.packets["flags"] & both == both).any())


def read_program(executable: Path, parts: Collection[str]) -> Program:
    """Decode a linked program into the model's tables.

    `parts` names the pipelines that are linked in beside the main one.
    """
    key = (executable, sorted(parts), [file_digest(Path(path)) for path in (__file__, tables.__file__)], rewriter_key())
    folder = cache.cached("recorder", key, lambda folder: _write(executable, parts, folder))
    arrays = {name: np.fromfile(folder / name, tables.ARGUMENTS[name]) for name in ("packets", "operands", "accesses")}
    return Program(folder / "runner", **arrays, functions=json.loads((folder / "functions.json").read_text()))


def _write(executable: Path, parts: Collection[str], folder: Path) -> None:
    code = read_code(executable)
    starts = block_starts(code.packets)
    rows: list[Row] = []
    operands: list[Row] = []
    accesses: list[Row] = []
    recorded: list[list[int]] = []
    for packet, (place_flags, events) in zip(code.packets, _by_place(code.packets, parts), strict=True):
        flags, groups, own = _by_instructions(packet.instructions)
        uses = [*events, *own]
        counts = (*map(len, groups), len(uses))
        rows.append((packet.address, flags | place_flags, len(operands), len(accesses), 0, 0, *counts))
        operands += [operand for group in groups for operand in group]
        accesses += map(_access_row, uses)
        recorded.append([each for use in uses for each in (use.base, use.indexer, *use.shape) if each is not None])

    packets, firsts = np.array(rows, tables.PACKET), np.flatnonzero(starts)
    packets["flags"][firsts] |= tables.STARTS_BLOCK
    packets["flags"][firsts - 1] |= tables.ENDS_BLOCK
    packets["block_words"][firsts] = 2 + np.add.reduceat(list(map(len, recorded)), firsts)
    packets["block_flags"][firsts] = np.bitwise_or.reduceat(packets["flags"], firsts)
    packets.tofile(folder / "packets")
    np.array(operands, tables.OPERAND).tofile(folder / "operands")
    np.array(accesses, tables.ACCESS).tofile(folder / "accesses")
    (folder / "functions.json").write_text(json.dumps([packet.function for packet in code.packets]))
    write_recording_program(executable, code, starts, recorded, folder / "runner")


def _by_place(packets: Sequence[Packet], parts: Collection[str]) -> Iterator[tuple[int, list[Access]]]:
    """The flags that each packet has from its function, and the values that the model must be told there."""
    functions = {packet.address: packet.function for packet in packets}
    pipelines = (FUNCTION, *parts)
    function, called = None, ""
    for packet in packets:
        is_first, function = packet.function != function, packet.function
        flags = tables.IS_HALIDE if function.startswith(pipelines) else 0
        events = [(_ON_RETURN[called], 0)] if called in _ON_RETURN else []
        if is_first:
            events = [_ON_ENTRY[function]] if function in _ON_ENTRY else []
            flags |= tables.STARTS_PART * (function in parts) | tables.STARTS_TASKS * (function == _PARALLEL_LOOP)
        called = ""
        for _, instruction in packet.instructions:
            if instruction.flow == Flow.CALL and instruction.relative:
                called = functions.get(packet.address + instruction.relative.offset, "")
                flags |= tables.STARTS_THREADS * (called == _ASYNCHRONOUS_TASKS)
            elif instruction.flow in (Flow.CALL, Flow.RETURN) and function == _PARALLEL_LOOP:
                flags |= tables.CALLS_TASK if instruction.flow == Flow.CALL else tables.ENDS_TASKS
        yield flags, [Access(event, 0, register) for event, register in events]  # type: ignore[arg-type]


@lru_cache(1 << 16)
def _by_instructions(placed: tuple[tuple[int, Instruction], ...]) -> tuple[int, list[list[Row]], list[Access]]:
    """A packet's flags, its four runs of operands, and its accesses with the loads first."""
    instructions = [instruction for _, instruction in placed]
    flags, reads, writes = 0, dict[int, int](), dict[int, int]()
    for each in instructions:
        flags |= _UNIT_FLAGS.get(each.unit, 0) | tables.IS_CONDITIONAL * each.is_conditional
        reads = dict.fromkeys(each.reads, _READ_STAGE) | reads | dict.fromkeys(each.early, _EARLY_STAGE)
        writes |= dict.fromkeys(each.writes, _RESULT_STAGE.get(each.unit, _SIMPLE_STAGE))
        writes |= dict.fromkeys(each.increments, _SIMPLE_STAGE)
    forwarded = {register for each in instructions for register in each.forwards}
    groups: list[list[Row]] = [
        [row for row in reads.items() if row[0] < V0],
        [row for row in reads.items() if row[0] >= V0 and row[1] == _EARLY_STAGE and row[0] not in forwarded],
        [row for row in writes.items() if row[0] < V0],
        [row for row in writes.items() if row[0] >= V0],
    ]
    accesses = [each.access for each in instructions if each.access]
    return flags, groups, sorted(accesses, key=lambda access: access.use in (tables.STORE, tables.VECTOR_STORE))


def _access_row(access: Access) -> Row:
    predicate, negated, is_new = access.condition or (-1, False, False)
    registers = (access.base is not None, access.indexer is not None, access.shift, len(access.shape))
    return (access.use, access.size, access.alignment, *registers, negated, is_new, predicate, access.offset)
