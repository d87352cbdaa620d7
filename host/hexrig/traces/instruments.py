"""Turns a pipeline's sources into those of its traced build."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from hexrig.traces.names import choose
from hexrig_toolchain import generators, tools, trace_plans
from hexrig_toolchain.generators import Generator
from hexrig_toolchain.pipelines import FUNCTION, Sources
from hexrig_toolchain.processes import gather
from hexrig_toolchain.targets import Target


@dataclass
class Tracer:
    """An `Instrument` for the Funcs that match the patterns, or for every Func that is stored."""

    patterns: Sequence[str]
    loads: bool = False
    rooted: set[str] = field(default_factory=set)  # chosen, but inlined by their schedule

    def __call__(self, sources: Sources, target: Target) -> tuple[Sources, Target]:
        if not self.patterns:
            features = ["trace_stores", *(["trace_loads"] if self.loads else [])]
            return _with_helper(sources, target), target.with_features(*features)
        distinct = {repr(generator): generator for generator in [sources.main, *sources.parts.values()]}
        listed = gather(partial(_inventory, generator, target) for generator in distinct.values())
        inventories = dict(zip(distinct, listed, strict=True))
        chosen = choose(self.patterns, {name for names, _ in inventories.values() for name in names}, "The pipeline")

        def planned(generator: Generator) -> Generator:
            names, stored = inventories[repr(generator)]
            if not (own := chosen & names):
                return generator
            self.rooted |= own - stored
            steps = [*_steps("stores", own), *_steps("loads", own if self.loads else ()), *_steps("root", own - stored)]
            return _with_plan(generator, steps)

        return _with_helper(_each(sources, planned), target), target


def as_witness(sources: Sources, host: Target, names: Collection[str], *, plain: bool) -> Sources:
    """Traces these Funcs on the host. A plain schedule stores them all, and only where they are needed."""

    def planned(generator: Generator) -> Generator:
        if not plain:
            return _with_plan(generator, _steps("stores", names))
        params = {name: value for name, value in generator.params.items() if name.split(".")[0] != "autoscheduler"}
        return _with_plan(
            replace(generator, params=params), ["plain", *_steps("root", names), *_steps("stores", names)]
        )

    return _with_helper(_each(sources, planned), host)


def _inventory(generator: Generator, target: Target) -> tuple[set[str], set[str]]:
    """All the Funcs, and those that the schedule stores."""
    folder = generators.generate(_with_plan(generator, []), target, FUNCTION, ["conceptual_stmt"])
    statement = (folder / f"{FUNCTION}.conceptual.stmt").read_text()
    stored = set(re.findall(r"^ *produce (.+) \{$", statement, re.MULTILINE))
    return set((folder / trace_plans.LISTING).read_text().splitlines()), stored


def _steps(verb: str, names: Iterable[str]) -> list[str]:
    return [f"{verb} {name}" for name in sorted(names)]


def _with_plan(generator: Generator, steps: Sequence[str]) -> Generator:
    # The first line is there because Halide's command line cannot hold an empty value.
    return replace(generator, params={**generator.params, trace_plans.PARAMETER: "\n".join(["plan", *steps])})


def _each(sources: Sources, change: Callable[[Generator], Generator]) -> Sources:
    parts = {name: change(part) for name, part in sources.parts.items()}
    return replace(sources, main=change(sources.main), parts=parts)


def _with_helper(sources: Sources, target: Target) -> Sources:
    files = ["trace.c", *(["offload/trace.c"] if target.kind == "offload" else [])]
    return replace(sources, c_files=[*sources.c_files, *(tools.C_FOLDER / file for file in files)])
