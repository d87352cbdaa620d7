"""Says which parallel loops race, from what the runner saw their tasks do."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from hexrig.checking.host import host_counterpart
from hexrig.devices.device import open_device
from hexrig.devices.runner import Runner
from hexrig.protocol.conditions import UNUSUAL, Conditions
from hexrig.protocol.report import Report
from hexrig.runs.closer_builds import closer_runner, has_atomics_in_assembly, users_c_objects
from hexrig_toolchain.generators.python_files import belongs_to_user
from hexrig_toolchain.linking.symbols import Symbols
from hexrig_toolchain.listings.statements import Statement
from hexrig_toolchain.listings.tasks import Task
from hexrig_toolchain.pipelines import FUNCTION, compile_pipeline

# Tasks may share memory through atomic(), and the runtime locks what it shares between them.
_SYNCHRONISES = re.compile(r"\batomic [({]|\bhalide_(?:mutex|memoization|profiler|hexagon_run)")
_PARALLEL_UPDATE = re.compile(rb"_par_for_\w+_s[1-9]\d*_")
_LOOP = re.compile(r".*_par_for_(\w+?)_s(\d+)_(\w+?)(?:_rebased)?")
_CAPTURED_WORDS = 64  # see c/runner/watch.c

Rerun = Callable[[Runner, Conditions], Report]
Loop = str | None  # its function, where that can be named


@dataclass(frozen=True)
class Sharing:
    """What the runner saw of tasks that change the same memory."""

    races: list[str]  # a sentence for each loop that does not synchronise
    synchronised: bool = False  # whether there are other such loops, which only real threads can test


def sharing_in(reports: Sequence[Report], runner: Runner, rerun: Rerun) -> Sharing:
    """Find the parallel loops whose tasks shared memory in these runs, and which of them race.

    Where the runs leave room for a race that they could not show, `rerun` makes more with other builds.
    """
    if not reports:
        return Sharing([])
    may_reduce = _may_reduce_in_parallel(runner)
    seen = _Seen(reports, runner)
    racing, synchronised = set(seen.plain), bool(seen.locked or seen.offloaded_with_atomics)
    if may_reduce:
        racing |= {name for name, task in seen.tasks.items() if any(task.cells_that_all_change())}
    if racing or (seen.unexplained and not users_c_objects(runner)):
        racing |= seen.unexplained
    elif seen.has("parallel"):
        racing, in_c = _look_closer(seen, may_reduce, rerun, every_store=seen.has("beyond_variables"))
        synchronised |= in_c
    if not racing and may_reduce and runner.target.kind == "offload":
        # The lowered statement leaves offloaded stages out, so the same schedule is built to stay on the CPU.
        sources = runner.sources.changed(lambda generator: generator.with_plan([f"as {runner.target}"]))
        on_cpu = Runner(replace(sources, exported_as=None), host_counterpart(runner.target), open_device())
        return Sharing(sharing_in([rerun(on_cpu, UNUSUAL[0])], on_cpu, rerun).races, synchronised)
    return Sharing(sorted(set(map(_describe, racing))), synchronised)


def _look_closer(seen: "_Seen", may_reduce: bool, rerun: Rerun, *, every_store: bool) -> tuple[set[Loop], bool]:
    """The loops that race in a closer build, if one is called for, and whether the user's C synchronises there."""
    runner, own_c = seen.runner, users_c_objects(seen.runner)
    scattering = [task for task in seen.tasks.values() if task.scatters] if may_reduce else []
    updated = {func for task in scattering for func in task.updated_funcs if runner.target.kind != "offload"}
    variables = any(b"hexrig_users_" in path.read_bytes() for path in own_c)
    every_store = every_store and bool(own_c)
    was_sampled = bool(own_c or scattering) and seen.has("sampled")
    if not (updated or variables or every_store or was_sampled):
        return seen.unexplained, False
    closer = closer_runner(runner, updated, variables=variables, every_store=every_store)
    close = _Seen([rerun(closer, UNUSUAL[1])], closer)
    cells = zip(close.loops("updated_cell"), close.reports[0].texts("subject"), strict=False)
    racing = {loop for (loop, _), func in cells if _may_update(seen.tasks.get(loop or ""), func)}
    looks = [seen, close]
    if was_sampled and not racing:
        # Each order keeps some tasks in one group, where watching cannot tell them apart.
        watching = closer_runner(runner, (), variables=False, every_store=False)
        looks.append(_Seen([rerun(watching, UNUSUAL[0])], watching))
    racing |= {loop for look in looks for loop in look.plain}
    unexplained = {loop for look in looks for loop in look.unexplained}
    # What atomics change only looks like a race to the watcher. In such a loop, the C's plain stores decide.
    in_c = {loop for loop, _ in close.loops("c_synchronises")}
    if (variables or every_store) and has_atomics_in_assembly(closer):
        in_c |= unexplained
    if own_c and not every_store and any(look.has("beyond_variables") for look in looks):
        # Only watching every word showed this sharing, so the stores that made it were not followed.
        return _look_closer(seen, may_reduce, rerun, every_store=True)
    racing |= {loop for loop, _ in close.loops("race_in_c")} | (unexplained - in_c)
    return racing, bool(in_c)


class _Seen:
    """The loops in which two tasks changed the same memory in some runs of one build, by what explains that."""

    def __init__(self, reports: Sequence[Report], runner: Runner) -> None:
        self.reports, self.runner = reports, runner
        self.plain: set[Loop] = set()  # in a Func that they store to without atomic()
        self.locked: set[Loop] = set()
        self.unexplained: set[Loop] = set()
        for loop, memory in self.loops("race"):
            task = self.tasks.get(loop or "")
            # A loop that cannot be named may be any of them.
            lines = (line for each in ([task] if task else self.tasks.values()) for line in each.lines)
            if task and _is_plainly_stored(task, memory, runner.target.bits // 8):
                self.plain.add(loop)
            else:
                (self.locked if any(_SYNCHRONISES.search(line.text) for line in lines) else self.unexplained).add(loop)
        # Offloaded code is not in the statement, so the simulated firmware looks for atomic instructions in it.
        self.offloaded_with_atomics = self.has("offloaded_race") and self.has("offloaded_atomics")
        if self.has("offloaded_race") and not self.offloaded_with_atomics:
            self.plain.add(None)

    @cached_property
    def tasks(self) -> dict[str, Task]:
        """Halide's own account of each loop. It is built only if needed."""
        sources = self.runner.sources
        objects = compile_pipeline(sources, self.runner.target, emit=("stmt",)).objects[: 1 + len(sources.parts)]
        statements = (Statement(path.with_suffix(".stmt").read_text()) for path in objects)
        return {name: Task(statement, name) for statement in statements for name in statement.functions}

    @cached_property
    def _symbols(self) -> Symbols:
        return Symbols(self.runner.program.executable)

    def has(self, key: str) -> bool:
        return any(report.rows(key) for report in self.reports)

    def loops(self, key: str) -> Iterator[tuple[Loop, list[int]]]:
        """The loop that each row with this key names, and the rest of the row."""
        for address, anchor, *rest in (row for report in self.reports for row in report.rows(key)):
            function = (known := self._symbols.named("trial_loop")) and self._symbols.at(
                address - anchor + known.address
            )
            yield function.name if function else None, rest


def _is_plainly_stored(task: Task, memory: Sequence[int], pointer_bytes: int) -> bool:
    """Whether a conflict lies in a buffer that the task stores to without `atomic`.

    `memory` has the words of its closure, and then each conflict's region and address.
    """
    pointers = task.captured(memory[:_CAPTURED_WORDS], pointer_bytes)
    plain = {line.stored for line in task.plain_stores}
    for region, address in zip(memory[_CAPTURED_WORDS::2], memory[_CAPTURED_WORDS + 1 :: 2], strict=True):
        below = [name for name, start in pointers.items() if region <= start <= address]
        if max(below, key=pointers.__getitem__, default="") in plain:
            return True
    return False


def _may_update(task: Task | None, func: str) -> bool:
    """Whether a cell that two tasks read and stored is one that they update without `atomic`."""
    return task is None or func in task.updated_funcs


def _may_reduce_in_parallel(runner: Runner) -> bool:
    """Whether the user's own generator has an update with a parallel loop. Lowering it again takes time."""
    own = belongs_to_user(str(runner.sources.as_written.main.path))
    return own and any(_PARALLEL_UPDATE.search(path.read_bytes()) for path in runner.pipeline.objects)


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
