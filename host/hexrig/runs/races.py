"""Says which loops raced, of those in which the runner saw two tasks change the same byte."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from hexrig.checking.host import host_counterpart
from hexrig.devices.device import open_device
from hexrig.devices.runner import Runner
from hexrig.protocol.report import Report
from hexrig_toolchain import tools
from hexrig_toolchain.generators.python_files import belongs_to_user
from hexrig_toolchain.linking.symbols import Symbols
from hexrig_toolchain.listings.statements import Statement
from hexrig_toolchain.listings.tasks import Task
from hexrig_toolchain.pipelines import FUNCTION, compile_pipeline

# Tasks may share memory through atomic(), and the runtime locks what it shares between them.
_SYNCHRONISES = re.compile(r"\batomic [({]|\bhalide_(?:mutex|memoization|profiler|hexagon_run)")
_SYNCHRONISES_IN_C = re.compile(rb"atomic|mutex|__sync_", re.IGNORECASE)
_C_COMMENT = re.compile(rb"//.*|/\*(?s:.*?)\*/")
_COVERAGE = ("type=3", "trace-pc", "trace-loads", "trace-stores")
_PARALLEL_UPDATE = re.compile(rb"_par_for_\w+_s[1-9]\d*_")
_LOOP = re.compile(r".*_par_for_(\w+?)_s(\d+)_(\w+?)(?:_rebased)?")
_CAPTURED_WORDS = 64  # see c/runner/watch.c


@dataclass(frozen=True)
class Sharing:
    """What the runner saw of tasks that change the same memory."""

    races: list[str]  # a sentence for each loop that does not synchronise
    synchronised: bool = False  # whether there are other such loops, which only real threads can test


def sharing_in(reports: Sequence[Report], runner: Runner) -> Sharing:
    """Find the parallel loops whose tasks changed the same memory in these runs, and which of them race.

    Only Halide's own account of the code tells whether a loop synchronises, and it is built only if needed.
    """
    racing: list[str | None] = []
    rows, synchronised = [row for report in reports for row in report.rows("race")], False
    may_reduce = bool(reports) and _may_reduce_in_parallel(runner)
    tasks = _tasks(runner) if rows or may_reduce else {}
    symbols = Symbols(runner.program.executable) if rows else None
    for address, anchor, *memory in rows:
        function = symbols and (known := symbols.named("trial_loop")) and symbols.at(address - anchor + known.address)
        loop = function.name if function else None
        if _is_synchronised(loop, memory, tasks, runner):
            synchronised = True
        else:
            racing.append(loop)
    if may_reduce:
        racing += [name for name, task in tasks.items() if any(task.cells_that_all_change())]
    # Offloaded code is not in that account, so the simulated firmware looks for atomic instructions in it.
    for report in reports:
        if report.rows("offloaded_race"):
            synchronised |= bool(report.rows("offloaded_atomics"))
            racing += [] if report.rows("offloaded_atomics") else [None]
    return Sharing(sorted(set(map(_describe, racing))), synchronised)


def closer_runners(reports: Sequence[Report], runner: Runner) -> Iterator[Runner]:
    """Other builds of the pipeline, in which a race may show that these runs cannot reveal."""
    if glancing := _glancing_runner(reports, runner):
        yield glancing
    if reports and runner.target.kind == "offload" and _may_reduce_in_parallel(runner):
        # The lowered statement leaves offloaded stages out, so the same schedule is built to stay on the CPU.
        on_cpu = runner.sources.changed(lambda generator: generator.with_plan([f"as {runner.target}"]))
        yield Runner(replace(on_cpu, exported_as=None), host_counterpart(runner.target), open_device())


def _glancing_runner(reports: Sequence[Report], runner: Runner) -> Runner | None:
    """A build with c/runner/glances.c, if there are parallel loops and variables in C that nothing locks."""
    sources = runner.sources
    compiled = runner.pipeline.objects[1 + len(sources.parts) :]
    if not any(report.rows("parallel") for report in reports) or _synchronises_in_c(runner):
        return None
    if not any(b"hexrig_users_" in path.read_bytes() for path in compiled):
        return None
    flags = [word for option in _COVERAGE for word in ("-Xclang", f"-fsanitize-coverage-{option}")]
    files = [*sources.c_files, tools.C_FOLDER / "runner/glances.c"]
    return Runner(replace(sources, c_files=files, c_flags=flags), runner.target, runner.device)


def _may_reduce_in_parallel(runner: Runner) -> bool:
    """Whether the user's own generator has an update with a parallel loop. Lowering it again takes time."""
    own = belongs_to_user(str(runner.sources.as_written.main.path))
    return own and any(_PARALLEL_UPDATE.search(path.read_bytes()) for path in runner.pipeline.objects)


def _tasks(runner: Runner) -> dict[str, Task]:
    objects = compile_pipeline(runner.sources, runner.target, emit=("stmt",)).objects[: 1 + len(runner.sources.parts)]
    statements = (Statement(path.with_suffix(".stmt").read_text()) for path in objects)
    return {name: Task(statement, name) for statement in statements for name in statement.functions}


def _is_synchronised(loop: str | None, memory: Sequence[int], tasks: dict[str, Task], runner: Runner) -> bool:
    """Whether a loop has a right to what its tasks share. One that cannot be named may be any of them.

    `memory` has the words of its closure, and then each conflict's region and address.
    """
    if task := tasks.get(loop or ""):
        pointers = task.captured(memory[:_CAPTURED_WORDS], runner.target.bits // 8)
        plain = {line.stored for line in task.plain_stores}
        for region, address in zip(memory[_CAPTURED_WORDS::2], memory[_CAPTURED_WORDS + 1 :: 2], strict=True):
            below = [name for name, start in pointers.items() if region <= start <= address]
            if max(below, key=pointers.__getitem__, default="") in plain:
                return False
    lines = (line for each in ([task] if task else tasks.values()) for line in each.lines)
    return _synchronises_in_c(runner) or any(_SYNCHRONISES.search(line.text) for line in lines)


def _synchronises_in_c(runner: Runner) -> bool:
    own = (path for path in runner.sources.c_files if tools.C_FOLDER not in path.parents)
    return any(_SYNCHRONISES_IN_C.search(_C_COMMENT.sub(b"", path.read_bytes())) for path in own)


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
