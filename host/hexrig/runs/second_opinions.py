"""Verdicts that one more build can overturn: a pass that proves too little, and a failure by rounding or by LLVM."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hexrig.binding.bind import Bound
from hexrig.binding.inputs import has_own_value
from hexrig.binding.references import members_of
from hexrig.checking.validation import weakness
from hexrig.config.model import DeviceConfig
from hexrig.devices.device import device_from
from hexrig.devices.runner import Runner
from hexrig.loading.arguments import spell_values
from hexrig.loading.cases import Case
from hexrig.model.workload import Array, Tolerance
from hexrig.protocol.job_file import Settings
from hexrig.protocol.signature import Kind
from hexrig.runs.statements import has_floats
from hexrig_toolchain.errors import DeviceError, HexrigError, UsageError
from hexrig_toolchain.fingerprints import file_digest
from hexrig_toolchain.generators import Generator
from hexrig_toolchain.generators.aborts import NO_PIPELINER

if TYPE_CHECKING:
    from hexrig.runs.prepared import Prepared, Run

# Neither neutral, like 1, nor large enough to overflow or to shift everything away.
_OTHER_VALUE = 3
# An upper limit of 3 would flatten the output again. This fits every integer type.
_OTHER_LIMIT, _UPPER_LIMIT = 127, re.compile(r"(?:^|_)(?:max|high|hi|upper|white)(?:$|_)", re.IGNORECASE)


def with_other_scalars(prepared: "Prepared", run: "Run", settings: Settings) -> "Run":
    """A scalar that nobody gave is 0, which can make every output 0 and so every schedule right. Try another value."""
    values = _other_values(prepared.case, prepared.bound)
    if not (values and _proves_little(run.outputs)):
        _require_numbers(run)
        return run
    try:
        other = prepared.variant(prepared.case, values, ()).run(replace(settings, iterations=1))
    except HexrigError as error:
        raise UsageError(
            f"Give {', '.join(map(repr, values))} a value. With 0 the output is constant, which proves nothing, and "
            f"with {spell_values(values)} the run fails: {error}"
        ) from None
    if other.result.status == "failed":
        other.result.notes.append(f"This is with {spell_values(values)}, since 0 gives a constant output.")
        return other
    as_little = ", which proves as little. Give them real values" if _proves_little(other.outputs) else ""
    run.result.notes.append(f"So it was also checked with {spell_values(values)}{as_little}.")
    return run


def with_simulated_dsp(prepared: "Prepared", run: "Run", settings: Settings) -> "Run":
    """Only the simulated firmware can poison the scratch of offloaded stages and watch their tasks."""
    runner = prepared.runner
    if not (runner.target.kind == "offload" and runner.platform.timed and run.result.metrics.get("dsp_calls")):
        return run
    board = device_from("sim-board", DeviceConfig(simulator="fastrpc", hvx=runner.device.config.hvx))
    try:
        simulated = Runner(runner.sources, replace(runner.target, os="linux"), board)
        other = replace(prepared, runner=simulated, core=None).run(Settings(timeout=settings.timeout))
    except DeviceError as error:
        raise DeviceError(
            f"The values are right on {runner.device.name}, but the check for races and uninitialised scratch, which "
            f"runs on sim-board, did not end. --no-check runs without any check.\n{error}"
        ) from None
    if other.result.status == "failed":
        run.result.status, run.result.validation = "failed", other.result.validation
        run.result.error = f"The values were right on {runner.device.name}, but not on sim-board.\n{other.result.error}"
    return run


def _require_numbers(run: "Run") -> None:
    """Refuse to pass an output that is NaN throughout. Any schedule would agree on that."""
    for name, values in run.outputs.items():
        if values.dtype.kind not in "biu" and np.isnan(values).all():
            raise UsageError(
                f"The values cannot be checked: with these inputs all of '{name}' is NaN. "
                "Give inputs that the algorithm can work on, or run it with --no-check."
            )


def allowing_for_rounding(prepared: "Prepared", run: "Run", settings: Settings) -> "Run":
    """A schedule may reorder a float sum, and an integer that is made from it then moves by one.

    That is rounding, and no fault, only if both sides agree exactly once they keep their floats in order.
    """
    check, wrong = prepared.check, run.result.validation.mismatches
    by_one = all(
        each.largest == 1 and not each.unwritten and run.outputs[each.output].dtype.kind in "iu" for each in wrong
    )
    is_default = check.tolerance is None and check.workload.tolerance is None
    strict = "strict_float" in prepared.runner.target.features
    if not (wrong and by_one and is_default and run.result.validation.against == "host") or strict:
        return run
    try:
        if not has_floats(prepared.runner):
            return run
        if prepared.variant(prepared.case, {}, ("strict_float",)).run(replace(settings, iterations=1)).result.error:
            return run
    except HexrigError:
        return run
    workload = replace(check.workload, tolerance={each.output: Tolerance(1) for each in wrong})
    again = replace(prepared, check=replace(check, workload=workload)).run(settings)
    moved = sum(each.count for each in wrong)
    again.result.notes.append(f"Float rounding moves {moved:,} values by 1. With strict_float, all of them agree.")
    return again


def without_the_pipeliner(prepared: "Prepared", run: "Run", settings: Settings) -> "Run":
    """LLVM's software pipeliner breaks some HVX loops, and nothing in the code shows which. So try without it."""
    runner = prepared.runner
    is_wrong = run.result.status == "failed" and run.result.validation.mismatches
    if not (is_wrong and runner.target.hvx) or NO_PIPELINER in runner.sources.main.llvm_options:
        return run

    def unpipelined(generator: Generator) -> Generator:
        return replace(generator, llvm_options=(*generator.llvm_options, NO_PIPELINER))

    try:
        other = Runner(runner.sources.changed(unpipelined), runner.target, runner.device)
        if list(map(file_digest, other.pipeline.objects)) == list(map(file_digest, runner.pipeline.objects)):
            return run
        case = replace(prepared.case, sources=prepared.case.sources.changed(unpipelined))
        rebuilt = replace(prepared, case=case, runner=other)
        again = rebuilt.run(settings)
    except HexrigError:
        return run
    return replace(again, rebuilt=rebuilt) if again.result.status == "passed" else run


def _other_values(case: Case, bound: Bound) -> dict[str, object]:
    """Another value, within its range, for each scalar that has none of its own."""
    scalars = {each.name: each for each in bound.call.signature if each.kind == Kind.SCALAR and not each.is_handle}
    given = {member for name in (*case.bindings, *case.workload.inputs) for member in members_of(name, scalars)}
    return {
        name: True if each.dtype.kind == "b" else min(max(value, limits.get("min", 0)), limits.get("max", value))
        for name, each in scalars.items()
        for limits, value in [(each.scalars, _OTHER_LIMIT if _UPPER_LIMIT.search(name) else _OTHER_VALUE)]
        if name not in given and not has_own_value(each) and not bound.call.values[name]
    }


def _proves_little(outputs: Mapping[str, Array]) -> bool:
    """Whether an output is constant, saturated or NaN."""
    return any(weakness(name, values) or not values.any() for name, values in outputs.items())
