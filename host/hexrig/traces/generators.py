"""The Halide pipelines that do the work on every packet of a trace.

Each takes a stretch of the trace as 32-bit words. They are built without assertions and meet damaged input, so every
address is clamped. Halide has no `while`, but it shortens a loop to the range that a `where` allows.
"""

from typing import Any

import halide as hl

from hexrig.traces.native import BASE, BLOCK, BLOCK_BITS, DIMENSIONS, FIRST_ROW, LANES, ORIGIN, STRIDE, TURNS
from hexrig.traces.packets import MOST_DIMENSIONS

MOST = 1 << 16  # more than any packet has of lanes, or of words in its name
MOST_TURNS = MOST // BLOCK * MOST_DIMENSIONS
MIXER = 0x9E3779B97F4A7C15

x, y, z = hl.Var("x"), hl.Var("y"), hl.Var("z")


def within(index: Any, count: Any) -> Any:
    """Clamp an index into a buffer of `count` elements, so that a damaged trace cannot reach outside it."""
    # Unsigned, so that one comparison serves both ends.
    return hl.unsafe_promise_clamped(hl.i32(hl.min(hl.u32(index), hl.u32(count - 1))), 0, count - 1)


def at(buffer: Any, index: Any) -> Any:
    """Read a one-dimensional buffer, with the index clamped into it."""
    return buffer[within(index, buffer.dim(0).extent())]


def cell(table: Any, column: Any, row: Any) -> Any:
    """Read a table, with the row clamped into it."""
    return table[column, within(row, table.dim(1).extent())]


def start_at_zero(*buffers: Any) -> None:
    """Require that every dimension of these buffers starts at 0."""
    for buffer in buffers:
        parameter = buffer.output_buffer() if isinstance(buffer, hl.Func) else buffer
        for dimension in range(parameter.dimensions()):
            parameter.dim(dimension).set_min(0)


def lane_of(words: Any, first: Any, lane: Any) -> Any:
    """Read one lane of the block of words at `first`. Only `first` is clamped, so a block is one vector load."""
    return words[within(first, words.dim(0).extent() - BLOCK) + lane]


@hl.generator(name="walk")
class Walk:
    """Finds where each packet starts. From the first that does not fit before `end`, the offsets repeat."""

    words = hl.InputBuffer(hl.UInt(32), 1)
    start = hl.InputScalar(hl.Int(32))
    end = hl.InputScalar(hl.Int(32))
    count = hl.InputScalar(hl.Int(32))
    offsets = hl.OutputBuffer(hl.Int(32), 1)

    def generate(self) -> None:
        packet = hl.RDom([hl.Range(1, self.count - 1)]).x
        self.offsets[x] = hl.undef(hl.Int(32))
        self.offsets[0] = self.start
        here = self.offsets[packet - 1]
        # By induction, no offset passes `end`.
        following = here + hl.i32(self.words[hl.unsafe_promise_clamped(here, 0, self.end)] >> 2)
        self.offsets[packet] = hl.select(following <= self.end, following, here)
        start_at_zero(self.words, self.offsets)


@hl.generator(name="classify")
class Classify:
    """Hashes each packet, less its ids, coordinates and values, and looks up its kind, which is -1 if it is new."""

    words = hl.InputBuffer(hl.UInt(32), 1)
    offsets = hl.InputBuffer(hl.Int(32), 1)
    header_words = hl.InputScalar(hl.Int(32))
    event_at = hl.InputScalar(hl.Int(32))
    type_at = hl.InputScalar(hl.Int(32))
    element_at = hl.InputScalar(hl.Int(32))
    slot_hashes = hl.InputBuffer(hl.UInt(64), 1)
    slot_kinds = hl.InputBuffer(hl.Int(32), 1)
    slot_shift = hl.InputScalar(hl.UInt(32))
    probes = hl.InputScalar(hl.Int(32))
    hashes = hl.OutputBuffer(hl.UInt(64), 1)
    kinds = hl.OutputBuffer(hl.Int(32), 1)

    def generate(self) -> None:
        def field(position: Any) -> Any:
            return at(self.words, self.offsets[x] + position)

        def mix(state: Any, low: Any, high: Any = 0) -> Any:
            product = (state ^ hl.u64(low) ^ (hl.u64(high) << 32)) * hl.u64(MIXER)
            return product ^ (product >> 29)

        size, event, coordinates = field(0), field(self.event_at), field(self.header_words - 1)
        accesses = event <= 1
        type_word = hl.select(accesses, field(self.type_at), 0)
        element = hl.select(accesses, field(self.element_at), 0)
        value_bytes = (type_word >> 16) * ((((type_word >> 8) & 255) + 7) >> 3)
        name_at = hl.i32(hl.min(hl.u32(self.header_words) + coordinates + (value_bytes >> 2), size >> 2))
        name_words = hl.select(accesses, hl.i32(size >> 2) - name_at, 0)

        # The name's first word may start with values, and its last ends in padding that nobody cleared.
        part = hl.RDom([hl.Range(0, MOST)])
        part.where(part.x < name_words)
        word = field(name_at + part.x) | hl.select(part.x == 0, (hl.u32(1) << (value_bytes % 4 * 8)) - 1, 0)
        nuls = (word - 0x01010101) & ~word & hl.u32(0x80808080)
        state = hl.Func("state")
        state[x] = mix(mix(mix(hl.u64(1), size, event), coordinates, type_word), element)
        state[x] = mix(state[x], word & (nuls ^ (nuls - 1)))
        self.hashes[x] = state[x]

        probe = hl.RDom([hl.Range(0, self.probes)]).x
        slot = hl.i32(self.hashes[x] >> self.slot_shift) + probe
        self.kinds[x] = -1
        found = at(self.slot_hashes, slot) == self.hashes[x]
        self.kinds[x] = hl.select(found, at(self.slot_kinds, slot), self.kinds[x])

        state.compute_at(self.hashes, x)
        self.kinds.vectorize(x, BLOCK, hl.TailStrategy.GuardWithIf)
        self.kinds.update().reorder(x, probe)
        start_at_zero(self.words, self.offsets, self.slot_hashes, self.slot_kinds, self.hashes, self.kinds)


def about(generator: Any, column: int, packet: Any) -> Any:
    """Read one column of the table's entry for this packet's kind."""
    return cell(generator.table, column, generator.kinds[packet])


def each_block(generator: Any, turn: Any, packet: Any) -> tuple[Any, Any, Any]:
    """The dimension, the block of lanes and the first coordinate's position, for one turn of a loop over both.

    It is one loop because Halide shortens only the innermost.
    """
    block_bits = hl.u32(about(generator, BLOCK_BITS, packet))
    dimension, block = turn >> block_bits, turn & ((1 << block_bits) - 1)
    first = generator.offsets[packet] + generator.header_words + dimension * about(generator, LANES, packet)
    return dimension, hl.i32(block), first


@hl.generator(name="bound")
class Bound:
    """Widens, for each row and each lane of a block, the range of the coordinates seen."""

    words = hl.InputBuffer(hl.Int(32), 1)
    offsets = hl.InputBuffer(hl.Int(32), 1)
    kinds = hl.InputBuffer(hl.Int(32), 1)
    header_words = hl.InputScalar(hl.Int(32))
    table = hl.InputBuffer(hl.Int(32), 2)
    row_count = hl.InputScalar(hl.Int(32))
    limits = hl.OutputBuffer([hl.Int(32), hl.Int(32)], 2)

    def generate(self) -> None:
        loops = hl.RDom([hl.Range(0, MOST_TURNS), hl.Range(0, self.kinds.dim(0).extent())])
        turn, packet = loops.x, loops.y
        loops.where(turn < about(self, TURNS, packet))
        dimension, block, first = each_block(self, turn, packet)
        in_use = x < about(self, LANES, packet) - block * BLOCK
        seen = hl.select(in_use, lane_of(self.words, first + block * BLOCK, x), at(self.words, first))
        row = within(about(self, FIRST_ROW, packet) + dimension, self.row_count)
        self.limits[x, y] = (hl.undef(hl.Int(32)), hl.undef(hl.Int(32)))
        self.limits[x, row] = (hl.min(self.limits[x, row][0], seen), hl.max(self.limits[x, row][1], seen))

        self.limits.bound(x, 0, BLOCK).update().reorder(x, turn, packet).vectorize(x)
        start_at_zero(self.words, self.offsets, self.kinds, self.table)


@hl.generator(name="scatter")
class Scatter:
    """Writes the values of the packets to their cells, in order. With 0 bits, it writes ones."""

    bits = hl.GeneratorParam(8)

    words = hl.InputBuffer(hl.UInt(32), 1)
    offsets = hl.InputBuffer(hl.Int(32), 1)
    kinds = hl.InputBuffer(hl.Int(32), 1)
    header_words = hl.InputScalar(hl.Int(32))
    table = hl.InputBuffer(hl.Int(32), 2)
    rows = hl.InputBuffer(hl.UInt(32), 2)
    cell_count = hl.InputScalar(hl.Int(32))

    def configure(self: Any) -> None:
        self.add_input("values", hl.InputBuffer(hl.UInt(min(self.bits or 8, 32)), 1))
        self.add_output("cells", hl.OutputBuffer(hl.UInt(self.bits or 8), 1))

    def generate(self: Any) -> None:
        # The cell for lane x of block y of packet z.
        place = hl.Func("place")
        turns = hl.RDom([hl.Range(0, MOST_TURNS)])
        turns.where(turns.x < about(self, TURNS, z))
        dimension, block, first = each_block(self, turns.x, z)
        origin, stride = (cell(self.rows, column, about(self, FIRST_ROW, z) + dimension) for column in (ORIGIN, STRIDE))
        block = hl.clamp(block, 0, MOST // BLOCK - 1)
        place[x, y, z] = hl.undef(hl.UInt(32))
        so_far = hl.select(dimension == 0, hl.u32(about(self, BASE, z)), place[x, block, z])
        place[x, block, z] = so_far + (lane_of(self.words, first + block * BLOCK, x) - origin) * stride

        loops = hl.RDom([hl.Range(0, MOST), hl.Range(0, self.kinds.dim(0).extent())])
        lane, packet = loops.x, loops.y
        lanes = about(self, LANES, packet)
        loops.where(lane < lanes)
        values_at = self.offsets[packet] + self.header_words + about(self, DIMENSIONS, packet) * lanes
        if self.bits == 0:
            value = hl.u8(1)
        elif self.bits == 64:  # aligned only to words
            low, high = (at(self.values, values_at + 2 * lane + half) for half in (0, 1))
            value = hl.u64(low) | (hl.u64(high) << 32)
        else:
            count = self.values.dim(0).extent()
            index = within(values_at * (32 // self.bits), count - lanes) + lane
            value = self.values[hl.unsafe_promise_clamped(index, 0, count - 1)]
        self.cells[x] = hl.undef(self.cells.type())
        self.cells[within(place[lane % BLOCK, lane // BLOCK, packet], self.cell_count)] = value

        place.compute_at(self.cells, packet).hoist_storage_root().bound_extent(x, BLOCK).bound_storage(y, MOST // BLOCK)
        place.update().reorder(x, turns.x).vectorize(x)
        start_at_zero(self.words, self.offsets, self.kinds, self.table, self.rows, self.values, self.cells)
