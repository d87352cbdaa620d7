"""A hot loop's figures, and what holds it back."""

import re
from collections.abc import Sequence

from hexrig.model.results import Loop
from hexrig.profiling.listing import Packet

SLOTS = 4
_HVX = re.compile(r"\b[vq]\d+\b|\bvmemu?\(")
_MULTIPLY = re.compile(r"\bv(?:r|d|t)?mp[ya]\w*\(")
# These take both multipliers: a pair as the result, or a vector as the second factor of an accumulation.
_DOUBLE_MULTIPLY = re.compile(r"^v\d+:\d+|\+= v\w+\(v[\d:]+\.\w+,v[\d:]+\.\w+\)")
_PERMUTE = re.compile(r"\bv(?:l?align|shuff|deal|r?delta|ror|lut\d*|pack[eo]?|unpacko?|zxt|sxt)\w*\(")
_SHIFT = re.compile(r"\bv(?:as[lr]|lsr|round|sat)\w*\(")
# A unit that is busy in this share of the packets sets the pace; below it, waiting does.
_BUSY = 0.8


def describe_loop(func: str, body: Sequence[tuple[Packet, int]], iterations: int, called: int) -> Loop:
    """`body` pairs each packet with the number of times it ran, and `called` more ran in C functions."""
    packets = sum(runs for _, runs in body)
    ran = [(text, runs) for packet, runs in body for text in packet.instructions if text != "nop" and runs]
    vector = [(text, runs) for text, runs in ran if _HVX.search(text)]
    spills = sum(packet.vector_spills * runs for packet, runs in body)

    def each(total: float) -> int:
        return round(total / iterations)

    return Loop(
        func=func,
        packets=packets + called,
        iterations=iterations,
        packets_per_iteration=each(packets),
        instructions=each(sum(runs for _, runs in ran)),
        hvx_instructions=each(sum(runs for _, runs in vector)),
        vector_spills=each(spills),
        verdict=_calls(ran, each(called)) if called > packets / 2 else _verdict(packets, ran, vector, spills),
        assembly="\n".join(str(packet) for packet, runs in body if runs),
    )


def _calls(ran: Sequence[tuple[str, int]], packets: int) -> str:
    names = dict.fromkeys(name for text, _ in ran for name in re.findall(r"call #*(\w+)", text))
    return (
        f"It calls {', '.join(names) or 'a function'}, for {packets} more packets each time. Move that out of the loop."
    )


def _verdict(packets: int, ran: Sequence[tuple[str, int]], vector: Sequence[tuple[str, int]], spills: int) -> str:
    def share(pattern: re.Pattern[str] | str) -> float:
        return sum(runs for text, runs in vector if re.search(pattern, text)) / packets

    if not vector:
        return "It is scalar: no HVX instruction runs here. Vectorise it, or move its work out of the loop."
    both = sum(runs for text, runs in vector if _MULTIPLY.search(text) and _DOUBLE_MULTIPLY.search(text)) / packets
    multipliers = (share(_MULTIPLY) + both) / 2
    # A packet has room for one vector load and one vector store, and an unaligned access takes both.
    unaligned = share(r"vmemu\(")
    memory = max(share(r"= vmem\("), share(r"vmem\(.*\S\s*= ")) + unaligned
    busy = [
        (multipliers, "The multipliers are busy in {:.0%} of its packets, so only less arithmetic would speed it up."),
        (memory, "Vector loads or stores fill {:.0%} of its packets. " + _memory_advice(unaligned)),
        (share(_PERMUTE), "Shuffles fill {:.0%} of its packets. Keep the data in the order that the arithmetic uses."),
        (share(_SHIFT), "The shifter is busy in {:.0%} of its packets. Round and narrow in one step, or less often."),
    ]
    load, sentence = max(busy)
    if spills / packets > 0.1 and multipliers < 0.95:
        return (
            f"It spills vectors, in {min(spills / packets, 1):.0%} of its packets. Use a smaller tile or unroll less."
        )
    if load >= _BUSY:
        return sentence.format(min(load, 1))
    instructions = sum(runs for _, runs in ran)
    if (scalar := 1 - sum(runs for _, runs in vector) / instructions) > 0.5:
        return f"{scalar:.0%} of its instructions are scalar. Constant strides and a longer vector loop would cut them."
    if instructions / packets / SLOTS >= _BUSY:
        return "Its packets are nearly full, so only fewer instructions would speed it up."
    return (
        f"Instructions wait for each other: a packet holds {instructions / packets:.1f} of {SLOTS}, and no unit is "
        f"busy in more than {load:.0%} of them. Unroll it, so that independent work can overlap."
    )


def _memory_advice(unaligned: float) -> str:
    if unaligned > 0.2:
        return "Many are unaligned, and take both memory slots: align the buffers and their strides."
    return "Reuse each vector for more work, where there is any."
