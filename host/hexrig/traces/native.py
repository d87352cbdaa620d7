"""Calls the pipelines of generators.py. Each is compiled once and cached, so a later run never loads Halide."""

import ctypes
import struct
from functools import cache as memoize
from pathlib import Path

from hexrig.model.workload import Array
from hexrig.traces.packets import MOST_DIMENSIONS
from hexrig_toolchain import cache, generators, zig
from hexrig_toolchain.fingerprints import file_digest
from hexrig_toolchain.targets import Target

BLOCK = 16  # lanes handled at once; a stretch of words is followed by this much padding
# The columns of a table that has an entry for each kind of packet.
LANES, DIMENSIONS, BLOCK_BITS, TURNS, FIRST_ROW, BASE = COLUMNS = range(6)
# The columns of a table that has a row for each dimension of each Func.
ORIGIN, STRIDE = range(2)

_SOURCE = Path(__file__).with_name("generators.py")
_TARGET = Target.parse("host-no_runtime-no_asserts-no_bounds_query-large_buffers")
# halide_buffer_t, of which these pipelines read only the host and dim pointers; and halide_dimension_t.
_BUFFER = struct.Struct("QPPQIiPP")
_DIMENSION = struct.Struct("iiiI")


def table_entry(lanes: int, dimensions: int, first_row: int, base: int = 0) -> tuple[int, ...]:
    """Make the table's entry for one kind of packet.

    A packet with no dimensions is handled as if it had one, in row 0, which belongs to no Func.
    """
    block_bits = ((lanes - 1) // BLOCK).bit_length()
    return lanes, dimensions, block_bits, max(dimensions, 1) << block_bits, first_row if dimensions else 0, base


@memoize
def _library(name: str, bits: int | None) -> ctypes.CDLL:
    def make(folder: Path) -> None:
        generator = generators.Generator(_SOURCE, name, {} if bits is None else {"bits": str(bits)})
        code = generators.generate(generator, _TARGET, "pipeline").folder / "pipeline.o"
        heap = zig.compile_c("trace/plain_heap.c", _TARGET)
        library = zig.link("pipeline.so", ["ld.lld", "-shared", "-Bsymbolic", code, heap], where="the trace reader")
        (folder / library.name).write_bytes(library.read_bytes())

    key = (name, bits, file_digest(_SOURCE), file_digest(__file__), MOST_DIMENSIONS, generators.halide_key(_TARGET))
    return ctypes.CDLL(str(cache.cached("trace-reader", key, make) / "pipeline.so"))


def call(name: str, *arguments: int | Array, bits: int | None = None) -> None:
    """Call the named pipeline on 32-bit numbers and contiguous arrays, in its generator's order.

    Other threads run meanwhile.
    """
    described = [_describe(argument) if not isinstance(argument, int) else argument for argument in arguments]
    _library(name, bits).pipeline(*described)


def _describe(array: Array) -> "ctypes.Array[ctypes.c_char]":
    memory = ctypes.create_string_buffer(_BUFFER.size + array.ndim * _DIMENSION.size)
    dimensions = ctypes.addressof(memory) + _BUFFER.size
    _BUFFER.pack_into(memory, 0, 0, 0, array.ctypes.data, 0, 0, array.ndim, dimensions, 0)
    for index, (extent, stride) in enumerate(zip(array.shape[::-1], array.strides[::-1], strict=True)):
        _DIMENSION.pack_into(memory, _BUFFER.size + index * _DIMENSION.size, 0, extent, stride // array.itemsize, 0)
    return memory
