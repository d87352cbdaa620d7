"""Attributes the packets and estimated cycles of the very binary that was counted to Funcs, layers and loops."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from hexrig.model.results import Cost, Loop, Profile
from hexrig.model.workload import Array
from hexrig.profiling.addresses import Place, place_packets
from hexrig.profiling.listing import Packet, read_listing
from hexrig.profiling.loops import describe_loop
from hexrig.runs.prepared import Prepared
from hexrig.timing.replaying import Replay, split_of
from hexrig.timing.tables import Column
from hexrig_toolchain.pipelines import FUNCTION, compile_pipeline

OVERHEAD = "(set-up and checks)"
# A call of anything but Halide's runtime, the compiler's own functions and the memory functions.
_EXTERN_CALL = re.compile(r"\bcall #*(?!halide_|__|mem(?:cpy|set|move)\b)(\w+)")
_MOST_LOOPS = 10
# A loop with less than this share of the packets and of the cycles is not worth a reader's time.
_HOT_SHARE = 0.01


def profile_packets(prepared: Prepared, replay: Replay) -> Profile:
    """Split the packets and the estimated cycles among the Funcs, layers and loops.

    Halide's assembly says which Func and which loop each packet of the replay belongs to.
    """
    runner, sources = prepared.runner, prepared.case.sources
    assembled = compile_pipeline(sources, runner.target, emit=("assembly",))
    listings: dict[str, list[Packet]] = {}
    owners: dict[str, str] = {}
    for name, path in zip([FUNCTION, *sources.parts], assembled.objects, strict=False):
        own = read_listing(path.with_suffix(".s").read_text(), OVERHEAD)
        listings |= own
        owners |= dict.fromkeys(own, "" if name == FUNCTION else name)
    places = place_packets(runner.program.executable, listings)

    def func_of(place: Place) -> str:
        func = (place.packet and place.packet.block.func) or OVERHEAD
        # An extern stage has no loop in Halide's code, so outside all loops it goes by its function's name.
        if func == OVERHEAD and (call := _EXTERN_CALL.search(str(place.packet))) and call[1] not in listings:
            func = f"{call[1]}()"
        return f"{owners[place.function]}/{func}" if func != OVERHEAD and owners[place.function] else func

    funcs = list(map(func_of, places))
    return Profile(
        sorted(_added_up(funcs, replay.own + replay.called), key=lambda cost: -(cost.packets or 0)),
        _layers(replay, prepared.case.workload.layers),
        _hot_loops(replay, places, funcs),
    )


def _added_up(names: Iterable[str], rows: Array) -> list[Cost]:
    numbers: dict[str, int] = {}
    owners = [numbers.setdefault(name, len(numbers)) for name in names]
    sums = np.zeros((len(numbers), len(Column)))
    np.add.at(sums, owners, rows)
    costs = (
        Cost(name, round(row[Column.PACKETS]), estimate=split_of(row)) for name, row in zip(numbers, sums, strict=True)
    )
    return [cost for cost in costs if cost.packets]


def _layers(replay: Replay, layers: Mapping[str, Sequence[str]]) -> list[Cost]:
    """Layers of one shape share a part, so each call takes the next of that part's names."""
    if not layers:
        return []
    names = {part: iter(calls) for part, calls in layers.items()}
    called = [next(names.get(part, iter(())), part) for part in replay.section_functions]
    return _added_up([*called, OVERHEAD], np.roll(replay.sections, -1, axis=0))


def _hot_loops(replay: Replay, places: Sequence[Place], funcs: Sequence[str]) -> list[Loop]:
    """A loop's own packets, without those of the loops inside it."""
    members: defaultdict[tuple[str, str], dict[int, Packet]] = defaultdict(dict)
    for number, place in enumerate(places):
        if place.packet and place.packet.block.loop:
            members[place.function, place.packet.block.loop][number] = place.packet
    both, total = replay.own + replay.called, replay.total
    rows = {key: both[list(packets)].sum(axis=0) for key, packets in members.items()}
    shares = {
        key: max(row[Column.PACKETS] / total[Column.PACKETS], split_of(row).cycles / replay.cycles)
        for key, row in rows.items()
    }
    loops = []
    for key in sorted(shares, key=lambda key: -shares[key])[:_MOST_LOOPS]:
        if shares[key] >= _HOT_SHARE:
            runs = {number: round(replay.own[number, Column.PACKETS]) for number in members[key]}
            header = next((number for number in runs if members[key][number].block.label == key[1]), min(runs))
            body = [(members[key][number], count) for number, count in runs.items()]
            called = round(rows[key][Column.PACKETS]) - sum(runs.values())
            loops.append(describe_loop(funcs[header], body, runs[header] or max(runs.values()), called))
            loops[-1].estimate = split_of(rows[key])
    return loops
