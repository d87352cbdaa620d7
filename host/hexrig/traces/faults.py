"""Finds the first Func at which a target parts from the host."""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Unpack

import numpy as np

from hexrig.binding.bind import Bound, rebind
from hexrig.checking.host import host_counterpart
from hexrig.checking.nudges import Arrays, nudgeable, with_inputs
from hexrig.checking.verdict import Check
from hexrig.devices.device import open_device
from hexrig.devices.runner import Runner
from hexrig.loading.arguments import Arguments
from hexrig.loading.catalog import WorkloadSource
from hexrig.model.results import Result
from hexrig.model.workload import Tolerance
from hexrig.protocol.job_file import Settings
from hexrig.runs.options import Options, using_device
from hexrig.runs.prepared import Run
from hexrig.runs.statements import has_floats
from hexrig.traces.capturing import LOCAL_LIMIT, MEGABYTE, TraceTooLargeError, record, start, writable
from hexrig.traces.differences import FuncComparison, Stored, Tolerances, compare_funcs, stored_funcs
from hexrig.traces.instruments import Tracer, witnesses
from hexrig.traces.suspects import suspects_before
from hexrig_toolchain.errors import HexrigError
from hexrig_toolchain.pipelines import Sources
from hexrig_toolchain.progress import progress

# The host's trace may be of scalars, at 40 bytes or more a value where a vector's takes about 10.
_HOST_GROWTH = 4
_Compare = Callable[[Sources], list[FuncComparison]]


@dataclass(frozen=True)
class Diagnosis:
    """What `find_fault` found: the traced run, and how each Func compares with the host's."""

    run: Run  # of the traced target, validated
    funcs: Sequence[FuncComparison]  # producers first
    item: int | None = None  # of a stacked workload, the call that was compared
    suspects: Sequence[str] = ()  # come before `first` and were not compared, so the fault may be in one of them
    may_be_rounding: bool = False  # `first` differs slightly, and the pipeline has floats

    @property
    def first(self) -> FuncComparison | None:
        """The first Func that is seen to differ. The fault is in it only if there are no `suspects`."""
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
        target_path, other_path = kept or Path(scratch, "target.trace"), Path(scratch, "other.trace")
        runner, bound, item = session.prepared.runner, session.prepared.bound, None
        run = session.run(target_path, whole=not bound.call.items)
        if bound.call.items:
            # The calls would overwrite each other's cells, so the first that went wrong is made again, alone.
            item = min((mismatch.first[-1] for mismatch in run.result.validation.mismatches), default=0)
            bound = _one_item(bound, item)
            record(runner, bound.call, session.settings, target_path)
        with progress("Reading the target's trace"):
            target = stored_funcs(target_path)
        ran = runner.target
        names = {stored.func.name for stored in target.values()}
        ways = witnesses(session.prepared.case.sources, ran, host_counterpart(ran), names)

        def compare(sources: Sources) -> list[FuncComparison]:
            host = Runner(sources, host_counterpart(ran), open_device())
            room = max(session.settings.trace_bytes, LOCAL_LIMIT * MEGABYTE) * _HOST_GROWTH
            settings = Settings(timeout=session.settings.timeout, trace_bytes=room)

            def on_host(inputs: Arrays) -> dict[str, Stored]:
                return _stored_by(host, rebind(with_inputs(bound, inputs), host), settings, other_path)

            def on_target(inputs: Arrays) -> dict[str, Stored]:
                return _stored_by(runner, with_inputs(bound, inputs), session.settings, other_path)

            tolerances = Tolerances(partial(_asked, session.prepared.check), nudgeable(bound), on_host, on_target)
            expected = on_host({})
            with progress("Comparing the traces"):
                return compare_funcs(target, expected, tolerances)

        found = Diagnosis(run, _compare_with_best(ways, compare, run.result), item)
        if not (first := found.first):
            return found
        suspects = suspects_before(first, found.funcs, runner)
        return replace(found, suspects=suspects, may_be_rounding=first.is_slight and has_floats(runner))


def _asked(check: Check, name: str) -> float | Tolerance | None:
    """The tolerance that was asked for this Func, if any.

    The user's tolerance is for every Func. The workload's is for its outputs, unless it goes by their cells.
    """
    if check.tolerance is not None or name not in check.regions:
        return check.tolerance
    own = check.workload.tolerance
    own = own.get(name) if isinstance(own, Mapping) else own
    return None if callable(own) or (isinstance(own, Tolerance) and isinstance(own.absolute, np.ndarray)) else own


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
    """Pass over the Funcs that differ only because each target lays them out for its own vectors.

    Such a Func agrees once the host runs the target's definition of it.
    """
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


def _stored_by(runner: Runner, bound: Bound, settings: Settings, path: Path) -> dict[str, Stored]:
    path.unlink(missing_ok=True)  # a file that is replaced would be written through to the disk
    record(runner, bound.call, settings, path)
    with progress(f"Reading the trace of {runner.target.name}"):
        return stored_funcs(path)
