"""Attributes the packets of the very binary that was counted to Funcs, layers and loops."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from hexrig.model.results import Cost, Loop, Profile
from hexrig.profiling.addresses import Place, place_packets
from hexrig.profiling.execution_log import Executed, log_one_call
from hexrig.profiling.listing import Packet, read_listing
from hexrig.profiling.loops import describe_loop
from hexrig.protocol.job_file import Settings
from hexrig.runs.prepared import Prepared
from hexrig_toolchain.pipelines import FUNCTION, compile_pipeline
from hexrig_toolchain.progress import progress

OVERHEAD = "(set-up and checks)"
_MOST_LOOPS = 10
# A loop with less than this share of the packets is not worth a reader's time.
_HOT_SHARE = 0.01


def profile_packets(prepared: Prepared, settings: Settings) -> Profile:
    runner, sources = prepared.runner, prepared.case.sources
    assembled = compile_pipeline(sources, runner.target, emit=("assembly",))
    listings: dict[str, list[Packet]] = {}
    owners: dict[str, str] = {}
    for name, path in zip([FUNCTION, *sources.parts], assembled.objects, strict=False):
        own = read_listing(path.with_suffix(".s").read_text(), OVERHEAD)
        listings |= own
        owners |= dict.fromkeys(own, "" if name == FUNCTION else name)
    with progress("Following every packet"):
        places = place_packets(runner.program.executable, listings)
        executed = log_one_call(runner, prepared.bound.call, settings, places, sources.parts.keys())

    def func_of(place: Place) -> str:
        func = (place.packet and place.packet.block.func) or OVERHEAD
        return f"{owners[place.function]}/{func}" if owners[place.function] and func != OVERHEAD else func

    funcs: Counter[str] = Counter()
    for address, runs in (executed.packets + executed.called).items():
        funcs[func_of(places[address])] += runs
    names = {id(place.packet): func_of(place) for place in places.values() if place.packet}
    return Profile(
        [Cost(name, packets) for name, packets in funcs.most_common()],
        _layers(executed, prepared.case.workload.layers),
        _hot_loops(executed, places, names),
    )


def _layers(executed: Executed, layers: Mapping[str, Sequence[str]]) -> list[Cost]:
    """Layers of one shape share a part, so each call takes the next of that part's names."""
    if not layers:
        return []
    names = {part: iter(calls) for part, calls in layers.items()}
    packets: Counter[str] = Counter()
    for part, cost in executed.calls:
        packets[next(names.get(part, iter(())), part)] += cost
    packets[OVERHEAD] = executed.total - packets.total()
    return [Cost(name, cost) for name, cost in packets.items()]


def _hot_loops(executed: Executed, places: Mapping[int, Place], funcs: Mapping[int, str]) -> list[Loop]:
    """A loop's own packets, without those of the loops inside it."""
    bodies: defaultdict[tuple[str, str], list[tuple[Packet, int]]] = defaultdict(list)
    called: Counter[tuple[str, str]] = Counter()
    for address, place in places.items():
        if place.packet and place.packet.block.loop:
            key = place.function, place.packet.block.loop
            bodies[key].append((place.packet, executed.packets[address]))
            called[key] += executed.called[address]
    costs = called + Counter({key: sum(runs for _, runs in body) for key, body in bodies.items()})
    loops, total = [], executed.total
    for key, cost in costs.most_common(_MOST_LOOPS):
        if cost >= _HOT_SHARE * total:
            body = bodies[key]
            header, iterations = next((entry for entry in body if entry[0].block.label == key[1]), body[0])
            loops.append(
                describe_loop(funcs[id(header)], body, iterations or max(runs for _, runs in body), called[key])
            )
    return loops
