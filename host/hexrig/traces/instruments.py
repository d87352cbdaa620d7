"""Turns a pipeline's sources into those of its traced build."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from hexrig.runs.statements import statement, stored_in
from hexrig.traces.names import choose
from hexrig_toolchain import generators, tools
from hexrig_toolchain.errors import BuildError
from hexrig_toolchain.generators import Generator, plans
from hexrig_toolchain.pipelines import FUNCTION, Sources, compile_pipeline
from hexrig_toolchain.processes import gather
from hexrig_toolchain.targets import Target


@dataclass
class Tracer:
    """An `Instrument` for the Funcs that match the patterns, or for every Func that is stored."""

    patterns: Sequence[str]
    loads: bool = False
    cautious: bool = False  # try each Func alone, and leave out those that Halide cannot compile with tracing
    notes: list[str] = field(default_factory=list)  # what had to change

    def __call__(self, sources: Sources, target: Target) -> tuple[Sources, Target]:
        if not self.patterns and not self.cautious:
            features = ["trace_stores", *(["trace_loads"] if self.loads else [])]
            return _with_helper(sources.changed(lambda each: each.with_plan(["ramps"])), target), target.with_features(
                *features
            )
        distinct = {repr(generator): generator for generator in [sources.main, *sources.parts.values()]}
        listed = gather(partial(_inventory, generator.with_plan(["list"]), target) for generator in distinct.values())
        candidates = {name for names, stored in listed for name in (names if self.patterns else stored)}
        chosen = choose(self.patterns, candidates, "The pipeline")
        planned = {
            key: self._plan(generator, target, chosen & (names if self.patterns else stored), stored)
            for (key, generator), (names, stored) in zip(distinct.items(), listed, strict=True)
        }
        return _with_helper(sources.changed(lambda generator: planned[repr(generator)]), target), target

    def _plan(self, generator: Generator, target: Target, names: set[str], stored: set[str]) -> Generator:
        if not names:
            return generator
        schedule = _instructions("root", inlined := names - stored)
        if inlined:
            reason = f"The schedule inlines {', '.join(sorted(inlined))}, and only what is stored can be traced."
            if _builds(generator.with_plan(schedule), target):
                self.notes.append(f"{reason} So it was computed at the root.")
            else:  # as where it uses a Func that is computed inside a loop
                self.notes.append(f"{reason} This schedule cannot store it, so a plain, serial one ran instead.")
                schedule += ["plain", "loops"]

        def tracing(funcs: Collection[str]) -> Generator:
            return generator.with_plan(
                [
                    "ramps",
                    *schedule,
                    *_instructions("stores", funcs),
                    *_instructions("loads", funcs if self.loads else ()),
                ]
            )

        if self.cautious and not _builds(tracing(names), target):
            compile_pipeline(Sources(generator), target)  # a fault that has nothing to do with tracing is raised here
            verdicts = gather(partial(_builds, tracing([name]), target) for name in sorted(names))
            refused = {name for name, builds in zip(sorted(names), verdicts, strict=True) if not builds}
            if refused == names and self.patterns:
                raise BuildError(f"Halide cannot compile tracing for {', '.join(sorted(names))} on {target.name}.")
            if refused:
                self.notes.append(f"Not traced, since Halide cannot compile that: {', '.join(sorted(refused))}.")
                names = names - refused
        return tracing(names)


def witnesses(sources: Sources, target: Target, host: Target, names: Collection[str]) -> list[tuple[Sources, str]]:
    """Ways to trace these Funcs on the host, the best first, each with what the user should know of it.

    A plain schedule stores them all, and only where they are needed.
    """
    stores = _instructions("stores", names)
    plain = ["plain", "loops", *_instructions("root", names), *stores]
    ways = [
        (plain, ""),
        (stores, "The host ran its own schedule, which may not store every Func."),
        (
            [f"as {target}", *plain],
            f"The host ran what the generator defines for {target.name}, so only faults of the schedule and the "
            "compiler can show.",
        ),
    ]
    return [
        (_with_helper(sources.changed(partial(Generator.with_plan, plan=plan)), host, batched="plain" in plan), note)
        for plan, note in ways
    ]


def _inventory(generator: Generator, target: Target) -> tuple[set[str], set[str]]:
    """All the Funcs, and those that the schedule stores."""
    folder = generators.generate(generator, target, FUNCTION, ["conceptual_stmt"]).folder
    return set((folder / plans.FUNCS).read_text().splitlines()), set(stored_in(statement(generator, target)))


def _builds(generator: Generator, target: Target) -> bool:
    try:
        compile_pipeline(Sources(generator), target)
    except BuildError:
        return False
    return True


def _instructions(verb: str, names: Iterable[str]) -> list[str]:
    return [f"{verb} {name}" for name in sorted(names)]


def _with_helper(sources: Sources, target: Target, *, batched: bool = False) -> Sources:
    files = ["trace/trace.c", *["offload/trace.c"] * (target.kind == "offload"), *["trace/batches.c"] * batched]
    return replace(sources, c_files=[*sources.c_files, *(tools.C_FOLDER / file for file in files)])
