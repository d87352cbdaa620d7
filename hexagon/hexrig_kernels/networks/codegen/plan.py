"""A network as a device runs it: calls of separately compiled generators on pieces of a few blocks of memory."""

import hashlib
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from hexrig import Array, Part, UsageError
from hexrig_kernels.machine import ALIGNMENT, round_up
from hexrig_kernels.networks.graph.graph import Shape
from hexrig_kernels.window import MAX_TENSOR_BYTES


@dataclass(eq=False)
class Block:
    """Bytes that stay together. The plan gives them their offset."""

    space: Literal["input", "weights", "arena", "output"]
    size: int
    offset: int = 0
    index: int = 0  # among the inputs or the outputs
    content: Array | None = None


@dataclass(frozen=True)
class Buffer:
    """A block seen as a dense array. The shape is in NumPy's order, so a generator sees its reverse."""

    block: Block
    shape: Shape
    dtype: np.dtype[Any]

    def reshape(self, *shape: int) -> "Buffer":
        """See the same bytes with another shape."""
        assert math.prod(shape) * self.dtype.itemsize <= self.block.size
        return replace(self, shape=shape)

    def view(self, dtype: Any, *shape: int) -> "Buffer":
        """See the same bytes with another type and shape."""
        return replace(self, dtype=np.dtype(dtype)).reshape(*shape)


@dataclass(frozen=True)
class Call:
    """One call of a generator."""

    layer: str
    part: Part
    arguments: tuple[Buffer | np.generic, ...]  # the last one is the output

    @property
    def blocks(self) -> list[Block]:
        """The memory that it reads, and last the memory that it writes."""
        return [argument.block for argument in self.arguments if isinstance(argument, Buffer)]


@dataclass
class Plan:
    """The calls, in order."""

    calls: list[Call] = field(default_factory=list)

    def allocate(self, shape: Iterable[int], dtype: Any) -> Buffer:
        """Make room in the arena, from the call that writes it to the last that reads it. It starts undefined."""
        extents = tuple(shape)
        size = math.prod(extents) * np.dtype(dtype).itemsize
        if size > MAX_TENSOR_BYTES:
            raise UsageError(
                f"A tensor of shape {extents} would hold {size:,} bytes; the most is {MAX_TENSOR_BYTES:,}."
            )
        return Buffer(Block("arena", size), extents, np.dtype(dtype))

    def constant(self, array: Array) -> Buffer:
        """Give an array a place in the one buffer of weights."""
        return Buffer(Block("weights", array.nbytes, content=array), array.shape, array.dtype)

    def call(self, layer: str, part: Part, *arguments: Buffer | np.generic) -> None:
        """Call a generator with its inputs and then its one output. A call whose output nothing reads is dropped.

        Equal parts are compiled once, so what differs between layers of one shape is best passed as an argument.
        """
        self.calls.append(Call(layer, part, arguments))

    def drop_unread(self) -> None:
        """Drop the calls that no output needs."""
        kept: list[Call] = []
        read: set[Block] = set()
        for call in reversed(self.calls):
            *sources, output = call.blocks
            if output.space == "output" or output in read:
                kept.append(call)
                read.update(sources)
        self.calls = kept[::-1]

    def pack_weights(self) -> Array:
        """Give every constant its offset, and return the buffer that holds them all."""
        blocks = self._blocks("weights")
        end = 0
        for block in blocks:
            block.offset, end = end, round_up(end + block.size, ALIGNMENT)
        # Kernels may load a whole vector where less remains.
        packed = np.zeros(end + ALIGNMENT, np.uint8)
        for block in blocks:
            assert block.content is not None
            target = packed[block.offset : block.offset + block.size]
            target.view(block.content.dtype).reshape(block.content.shape)[...] = block.content
        return packed

    def place_in_arena(self) -> int:
        """Give each block the lowest offset that is free for its whole life, largest first. Returns the size."""
        lives: dict[Block, tuple[int, int]] = {}
        for time, call in enumerate(self.calls):
            for block in call.blocks:
                lives[block] = (lives.get(block, (time, time))[0], time)
        placed: list[Block] = []
        for block in sorted(self._blocks("arena"), key=lambda block: -block.size):
            born, dies = lives[block]
            rivals = [other for other in placed if lives[other][0] <= dies and born <= lives[other][1]]
            block.offset = 0
            for other in sorted(rivals, key=lambda other: other.offset):
                if block.offset + block.size <= other.offset:
                    break
                block.offset = max(block.offset, round_up(other.offset + other.size, ALIGNMENT))
            placed.append(block)
        return max((round_up(block.offset + block.size, ALIGNMENT) + ALIGNMENT for block in placed), default=0)

    def last_uses(self) -> list[tuple[int, int, int]]:
        """List, in order, the last call that uses each block of the arena, with the block's offset and its room."""
        last = {block: time for time, call in enumerate(self.calls) for block in call.blocks if block.space == "arena"}
        return sorted((time, block.offset, round_up(block.size, ALIGNMENT)) for block, time in last.items())

    def name_parts(self) -> tuple[dict[str, Part], list[str]]:
        """Return the distinct parts by function name, and each call's function. Parts are named after layers."""
        names: dict[str, str] = {}
        parts: dict[str, Part] = {}
        for call in self.calls:
            if (key := _key(call.part)) not in names:
                words = re.sub(r"[^A-Za-z0-9]+", "_", call.layer).strip("_")[-60:].strip("_")
                names[key] = f"layer_{words or 'unnamed'}_{hashlib.sha256(key.encode()).hexdigest()[:6]}"
                parts[names[key]] = replace(call.part, trusted=True)
        return parts, [names[_key(call.part)] for call in self.calls]

    def _blocks(self, space: str) -> list[Block]:
        return list(dict.fromkeys(block for call in self.calls for block in call.blocks if block.space == space))


def _key(part: Part) -> str:
    return repr((part.generator, sorted(part.params.items())))
