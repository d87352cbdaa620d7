"""Rewrites a program for qemu-hexagon so that it records the call that it would have counted.

The program gains a copy of its code. No data moves, so the addresses in the recording are those of the plain program.
The recording is a file of 32-bit words. Each block of packets leaves its first packet's number and the predicate
registers, and then each of its packets leaves the registers that were asked for. The number -1 ends it.
"""

import struct
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from hexrig_toolchain import tools, zig
from hexrig_toolchain.errors import UnsupportedError
from hexrig_toolchain.fingerprints import file_digest
from hexrig_toolchain.machine_code import emitting
from hexrig_toolchain.machine_code.instructions import Flow, scatter_bits
from hexrig_toolchain.machine_code.packets import Code, Packet, is_extender
from hexrig_toolchain.machine_code.segments import PAGE_BYTES, Image, Segment
from hexrig_toolchain.targets import Target

RECORDING_FILE, MAP_FILE = "recording", "map"
STACK_TOP, STACK_BYTES = 0x30000000, 8 << 20
# Above the stack. The recorder's buffer follows, with room for the longest block.
_CURSOR, _BUFFER_BYTES = STACK_TOP + PAGE_BYTES, 16 << 20
_RECORDER_BYTES = 2048
# Where its routines start.
_BEFORE_SYSTEM_CALL, _AFTER_SYSTEM_CALL, FINISH, RECORD = 4, 8, 12, 16
SPARE_WORD = _CURSOR + 64  # for a probe's own use
_COUNTED_CALL = "counted_call"

# The words to put before a packet, from its number, the address that they will have, and the recorder's.
Probe = Callable[[int, int, int], list[int]]


def rewriter_key() -> list[str]:
    """What decides a rewritten program, besides the program itself."""
    files = [tools.C_FOLDER / "recording/recorder.S", *sorted(Path(__file__).parent.glob("*.py"))]
    return [file_digest(path) for path in files]


def block_starts(packets: Sequence[Packet]) -> list[bool]:
    """Which packets start a block: those that can be reached by a branch, and those where predicates must be known."""
    numbers = {packet.address: number for number, packet in enumerate(packets)}
    starts = [False] * (len(packets) + 1)
    with_jump_tables = set()
    for number, packet in enumerate(packets):
        starts[number] |= not number or packets[number - 1].function != packet.function
        starts[number + 1] |= packet.ends_loop
        for _, instruction in packet.instructions:
            if instruction.flow:
                starts[number + 1] = True
                if instruction.relative:
                    starts[numbers.get(packet.address + instruction.relative.offset, -1)] = True
                elif instruction.flow == Flow.JUMP:
                    with_jump_tables.add(packet.function)
            if instruction.access and (condition := instruction.access.condition):
                starts[number + condition.is_new] = True
    return [start or packet.function in with_jump_tables for start, packet in zip(starts, packets, strict=False)]


def write_recording_program(
    program: Path, code: Code, starts: Sequence[bool], recorded: Sequence[Sequence[int]], output: Path
) -> None:
    """Write a copy of the program that records its blocks and addresses.

    `recorded` gives, for each packet, the registers whose values are wanted just before it runs.
    """

    def probe(number: int, address: int, recorder: int) -> list[int]:
        entry = emitting.entry(address, number, recorder + RECORD) if starts[number] else []
        return entry + emitting.append(recorded[number], _CURSOR)

    write_probed_program(program, code, starts, probe, output)


def write_probed_program(program: Path, code: Code, starts: Sequence[bool], probe: Probe, output: Path) -> None:
    """Write a copy of the program in which the counted call runs a probe before each packet."""
    image = Image(program.read_bytes())
    recorder = image.free_address()
    patched_text = recorder + _RECORDER_BYTES
    copy = patched_text + len(code.contents)
    words, entries = _copy(code.packets, starts, probe, copy, recorder)
    if copy + 4 * len(words) > STACK_TOP - STACK_BYTES:
        raise UnsupportedError("The program's code and static data are too large to follow its packets.")
    contents = _recorder(recorder, patched_text, code).ljust(_RECORDER_BYTES, b"\0")
    contents += _leading_to(entries, code) + _packed(words)
    image.add(Segment(recorder, contents, len(contents), executable=True))
    image.add(Segment(STACK_TOP - STACK_BYTES, b"", STACK_BYTES + PAGE_BYTES + _BUFFER_BYTES, executable=False))
    counted = next(packet.address for packet in code.packets if packet.function == _COUNTED_CALL)
    image.patch(counted, _packed(emitting.jump(counted, recorder)))
    output.write_bytes(image.to_bytes())
    output.chmod(0o755)


def _packed(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def _recorder(address: int, patched_text: int, code: Code) -> bytes:
    symbols = {"TEXT": code.start, "TEXT_END": code.start + len(code.contents), "PATCHED_TEXT": patched_text}
    symbols |= {"CURSOR": _CURSOR, "STACK_TOP": STACK_TOP}
    command: list[str | Path] = ["ld.lld", "--oformat=binary", f"-Ttext={address:#x}"]
    command += [f"--defsym={name}={value:#x}" for name, value in symbols.items()]
    command += [zig.compile_c("recording/recorder.S", Target.parse("hexagon"))]
    return zig.link("recorder", command, where="the DSP").read_bytes()


def _copy(
    packets: Sequence[Packet], starts: Sequence[bool], probe: Probe, address: int, recorder: int
) -> tuple[list[int], dict[int, int]]:
    """The copy's words, and where each block starts in it, by the block's original address."""
    words: list[int] = []
    entries: dict[int, int] = {}
    far_jumps: list[tuple[int, int]] = []
    for number, packet in enumerate(packets):
        if starts[number]:
            entries[packet.address] = address + 4 * len(words)
        words += probe(number, address + 4 * len(words), recorder)
        traps = any(instruction.flow == Flow.TRAP for _, instruction in packet.instructions)
        if traps:
            words += emitting.entry(address + 4 * len(words), 0, recorder + _BEFORE_SYSTEM_CALL)
        first = len(words)
        words += packet.words
        if traps:
            words += emitting.entry(address + 4 * len(words), 0, recorder + _AFTER_SYSTEM_CALL)
        # The copy is longer than a short branch can reach, so each goes to a long jump just behind its packet.
        targets: list[int] = []
        for place, instruction in packet.instructions:
            if not instruction.relative:
                continue
            mask, offset = instruction.relative
            if instruction.flow:
                targets.append(packet.address + offset)
                offset = 4 * (len(packet.words) + emitting.JUMP_WORDS * len(targets))
            else:
                offset += packet.address - (address + 4 * first)
            if place and is_extender(packet.words[place - 1]):
                parse = packet.words[place - 1] & 0xC000
                words[first + place - 1] = emitting.extender(offset) & ~0xC000 | parse
                field = offset & 63
            elif instruction.flow:
                field = offset >> 2
            else:
                raise UnsupportedError(f"{packet.function} reads the program counter, so it cannot be followed.")
            words[first + place] = packet.words[place] & ~mask | scatter_bits(field, mask)
        if targets:
            words += emitting.jump(0, 4 * emitting.JUMP_WORDS * (1 + len(targets)))
        for target in targets:
            far_jumps.append((len(words), target))
            words += [0] * emitting.JUMP_WORDS
    for at, target in far_jumps:
        words[at : at + emitting.JUMP_WORDS] = emitting.jump(address + 4 * at, entries.get(target, target))
    return words, entries


def _leading_to(entries: dict[int, int], code: Code) -> bytes:
    """The original code, with a jump to the copy at the start of each block."""
    patched = bytearray(code.contents)
    spare = _spare_pairs(entries, code)
    for original, copied in entries.items():
        jumps = {original: emitting.short_jump(original, copied)}
        # A block may have room for only one word. Past that one's reach, it goes by way of a long jump nearby.
        if not jumps[original] and (nearby := next(spare, None)):
            jumps = {original: emitting.short_jump(original, nearby), nearby: emitting.jump(nearby, copied)}
        for address, words in jumps.items():
            if not words:
                raise UnsupportedError("The program is too large to follow its packets.")
            struct.pack_into(f"<{len(words)}I", patched, address - code.start, *words)
    return bytes(patched)


def _spare_pairs(entries: dict[int, int], code: Code) -> Iterator[int]:
    """Where two words of the original code are no longer needed."""
    words = {packet.address + 4 * place for packet in code.packets for place in range(len(packet.words))}
    spare = words - entries.keys()
    yield from (address for address in sorted(spare) if address % 8 == 0 and address + 4 in spare)
