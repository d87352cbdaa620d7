"""Asks a built pipeline which sizes it needs, and whether it takes those of a call."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from hexrig.devices.runner import QueryRefusedError, RunError, Runner
from hexrig.model.extents import spell_numbers
from hexrig.model.layouts import Layout, Region, contains, dense_strides, round_up, shape_of, spell
from hexrig.model.workload import Array
from hexrig.protocol import job_file
from hexrig.protocol.job_file import Action, Call, Settings
from hexrig.protocol.signature import Kind
from hexrig_toolchain import cache
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.pipelines import Sources

Regions = dict[str, Region]
Layouts = dict[str, Layout]

# Halide indexes a buffer with 32 bits, and the DSP's whole address space has 32.
MAX_BUFFER_BYTES = 2**31 - 1
MAX_DSP_BYTES = 2**31 - (64 << 20)
LARGEST_ALIGNMENT = 1024
_REQUIREMENT = "Requirement Failed"  # how Halide's runtime begins that message
# A pipeline that calls these has checks of sizes in its body, which a bounds query never reaches.
_LATE_CHECKS = (
    b"halide_error_explicit_bounds_too_small",
    b"halide_error_specialize_fail",
    b"halide_error_requirement_failed",
)


class RejectedError(UsageError):
    """The pipeline does not take some sizes, for the reason in the message."""


class RequirementError(RejectedError):
    """An `add_requirement` or a `require` failed on zeros. Only other sizes can show whether these are to blame."""


REFUSALS = (QueryRefusedError, RejectedError)


class Queries:
    """The questions that can be put to one build, with the values of its scalars.

    The elements of a Tuple share one size, so the first of them stands for all in `outputs` and in what is asked.
    """

    def __init__(self, runner: Runner, scalars: Mapping[str, Array], sources: Sources | None = None) -> None:
        self.buffers = {argument.name: argument for argument in runner.signature if argument.kind != Kind.SCALAR}
        self.inputs = [name for name, argument in self.buffers.items() if argument.kind == Kind.INPUT]
        firsts: dict[str, str] = {}
        self.leader = {
            name: name if name in self.inputs else firsts.setdefault(name.partition(".")[0], name)
            for name in self.buffers
        }
        self.outputs = list(firsts.values())
        self._built, self._scalars, self._sources = runner, scalars, sources
        self.heeds_requirements = True
        self._answers: dict[tuple[Region, ...], Layouts] = {}

    @cached_property
    def _runner(self) -> Runner:
        """A build without assertions takes any size, so one that has them answers in its place."""
        if "no_asserts" not in self._built.target.features or self._sources is None:
            return self._built
        target = self._built.target
        checked = replace(target, features=target.features - {"no_asserts", "no_bounds_query"})
        return Runner(self._sources, checked, self._built.device)

    @cached_property
    def can_miss_a_check(self) -> bool:
        """Whether sizes that a query proposes unchanged still need a real call to confirm them."""
        code = self._runner.pipeline.objects[0].read_bytes()
        return self._runner is not self._built or any(name in code for name in _LATE_CHECKS)

    def dense(self, regions: Mapping[str, Region]) -> Layouts:
        """A layout without gaps for every buffer."""
        return {
            name: Layout(regions[leader], dense_strides(regions[leader]), self.buffers[name].dtype)
            for name, leader in self.leader.items()
        }

    def propose(self, regions: Mapping[str, Region]) -> Layouts:
        """One bounds query: what the pipeline would compute of these outputs, and read of its inputs."""
        key = tuple(regions[leader] for leader in self.leader.values())
        if key not in self._answers:
            # Nothing is allocated, so a question may be about buffers that are too large to exist.
            layouts = {
                name: replace(layout, strides=tuple(min(stride, MAX_BUFFER_BYTES) for stride in layout.strides))
                for name, layout in self.dense(regions).items()
            }
            self._answers[key] = self._runner.query(Call(self._runner.signature, layouts, self._scalars))
        return self._answers[key]

    def covering(self, regions: Regions) -> Layouts:
        """The smallest proposal whose outputs hold those of `regions`, or the pipeline's own size if it has one."""
        proposed = self._rounded_up(regions)
        # An output that is shorter than a vector is extended before its start. A caller would extend its end.
        asked = {
            name: tuple(
                range(side.start, side.start + len(got)) if got.start < side.start else got
                for side, got in zip(regions[name], proposed[name].region, strict=True)
            )
            for name in self.outputs
        }
        if all(asked[name] == proposed[name].region for name in asked):
            return proposed
        try:
            moved = self.propose(regions | asked)
        except QueryRefusedError:
            return proposed
        return moved if all(asked[name] == moved[name].region for name in asked) else proposed

    def _rounded_up(self, regions: Regions) -> Layouts:
        """A constraint such as `extent == extent / 128 * 128` rounds down, so ask for more until enough is left."""
        doublings: Counter[tuple[str, int]] = Counter()  # this side is rounded up to 2 to this power
        refusals, too_small = [], []
        while 1 << max(doublings.values(), default=0) <= LARGEST_ALIGNMENT:
            asked = {
                name: tuple(
                    range(side.start, side.start + round_up(len(side), 1 << doublings[name, dimension]))
                    for dimension, side in enumerate(regions[name])
                )
                for name in self.outputs
            }
            try:
                proposed = self.propose(regions | asked)
            except QueryRefusedError as error:
                refusals.append(error)
                if not (named := re.search(r"smaller in dimension (\d+)", str(error))):
                    break
                doublings.update((name, int(named[1])) for name in self.outputs)
                continue
            short = [
                (name, dimension)
                for name in self.outputs
                for dimension, (got, side) in enumerate(zip(proposed[name].region, regions[name], strict=True))
                if not contains((got,), (side,))
            ]
            if not short:
                return proposed
            doublings.update(short)
            if all(all(proposed[name].region) for name in self.outputs):
                too_small.append(proposed)
        if too_small:
            return too_small[0]
        raise refusals[0] if refusals else RejectedError("The pipeline's constraints leave its output empty.")

    def confirm(self, layouts: Layouts) -> None:
        """Make a real call on zeros, and raise RejectedError if the pipeline turns its buffers away.

        A bounds query applies the constraints to the cells that are needed, and not to the buffers that are passed.
        """
        self.check_bytes(layouts)
        runner = self._runner
        zeros = {name: np.zeros(layouts[name].shape, layouts[name].dtype) for name in self.inputs}
        call = Call(runner.signature, layouts, {**self._scalars, **zeros})

        def make(folder: Path) -> None:
            reason = ""
            try:
                runner.run(call, Settings(timeout=runner.timeout))
            except UsageError as error:
                reason = str(error)
            except RunError as error:
                if _REQUIREMENT not in (reason := str(error)):
                    raise
            (folder / "reason").write_text(reason)

        key = (runner.pipeline.objects, runner.program.executable, job_file.encode(Action.RUN, call, Settings()).hex())
        try:
            reason = (cache.cached("trial-call", key, make) / "reason").read_text()
        except RunError:
            return  # It got past its checks. The run on the real data will say what is wrong.
        if _REQUIREMENT in reason and self.heeds_requirements:
            sizes = ", ".join(f"'{name}' is {spell(layout.region)}" for name, layout in layouts.items())
            raise RequirementError(
                f"The pipeline refuses these buffers: {sizes}.\n{reason[reason.index(_REQUIREMENT) :]}"
            )
        if reason and _REQUIREMENT not in reason:
            raise RejectedError(reason)

    def check_bytes(self, layouts: Mapping[str, Layout]) -> None:
        """Refuse buffers that Halide or the DSP cannot address."""
        for name, layout in layouts.items():
            if max(layout.item_bytes, math.prod(shape_of(layout.region))) > MAX_BUFFER_BYTES:
                gaps = (
                    ""
                    if layout.strides == dense_strides(layout.region)
                    else f" with strides of {spell_numbers(layout.strides)}"
                )
                raise UsageError(
                    f"'{name}' would be {spell(layout.region)}{gaps}, but a buffer must be smaller than 2 GiB."
                )
        total = sum(layout.bytes for layout in layouts.values())
        if self._built.target.hvx and total > MAX_DSP_BYTES:
            raise UsageError(
                f"The buffers would take {total >> 20} MiB, but the DSP can address {MAX_DSP_BYTES >> 20} MiB of them."
            )


def with_side(region: Region, dimension: int, extent: int) -> Region:
    """The region with another extent in one dimension, from the same start."""
    start = region[dimension].start
    return (*region[:dimension], range(start, start + max(extent, 1)), *region[dimension + 1 :])


def reach(needed: range) -> int:
    """How many cells of data it takes. Data may start before 0, as for a centred stencil, but never after."""
    return needed.stop - min(needed.start, 0)
