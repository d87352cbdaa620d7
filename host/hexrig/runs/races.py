"""Says which loops raced, of those in which the runner saw two tasks change the same byte."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from hexrig.devices.runner import Runner
from hexrig.protocol.report import Report
from hexrig.runs.shared_cells import updates_a_shared_cell
from hexrig_toolchain.generators.python_files import belongs_to_user
from hexrig_toolchain.linking.symbols import Symbols
from hexrig_toolchain.pipelines import FUNCTION, compile_pipeline

# Tasks may share memory through atomic(), and the runtime locks what it shares between them.
_SYNCHRONISES = re.compile(r"\batomic [({]|\bhalide_(?:mutex|memoization|profiler|hexagon_run)")
_SYNCHRONISES_IN_C = re.compile(rb"atomic|mutex|__sync_", re.IGNORECASE)
_FUNCTION_START = re.compile(r"^(?:\w+ )*func (\S+) ", re.MULTILINE)
_FUNCTION_USE = re.compile(r"::([\w.$]+)")
_PARALLEL_UPDATE = re.compile(rb"_par_for_\w+_s[1-9]\d*_")
_LOOP = re.compile(r".*_par_for_(\w+?)_s(\d+)_(\w+?)(?:_rebased)?")


@dataclass(frozen=True)
class Sharing:
    """What the runner saw of tasks that change the same memory."""

    races: list[str]  # a sentence for each loop that does not synchronise
    synchronised: bool = False  # whether there are other such loops, which only real threads can test


def sharing_in(reports: Sequence[Report], runner: Runner) -> Sharing:
    """Find the parallel loops whose tasks changed the same memory in these runs, and which of them race.

    Only Halide's own account of the code tells whether a loop synchronises, and it is built only if needed.
    """
    loops: set[str | None] = set()
    if rows := [row for report in reports for row in report.rows("race")]:
        symbols = Symbols(runner.program.executable)
        known = symbols.named("trial_loop")
        for address, anchor in rows:
            function = known and symbols.at(address - anchor + known.address)
            loops.add(function.name if function else None)
    racing = []
    if loops and not any(_SYNCHRONISES_IN_C.search(path.read_bytes()) for path in runner.sources.c_files):
        bodies = _function_bodies(runner)
        racing = [loop for loop in loops if not _synchronises(loop, bodies)]
    synchronised = len(racing) < len(loops)
    if reports and not racing and _may_reduce_in_parallel(runner):
        bodies = _function_bodies(runner)
        racing = [
            name for name, body in bodies.items() if updates_a_shared_cell(body) and not _synchronises(name, bodies)
        ]
    # Offloaded code is not in that account, so the simulated firmware looks for atomic instructions in it.
    for report in reports:
        if report.rows("offloaded_race"):
            synchronised |= bool(report.rows("offloaded_atomics"))
            racing += [] if report.rows("offloaded_atomics") else [None]
    return Sharing(sorted(set(map(_describe, racing))), synchronised)


def _may_reduce_in_parallel(runner: Runner) -> bool:
    """Whether the user's own generator has an update with a parallel loop. Lowering it again takes time."""
    own = belongs_to_user(str(runner.sources.main.path))
    return own and any(_PARALLEL_UPDATE.search(path.read_bytes()) for path in runner.pipeline.objects)


def _function_bodies(runner: Runner) -> dict[str, str]:
    objects = compile_pipeline(runner.sources, runner.target, emit=("stmt",)).objects
    text = "\n".join(path.with_suffix(".stmt").read_text() for path in objects[: 1 + len(runner.sources.parts)])
    _, *parts = _FUNCTION_START.split(text)
    return {_as_symbol(name): body for name, body in zip(parts[::2], parts[1::2], strict=True)}


def _as_symbol(name: str) -> str:
    return re.sub(r"\W", "_", name.replace("$", "__"))


def _synchronises(loop: str | None, bodies: dict[str, str]) -> bool:
    """Whether the loop does so, or one inside it. A loop that cannot be named may be any of them."""
    if loop not in bodies:
        return any(map(_SYNCHRONISES.search, bodies.values()))
    inner = {_as_symbol(name) for name in _FUNCTION_USE.findall(bodies[loop])} & bodies.keys() - {loop}
    return bool(_SYNCHRONISES.search(bodies[loop])) or any(_synchronises(name, bodies) for name in inner)


def _describe(loop: str | None) -> str:
    where = "a parallel loop"
    if parts := _LOOP.fullmatch(loop or ""):
        func, stage = parts[1], int(parts[2])
        where = f"the parallel loop of '{func}'" + (f", update {stage - 1}," if stage else "")
    elif loop:
        where = f"the parallel loop {loop.removeprefix(f'{FUNCTION}_')}"
    return (
        f"The tasks of {where} race: two of them change the same memory, so on threads one would spoil the other's"
        " work. Give each task cells and scratch of its own, or use atomic() or rfactor()."
    )
