"""Attributes the packets and estimated cycles of the very binary that was counted to Funcs, layers and loops."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from hexrig.model.results import Cost, Loop, Profile
from hexrig.model.workload import Array
from hexrig.profiling.addresses import OVERHEAD, Place, place_packets
from hexrig.profiling.loops import Body, describe_loop
from hexrig.profiling.shared import layers_called
from hexrig.profiling.traps import traps_in
from hexrig.runs.prepared import Prepared
from hexrig.timing.replaying import Replay, split_of
from hexrig.timing.tables import Column
from hexrig_toolchain.listings.listing import Listing, listing_of
from hexrig_toolchain.listings.ranges import Ranges
from hexrig_toolchain.pipelines import FUNCTION
from hexrig_toolchain.processes import gather

# A loop with less than this share of the packets and of the cycles is not worth a reader's time.
_HOT_SHARE = 0.01


def profile_packets(prepared: Prepared, replay: Replay, most_loops: int) -> tuple[Profile, list[str]]:
    """Split the packets and the estimated cycles among the Funcs, layers and loops, and give notes on that.

    Halide's assembly says which Func and which loop each packet of the replay belongs to.
    """
    runner = prepared.runner
    listings = _listings(prepared, replay, most_loops)
    places = place_packets(runner.program.executable, runner.sources, listings)
    funcs = _added_up((place.func for place in places), replay.own + replay.called)
    types = {argument.name: argument.dtype.name for argument in runner.signature}
    ranges = {name: Ranges(each.statement, types if name == FUNCTION else {}) for name, each in listings.items()}
    profile = Profile(
        sorted(funcs, key=lambda cost: -(cost.packets or 0)),
        _layers(replay, prepared.case.workload.layers),
        [_loop(replay, members, ranges) for members in _hot_loops(replay, places)[:most_loops]],
    )
    listed = {cost.name for cost in funcs}
    return profile, sorted({place.note for place in places if place.note and place.func in listed})


def _listings(prepared: Prepared, replay: Replay, most_loops: int) -> dict[str, Listing]:
    """A network is built without them, so only its costliest parts get one, where loops are asked for."""
    runner, sources = prepared.runner, prepared.runner.sources
    if sources.also_emit:
        objects = zip([FUNCTION, *sources.parts], runner.pipeline.objects, strict=False)
        return {name: Listing(code, runner.target) for name, code in objects}
    costs: Counter[str] = Counter()
    for part, row in zip(replay.section_functions, replay.sections[1:], strict=True):
        costs[part] += round(split_of(row).cycles)
    parts = [part for part, _ in costs.most_common(most_loops)]
    return dict(zip(parts, gather(partial(listing_of, sources, runner.target, part) for part in parts), strict=True))


def _added_up(names: Iterable[str], rows: Array) -> list[Cost]:
    numbers: dict[str, int] = {}
    owners = [numbers.setdefault(name, len(numbers)) for name in names]
    sums = np.zeros((len(numbers), len(Column)))
    np.add.at(sums, owners, rows)
    costs = (
        Cost(name, round(row[Column.PACKETS]), estimate=split_of(row), hvx_packets=round(row[Column.HVX_PACKETS]))
        for name, row in zip(numbers, sums, strict=True)
    )
    return [cost for cost in costs if cost.packets]


def _layers(replay: Replay, layers: Mapping[str, Sequence[str]]) -> list[Cost]:
    if not layers:
        return []
    called = layers_called(replay.section_functions, layers)
    return _added_up([*called, OVERHEAD], np.roll(replay.sections, -1, axis=0))


def _hot_loops(replay: Replay, places: Sequence[Place]) -> list[dict[int, Place]]:
    """Each loop's packets by number, hottest first. A parallel task is the body of a loop too.

    It leaves out the loops inside it. What it holds of another Func, such as the prologue of one of those, is apart.
    """
    members: defaultdict[object, dict[int, Place]] = defaultdict(dict)
    for number, place in enumerate(places):
        is_work = place.func != OVERHEAD and not place.calls_a_stage
        if place.packet and is_work and (place.packet.block.loop or "_par_for_" in place.function):
            members[place.function, place.packet.block.loop, place.func][number] = place
    both, total = replay.own + replay.called, replay.total
    rows = {key: both[list(own)].sum(axis=0) for key, own in members.items()}
    shares = {
        key: max(row[Column.PACKETS] / total[Column.PACKETS], split_of(row).cycles / replay.cycles)
        for key, row in rows.items()
    }
    return [members[key] for key in sorted(shares, key=lambda key: -shares[key]) if shares[key] >= _HOT_SHARE]


def _loop(replay: Replay, members: Mapping[int, Place], ranges: Mapping[str, Ranges]) -> Loop:
    runs = [(place.packet, round(replay.own[number, Column.PACKETS])) for number, place in members.items()]
    called = round(replay.called[list(members), Column.PACKETS].sum())
    body, first = Body([(packet, count) for packet, count in runs if packet and count], called), members[min(members)]
    loop = describe_loop(first.func, body, traps_in(body, ranges[first.generator or FUNCTION]))
    loop.estimate = split_of((replay.own + replay.called)[list(members)].sum(axis=0))
    return loop
