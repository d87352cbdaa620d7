"""Finds the first Func at which a target parts from the host."""

import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Unpack

from hexrig.binding.bind import Bound, rebind
from hexrig.checking.host import host_counterpart
from hexrig.devices.device import open_device
from hexrig.devices.runner import Runner
from hexrig.loading.arguments import Arguments
from hexrig.loading.catalog import WorkloadSource
from hexrig.model.results import Result
from hexrig.protocol.job_file import Settings
from hexrig.runs.options import Options, using_device
from hexrig.runs.prepared import Run
from hexrig.traces.capturing import LOCAL_LIMIT, MEGABYTE, Session, TraceTooLargeError, record, start, writable
from hexrig.traces.differences import FuncComparison, compare_funcs, stored_funcs
from hexrig.traces.instruments import Tracer, witnesses
from hexrig_toolchain.errors import HexrigError
from hexrig_toolchain.pipelines import Sources
from hexrig_toolchain.progress import progress

# The host's trace is of scalars, at 40 bytes or more a value where a vector's takes about 10.
_HOST_GROWTH = 4
_Compare = Callable[[Sources], list[FuncComparison]]


@dataclass(frozen=True)
class Diagnosis:
    """What `find_fault` found: the traced run, and how each Func compares with the host's."""

    run: Run  # of the traced target, validated
    funcs: Sequence[FuncComparison]  # producers first
    item: int | None = None  # of a stacked workload, the call that was compared

    @property
    def first(self) -> FuncComparison | None:
        """The first Func that differs."""
        return next((func for func in self.funcs if func.mismatch), None)


def find_fault(
    workload: WorkloadSource,
    arguments: Arguments | None = None,
    *,
    funcs: Sequence[str] = (),
    path: str | os.PathLike[str] | None = None,
    limit: int | None = None,
    **options: Unpack[Options],
) -> Diagnosis:
    """Trace the chosen Funcs on the target and on the host, and compare them. `path` keeps the target's trace."""
    kept = writable(path) if path else None
    with using_device(options) as device, tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
        session = start(workload, arguments or {}, device, Tracer(funcs), limit, options)
        target_path, host_path = kept or Path(scratch, "target.trace"), Path(scratch, "host.trace")
        bound, item = session.prepared.bound, None
        run = session.run(target_path, whole=not bound.call.items)
        if bound.call.items:
            # The calls would overwrite each other's cells, so the first that went wrong is made again, alone.
            item = min((mismatch.first[-1] for mismatch in run.result.validation.mismatches), default=0)
            bound = _one_item(bound, item)
            record(session.prepared.runner, bound.call, session.settings, target_path)
        with progress("Reading the target's trace"):
            target = stored_funcs(target_path)
        ran = session.prepared.runner.target
        names = {stored.func.name for stored in target.values()}
        ways = witnesses(session.prepared.case.sources, ran, host_counterpart(ran), names)

        def compare(sources: Sources) -> list[FuncComparison]:
            _trace_host(session, bound, sources, host_path)
            with progress("Comparing the traces"):
                return compare_funcs(target, stored_funcs(host_path), options.get("tolerance"))

        return Diagnosis(run, _compare_with_best(ways, compare, run.result), item)


def _compare_with_best(ways: list[tuple[Sources, str]], compare: _Compare, result: Result) -> list[FuncComparison]:
    failures: list[HexrigError] = []
    for sources, note in ways:
        try:
            funcs = compare(sources)
        except TraceTooLargeError as error:
            error.args = (f"On the host: {error}",)
            raise
        except HexrigError as error:
            failures.append(error)
            continue
        if failures:
            result.notes.append(f"{note} Its plain build failed: {' '.join(str(failures[0]).split())[:300]}")
        is_last = sources is ways[-1][0]
        return funcs if is_last else _without_layouts(funcs, partial(compare, ways[-1][0]), result)
    failures[0].args = (f"The host cannot run this workload, so there is nothing to compare with. {failures[0]}",)
    raise failures[0]


def _without_layouts(
    funcs: list[FuncComparison], as_target: Callable[[], list[FuncComparison]], result: Result
) -> list[FuncComparison]:
    """A Func that is laid out for each target's vectors differs with no fault, as the target's own definition shows."""
    first = next((func.name for func in funcs if func.mismatch), None)
    try:
        second = as_target() if first else []
    except HexrigError:
        return funcs
    compared = {func.name: func for func in second if func.compared}
    if first not in compared or compared[first].mismatch:
        return funcs
    defined = f"The generator defines {first} differently for this target and for the host."
    # Where the target's definition gives the same wrong output on the host, that definition is at fault.
    if result.status != "passed" and not list(compared.values())[-1].mismatch:
        result.notes.append(f"{defined} If that is only its layout, choose the other Funcs with --func.")
        return funcs
    result.notes.append(f"{defined} So the host ran the target's definitions.")
    return second


def _one_item(bound: Bound, item: int) -> Bound:
    stacked = {name for name, layout in bound.call.layouts.items() if layout.items}
    layouts = {name: replace(layout, items=layout.items and 1) for name, layout in bound.call.layouts.items()}
    values = {name: array[item : item + 1] if name in stacked else array for name, array in bound.call.values.items()}
    return replace(bound, call=replace(bound.call, layouts=layouts, values=values))


def _trace_host(session: Session, bound: Bound, sources: Sources, path: Path) -> None:
    room = max(session.settings.trace_bytes, LOCAL_LIMIT * MEGABYTE) * _HOST_GROWTH
    runner = Runner(sources, host_counterpart(session.prepared.runner.target), open_device())
    record(runner, rebind(bound, runner).call, Settings(timeout=session.settings.timeout, trace_bytes=room), path)
