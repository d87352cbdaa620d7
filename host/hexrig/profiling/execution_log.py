"""Counts how often each packet ran in one call, from QEMU's log of the blocks that it executes."""

import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from hexrig.devices.runner import Runner
from hexrig.profiling.addresses import Place
from hexrig.protocol.job_file import Call, Settings
from hexrig_toolchain.errors import DeviceError
from hexrig_toolchain.pipelines import FUNCTION
from hexrig_toolchain.processes import gather

_ENTRY, _CALLER = f"{FUNCTION}_argv", "poisoned_call"
# The timer that watches the counters is no part of the call.
_UNCOUNTED = "tick"


@dataclass
class Executed:
    packets: Counter[int] = field(default_factory=Counter)  # by address
    called: Counter[int] = field(default_factory=Counter)  # packets in C functions, by the address that led there
    # The packets from each entry into one of the watched functions until the next entry or the end.
    calls: list[tuple[str, int]] = field(default_factory=list)
    is_whole: bool = False

    @property
    def total(self) -> int:
        return self.packets.total() + self.called.total()


@dataclass(slots=True)
class _Block:
    addresses: list[int]
    enters: str | None
    size: int
    is_halide: bool = False
    thread: int = 0
    runs: int = 0
    called: int = 0


def log_one_call(
    runner: Runner, call: Call, settings: Settings, places: Mapping[int, Place], watched: Collection[str]
) -> Executed:
    """The log goes through a pipe, since it can be gigabytes long."""
    executed = Executed()
    plain = runner.program
    with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
        pipe = Path(scratch) / "log"
        os.mkfifo(pipe)
        reading = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
        # Held open until QEMU has gone, so that the reader neither ends early nor waits for ever.
        writing = os.open(pipe, os.O_WRONLY)
        os.set_blocking(reading, True)

        def read() -> None:
            with open(reading, "rb", buffering=1 << 20) as log:
                _count(log, places, watched, executed)

        def run() -> None:
            try:
                runner.run(call, settings)
            except DeviceError:
                # The reader leaves after the first call, which ends QEMU with a broken pipe.
                if not executed.is_whole:
                    raise
            finally:
                os.close(writing)

        qemu, *rest = plain.command
        runner.program = replace(plain, command=[qemu, "-d", "in_asm,exec,nochain", "-D", str(pipe), *rest])
        try:
            gather([read, run])
        finally:
            runner.program = plain
    if not executed.is_whole:
        raise DeviceError("This QEMU does not log the blocks that it executes. Use QEMU 7.2 or 10.0.")
    return executed


def _count(log: Iterable[bytes], places: Mapping[int, Place], watched: Collection[str], executed: Executed) -> None:
    entries = {place.function: address for address, place in sorted(places.items(), reverse=True)}
    starts = {entries[name]: name for name in (_ENTRY, *watched) if name in entries}
    blocks: dict[bytes, _Block] = {}
    everything: list[_Block] = []
    # QEMU lists a block's instructions once, however many threads then run it.
    listings: dict[int, list[int]] = {}
    translated: list[int] = []
    marks: list[tuple[str, int]] = []
    total = 0
    # What a worker thread does before its first task counts with the call's own set-up.
    block = set_up = _Block([entries[_ENTRY]], None, 0)
    callers: defaultdict[int, _Block] = defaultdict(lambda: set_up)
    for line in log:
        known = blocks.get(line)
        if known is None:
            if line.startswith(b"IN:"):
                translated = []
            elif line.startswith(b"0x"):
                with suppress(ValueError):
                    translated.append(int(line.partition(b":")[0], 16))
                    listings[translated[0]] = translated
            elif line.startswith(b"Stopped"):
                # A signal came first; the block is logged again when it does run.
                block.runs -= 1
                total -= block.size
                callers[block.thread].called -= 0 if block.is_halide else block.size
            if not line.startswith(b"Trace"):
                continue
            known = blocks[line] = _new_block(line, listings, places, starts)
            everything.append(known)
        block = known
        if block.enters == _ENTRY:
            for earlier in (set_up, *everything):
                earlier.runs = earlier.called = 0
            marks, total = [(_ENTRY, 0)], 0
        elif block.enters and marks:
            if block.enters == _CALLER:
                executed.is_whole = True
                break
            marks.append((block.enters, total))
        block.runs += 1
        total += block.size
        if block.is_halide:
            callers[block.thread] = block
        else:
            callers[block.thread].called += block.size
    executed.called[entries[_ENTRY]] += set_up.called
    for block in everything:
        if block.is_halide and (block.runs or block.called):
            executed.packets.update(dict.fromkeys(block.addresses, block.runs))
            executed.called[block.addresses[-1]] += block.called
    ends = [start for _, start in marks[1:]] + [total]
    executed.calls = [(name, end - start) for (name, start), end in zip(marks, ends, strict=False)][1:]


def _new_block(
    line: bytes, listings: Mapping[int, list[int]], places: Mapping[int, Place], starts: Mapping[int, str]
) -> _Block:
    """From `Trace THREAD: HOST [BASE/ADDRESS/FLAGS/FLAGS]`."""
    thread, first = int(line.split()[1].rstrip(b":")), int(line.split(b"/")[1], 16)
    translated = listings.get(first, [])
    addresses = [address for address in translated if address in places and places[address].function != _UNCOUNTED]
    is_halide = bool(addresses) and places[addresses[0]].is_halide
    returned = first in places and places[first].function == _CALLER
    return _Block(addresses, _CALLER if returned else starts.get(first), len(addresses), is_halide, thread)
