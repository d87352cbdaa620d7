"""The usual ways to lose time on HVX. The assembly shows that a loop has one, and the statement names the buffer."""

import re
from collections.abc import Iterable, Iterator, Sequence

from hexrig.profiling.loops import HVX, Body
from hexrig_toolchain.errors import listed
from hexrig_toolchain.listings.expressions import Access, Lanes, Store, read_stores
from hexrig_toolchain.listings.ranges import Ranges, hull
from hexrig_toolchain.listings.statements import Line

_SCALAR_LOAD, _SCALAR_STORE = r"= memu?[bhw]\((?!r29|r30)", r"\bmem[bhw]\((?!r29|r30)[^)]*\) = "
_UNALIGNED_LOAD, _UNALIGNED_STORE = r"= vmemu\(", r"vmemu\(.*\) = "
_ON_WORDS = r"\bv[\d:]+\.u?w\b"
# A dot product has no narrower form.
_DOT_PRODUCT = r"\bv[rd]mpy\("
# No vector has fewer lanes than this.
_FEWEST_LANES = 32
# The shares of a loop's packets, or of its vector instructions, from which a trap is worth a sentence.
_SPILLS, _STORES, _LOADS, _WORDS = 0.1, 0.1, 0.3, 0.25
_VECTOR_BYTES = 128

_LOAD_ADVICE = {
    Lanes.CLAMPED: (
        "its index is clamped at the edges. Pad it in memory, or apply the boundary condition once, in a Func with "
        "compute_at whose rows are several vectors long."
    ),
    Lanes.STRIDED: "its lanes lie apart in memory. Vectorise along its dense dimension, or give it a stride of 1 to 4.",
    Lanes.COMPUTED: (
        "each lane computes its own index. Keep one vector's indices within a known range of 256, which becomes "
        "vlut, or gather from a copy with store_in(VTCM)."
    ),
    Lanes.LOOKED_UP: (
        "its index comes from data. Clamp that to at most 256 entries, which becomes vlut, or gather from a copy with "
        "store_in(VTCM)."
    ),
}


def traps_in(body: Body, ranges: Ranges) -> list[str]:
    """A sentence or two for each trap that a loop has fallen into, the costliest kind first."""
    blocks = dict.fromkeys(packet.block for packet, _ in body.runs)
    scopes = dict.fromkeys(block.scope for block in blocks if block.scope)
    funcs = {block.func for block in blocks}
    lines = [line for scope in scopes for line in scope.within(loops=False)]
    if body.called > body.packets / 2:
        return [_calls(body, lines)]
    stores = read_stores(line for line in lines if funcs & {line.func, line.scope.func})
    accesses = [access for store in stores for access in store.accesses() if access.is_vector]
    if by_lane := [*_lane_by_lane(body, accesses), *_clamped(body, accesses)]:
        return by_lane
    return [*_spills(body, accesses), *_widening(body, stores, accesses, ranges), *_unaligned(body, accesses, ranges)]


def _names(accesses: Iterable[Access]) -> str:
    return listed(access.buffer for access in accesses)


def _calls(body: Body, lines: Sequence[Line]) -> str:
    functions = dict.fromkeys(name for packet, _ in body.runs for name in re.findall(r"call #*(\w+)", str(packet)))
    cost = f"for {round(body.called / body.iterations)} more packets each time"
    allocated = listed(line.allocated for line in lines if line.allocated and line.is_on_heap)
    if allocated and "halide_malloc" in functions:
        return f"It allocates {allocated} on the heap, {cost}. Use hoist_storage, or give it a fixed size."
    return f"It calls {', '.join(functions) or 'a function'}, {cost}. Move that out of the loop."


def _lane_by_lane(body: Body, accesses: Sequence[Access]) -> Iterator[str]:
    scattered = [access for access in accesses if access.lanes != Lanes.DENSE]
    if body.count(_SCALAR_LOAD) >= _FEWEST_LANES * body.iterations:
        for lanes, advice in _LOAD_ADVICE.items():
            if names := _names(access for access in scattered if access.lanes == lanes and not access.is_store):
                yield f"It loads {names} lane by lane, since {advice}"
    names = _names(access for access in scattered if access.is_store)
    if names and body.count(_SCALAR_STORE) >= _FEWEST_LANES * body.iterations:
        yield (
            f"It stores {names} lane by lane, since the lanes are not neighbours in memory. Vectorise along the "
            "dimension that is stored innermost, and unroll interleaved channels."
        )


def _clamped(body: Body, accesses: Sequence[Access]) -> Iterator[str]:
    """Where the indices lie close enough together, Halide looks the lanes up in whole vectors instead."""
    names = _names(access for access in accesses if access.lanes == Lanes.CLAMPED)
    if names and body.count(r"\bvlut") and body.count(_SCALAR_LOAD) < _FEWEST_LANES * body.iterations:
        yield f"It shuffles each vector of {names} with vlut, since {_LOAD_ADVICE[Lanes.CLAMPED]}"


def _spills(body: Body, accesses: Sequence[Access]) -> Iterator[str]:
    if (share := body.spills / body.packets) > _SPILLS and body.multipliers < 0.95:
        names = _names(access for access in accesses if access.is_store)
        yield (
            f"It spills vectors{f' while it computes {names}' if names else ''}, in {min(share, 1):.0%} of its "
            "packets. Use a smaller tile or unroll less."
        )


def _widening(body: Body, stores: Sequence[Store], accesses: Sequence[Access], ranges: Ranges) -> Iterator[str]:
    share = body.count(_ON_WORDS) / max(body.count(HVX), 1)
    if share < _WORDS or body.count(_DOT_PRODUCT) or not (wide := ranges.wide_values(stores)):
        return
    loaded = _names(access for access in accesses if not access.is_store) or _names(accesses)
    start = f"{share:.0%} of its vector instructions work on {loaded} in 32-bit lanes"
    if all(each.fits_16_bits for each in wide):
        low, high = hull(wide).low, hull(wide).high
        yield f"{start}, though the values lie from {low:,.0f} to {high:,.0f}. 16 bits would halve that work."
    elif all(each.fits_16_bits or not each.is_known for each in wide) and all(
        ranges.bits_of(access.buffer) == 8 for access in accesses
    ):
        yield f"{start}, though it loads and stores bytes. If the values fit 16 bits, that would halve the work."


def _unaligned(body: Body, accesses: Sequence[Access], ranges: Ranges) -> Iterator[str]:
    def suspects(is_store: bool) -> str:
        """Those whose index is not known to be aligned. If all are, an argument's own address is not."""
        own = [access for access in accesses if access.is_store == is_store]
        odd = [each for each in own if each.alignment * (ranges.bits_of(each.buffer) // 8 or 1) < _VECTOR_BYTES]
        return _names(odd or own) or "vectors"

    stores, loads = body.share(_UNALIGNED_STORE), body.share(_UNALIGNED_LOAD)
    found = [f"stores {suspects(True)} unaligned, in {stores:.0%} of its packets"] * (stores >= _STORES)
    found += [f"loads {suspects(False)} unaligned, in {loads:.0%} of its packets"] * (loads >= _LOADS)
    if found:
        yield (
            f"It {', and '.join(found)}, and each such access takes both memory slots. Give an argument "
            "set_host_alignment(128), a min of 0 and a stride that is a multiple of 128; give a Func align_storage "
            "and TailStrategy.RoundUp."
        )
