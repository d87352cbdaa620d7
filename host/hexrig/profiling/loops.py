"""A hot loop's figures, and what holds it back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from hexrig.model.results import Loop
from hexrig.profiling.packets import Packet

SLOTS = 4
HVX = r"\b[vq]\d+\b|\bvmemu?\("
_MULTIPLY = r"\bv(?:r|d|t)?mp[ya]\w*\("
# These take both multipliers: a pair as the result, or a vector as the second factor of an accumulation.
_DOUBLE_MULTIPLY = r"^v\d+:\d+|\+= v\w+\(v[\d:]+\.\w+,v[\d:]+\.\w+\)"
_PERMUTE = r"\bv(?:l?align|shuff|deal|r?delta|ror|lut\d*|pack[eo]?|unpacko?|zxt|sxt)\w*\("
_SHIFT = r"\bv(?:as[lr]|lsr|round|sat)\w*\("
# A unit that is busy in this share of the packets sets the pace; below it, waiting does.
_BUSY = 0.8


@dataclass(frozen=True)
class Body:
    """The packets of a loop that ran, each with the number of times."""

    runs: Sequence[tuple[Packet, int]]
    called: int  # the packets of the C functions that it calls

    @cached_property
    def packets(self) -> int:
        return sum(runs for _, runs in self.runs)

    @cached_property
    def iterations(self) -> int:
        return max(runs for _, runs in self.runs)

    @property
    def spills(self) -> int:
        return sum(packet.vector_spills * runs for packet, runs in self.runs)

    @property
    def multipliers(self) -> float:
        """The share of the time in which the two are busy."""
        return (self.share(_MULTIPLY) + self.share(_MULTIPLY, _DOUBLE_MULTIPLY)) / 2

    def count(self, *patterns: str) -> int:
        """How often an instruction ran that matches all of these."""
        ran = ((text, runs) for packet, runs in self.runs for text in packet.instructions if text != "nop")
        return sum(runs for text, runs in ran if all(re.search(pattern, text) for pattern in patterns))

    def share(self, *patterns: str) -> float:
        """The same for each packet."""
        return self.count(*patterns) / self.packets


def describe_loop(func: str, body: Body, traps: Sequence[str]) -> Loop:
    """`traps` has a sentence for each that the loop has fallen into."""

    def each(total: float) -> int:
        return round(total / body.iterations)

    return Loop(
        func=func,
        packets=body.packets + body.called,
        iterations=body.iterations,
        packets_per_iteration=each(body.packets),
        instructions=each(body.count()),
        hvx_instructions=each(body.count(HVX)),
        vector_spills=each(body.spills),
        verdict=" ".join(traps) or _bottleneck(body),
        assembly="\n".join(str(packet) for packet, _ in body.runs),
    )


def _bottleneck(body: Body) -> str:
    if not body.count(HVX):
        return "It is scalar: no HVX instruction runs here. Vectorise it, or move its work out of the loop."
    # A packet has room for one vector load and one vector store, and an unaligned access takes both.
    memory = max(body.share(r"= vmem\("), body.share(r"vmem\(.*\S\s*= ")) + body.share(r"vmemu\(")
    shuffles, shifts = body.share(_PERMUTE), body.share(_SHIFT)
    busy = [
        (body.multipliers, "The multipliers are busy in {:.0%} of its packets, so only less arithmetic would help."),
        (memory, "Vector loads or stores fill {:.0%} of its packets. Reuse each vector for more work, if it has any."),
        (shuffles, "Shuffles fill {:.0%} of its packets. Keep the data in the order that the arithmetic uses."),
        (shifts, "The shifter is busy in {:.0%} of its packets. Round and narrow in one step, or less often."),
    ]
    load, sentence = max(busy)
    if load >= _BUSY:
        return sentence.format(min(load, 1))
    if (scalar := 1 - body.count(HVX) / body.count()) > 0.5:
        return f"{scalar:.0%} of its instructions are scalar. Constant strides and a longer vector loop would cut them."
    if body.share() / SLOTS >= _BUSY:
        return "Its packets are nearly full, so only fewer instructions would speed it up."
    return (
        f"Instructions wait for each other: a packet holds {body.share():.1f} of {SLOTS}, and no unit is "
        f"busy in more than {load:.0%} of them. Unroll it, so that independent work can overlap."
    )
