"""A trace as a series of chunks of whole packets. It can be read several times, even from a pipe."""

import io
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from os import PathLike
from typing import IO, cast

import numpy as np

from hexrig.model.workload import Array
from hexrig.traces import native
from hexrig.traces.kinds import Kinds
from hexrig.traces.packets import V21, CutPacketError, DamagedPacketError, Kind, detect_layout, parse
from hexrig_toolchain.errors import UsageError

Source = str | PathLike[str] | IO[bytes]
_Stretch = tuple[int, Array, Array]  # position, words, and what `_walk` gives

# Holds the largest packet that the header can describe, and stays in the processor's cache.
CHUNK_BYTES = 7 << 20
# So much is kept of the first reading, to spare later ones the walk. It covers 12 million packets.
INDEX_BYTES = 96 << 20
MOST_KINDS = 100_000
_FIRST_GUESS_PACKETS = 256


@dataclass(frozen=True)
class Chunk:
    """A series of whole packets from a trace. Its arrays are valid until the next chunk is taken."""

    position: int  # in the trace, in bytes
    words: Array
    offsets: Array  # of the packets, in words
    kinds: Array  # for each packet, its position in TraceFile.kinds


@contextmanager
def opened(source: Source) -> Iterator["TraceFile"]:
    """Open a trace from a path or a binary stream, for the length of the block."""
    name = str(source if isinstance(source, str | PathLike) else getattr(source, "name", "the stream"))
    try:
        with ExitStack() as stack:
            stream = stack.enter_context(open(source, "rb")) if isinstance(source, str | PathLike) else source
            copy = None if stream.seekable() else stack.enter_context(tempfile.TemporaryFile())
            yield TraceFile(name, stream, copy)
    except OSError as error:
        raise UsageError(f"Cannot read {name}: {error.strerror or error}.") from error


class TraceFile:
    """An open trace, which can be read several times. One that comes through a pipe is copied as it is first read."""

    def __init__(self, name: str, stream: IO[bytes], copy: IO[bytes] | None) -> None:
        """The first reading fills `copy`, where there is one, and later readings use it."""
        self.name = name
        self.layout = V21
        self.cut_at: int | None = None  # where a last, incomplete packet starts
        self._stream, self._copy = stream, copy
        self._start = 0 if copy else stream.tell()
        self._length: int | None = None  # fixed by the first reading, since a program may still be appending
        self._kinds = Kinds()
        self._index: dict[int, tuple[Array, Array]] = {}  # offsets and kinds, by position
        self._index_bytes = 0
        self._buffers = [np.zeros(CHUNK_BYTES // 4 + native.BLOCK, np.uint32) for _ in range(2)]

    @property
    def kinds(self) -> list[Kind]:
        """The kinds of packet that have been seen. The list grows during the first reading."""
        return self._kinds.known

    def chunks(self) -> Iterator[Chunk]:
        """Read the trace from its start, one chunk at a time."""
        # A thread that waits on a pipe could not be interrupted.
        waits = self._copy is not None and self._length is None
        for position, words, offsets in self._stretches() if waits else _one_ahead(self._stretches()):
            if position in self._index:
                kinds = self._index[position][1]
            else:
                kinds = self._kinds.classify(words, offsets[:-1], self.layout, partial(self._examine, position, words))
                if self._index_bytes < INDEX_BYTES:
                    self._index[position] = (offsets.copy(), kinds)
                    self._index_bytes += offsets.nbytes + kinds.nbytes
            yield Chunk(position, words, offsets[:-1], kinds)

    def _stretches(self) -> Iterator[_Stretch]:
        if self._length is not None:
            self._stream, self._copy = self._copy or self._stream, None
            self._stream.seek(self._start)
        position, left_over = 0, memoryview(b"")
        for words in cycle(self._buffers):
            data = words.data.cast("B")
            data[: len(left_over)] = left_over
            wanted = CHUNK_BYTES if self._length is None else min(CHUNK_BYTES, self._length - position)
            filled = len(left_over) + self._fill(data[len(left_over) : wanted])
            if position == 0:
                self.layout = detect_layout(data[:filled])
            offsets = self._index[position][0] if position in self._index else _walk(words, filled // 4)
            if len(offsets) == 1:
                self._check_end(position, data[:filled])
                self._length = position
                return
            yield position, words, offsets
            used = 4 * int(offsets[-1])
            position, left_over = position + used, data[used:filled]

    def _fill(self, space: memoryview) -> int:
        filled = 0
        while filled < len(space) and (count := cast(io.BufferedIOBase, self._stream).readinto(space[filled:])):
            filled += count
        if self._copy:
            self._copy.write(space[:filled])
        return filled

    def _check_end(self, position: int, rest: memoryview) -> None:
        """Tell whether the trace ends, is cut or is damaged at a place where no whole packet follows."""
        try:
            if rest:
                parse(rest, self.layout)
        except DamagedPacketError as error:
            raise self.damage(position, str(error)) from None
        except CutPacketError:
            if len(rest) == CHUNK_BYTES:
                raise self.damage(position, f"claims more than {CHUNK_BYTES} bytes") from None
            self.cut_at = position

    def _examine(self, position: int, words: Array, offset: int) -> Kind:
        if len(self.kinds) >= MOST_KINDS:
            raise UsageError(f"{self.name} has more than {MOST_KINDS:,} kinds of packet, which is the limit.")
        try:
            return parse(words[offset:].data.cast("B"), self.layout)
        except DamagedPacketError as error:
            raise self.damage(position + 4 * offset, str(error)) from None

    def damage(self, position: int, fault: str) -> UsageError:
        """Make the error for a bad packet at this offset. `fault` completes "the packet ..."."""
        if position == 0:
            return UsageError(
                f"{self.name} is not a binary Halide trace: the packet at offset 0 {fault}. "
                "Make one with `hexrig trace`, or run a traced pipeline with HL_TRACE_FILE set."
            )
        return UsageError(f"{self.name} is damaged: the packet at offset {position} {fault}.")


def _one_ahead(stretches: Iterator[_Stretch]) -> Iterator[_Stretch]:
    """Yield each stretch of the file, while a thread reads and walks the next."""
    with ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(next, stretches, None)
        while stretch := ahead.result():
            ahead = reader.submit(next, stretches, None)
            yield stretch


def _walk(words: Array, end: int) -> Array:
    """The offsets of the packets that lie wholly before `end`, and last the offset that follows them."""
    offsets = np.empty(end + _FIRST_GUESS_PACKETS + 1, np.int32)
    offsets[0] = walked = 0
    guessed = _FIRST_GUESS_PACKETS
    while True:
        native.call("walk", words, int(offsets[walked]), end, guessed + 1, offsets[walked : walked + guessed + 1])
        walked += guessed
        reached = int(offsets[walked])
        if reached == offsets[walked - 1]:
            return offsets[: np.searchsorted(offsets[:walked], offsets[walked]) + 1]
        # Halide's loop cannot stop early, so it gets as many turns as the packets so far suggest.
        guessed = (end - reached) * walked // reached + _FIRST_GUESS_PACKETS
