"""Runs what is to be exported, wherever this computer can."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hexrig.devices.device import open_device
from hexrig.devices.runner import Runner
from hexrig.exports.dsp import DspExport
from hexrig.loading.cases import Case
from hexrig.model.layouts import spell
from hexrig.model.measurement import Measurement
from hexrig.model.results import AGAINST, Result
from hexrig.platforms.fastrpc.whole_pipeline import FastRpc
from hexrig.protocol.job_file import Settings
from hexrig.runs.options import Options, settings_for
from hexrig.runs.prepared import Prepared, prepare_case
from hexrig.runs.trials import observe
from hexrig_toolchain.errors import DeviceError, HexrigError, WrongOutputError
from hexrig_toolchain.linking import apps
from hexrig_toolchain.pipelines import Pipeline
from hexrig_toolchain.targets import HOST_ARCH, Target

_REFUSAL = "Nothing was exported. NAME=VALUE gives the check other data, and --no-check exports without one."


class RebuiltError(Exception):
    """The check passed only for another build of the case, which is then the one to export."""

    def __init__(self, case: Case) -> None:
        self.case = case


def check_export(
    case: Case, pipeline: Pipeline, options: Options, app: DspExport | None = None
) -> tuple[Pipeline, Result | None, str]:
    """The pipeline to export, the result of its check, and a sentence on what was checked."""
    target = pipeline.target
    runnable = _nearest_runnable(target)
    what = "the exported code" if runnable == target else f"its build for {runnable}, as nothing here runs {target},"
    try:
        with open_device() as device:
            prepared = prepare_case(case, runnable, device, options)
            settings = replace(settings_for(device, options), iterations=1)
            run = prepared.run(settings)
            if run.rebuilt:
                raise RebuiltError(run.rebuilt.case)
            result = run.result
            if app and result.status == "passed":
                what = "the exported skel, called through its library for Linux on the simulated device,"
                shipped = _run_as_an_app(prepared, app, settings)
                result = result if shipped.status == "passed" else shipped
    except HexrigError as error:
        if isinstance(error, DeviceError) and _lacks_instructions(error, runnable):
            return pipeline, None, f"Not checked, since this computer cannot run it. {str(error).splitlines()[0]}"
        error.args = (f"{error}\n{_REFUSAL}",)
        raise
    checked = f"{what} against {AGAINST[result.validation.against]}, with {_data(prepared)}"
    if result.status != "passed":
        raise WrongOutputError("\n".join([f"Checking {checked}:", result.error or "", *result.notes, _REFUSAL]))
    return prepared.runner.pipeline if runnable == target else pipeline, result, f"Checked {checked}."


def calling_as_an_app(measuring: Runner, app: DspExport, more: Sequence[Path] = ()) -> Runner:
    """A runner on the CPU that calls the exported library. `more` are other objects to link with it."""
    runner = copy.copy(measuring)
    dsp = runner.device.dsp(runner.target)
    library = app.library(dsp.cpu)
    caller = apps.calling_runner(app.name, [*more, library], app.passed, dsp.cpu)
    runner.platform = FastRpc(runner.target, dsp)
    runner.program = dsp.program("runner", {"runner": caller, library.name: library, app.skel.name: app.skel}, caller)
    return runner


def _run_as_an_app(prepared: Prepared, app: DspExport, settings: Settings) -> Result:
    """The same call once more, with the runner's guards round the app's memory."""
    runner = calling_as_an_app(prepared.runner, app)
    with prepared.explaining():
        trial = observe(runner, prepared.bound, settings, runner.run(prepared.bound.call, settings))
        return prepared.conclude(trial, Measurement()).result


def _nearest_runnable(target: Target) -> Target:
    """QEMU runs 64-bit ARM code for Linux, and this computer its own."""
    if target.native or target.arch == "hexagon":
        return target
    if target.arch == "x86" and HOST_ARCH != "x86":
        return Target.parse("host")
    if (target.bits, target.os) == (64, "linux"):
        return target
    features = frozenset(name for name in target.features if name not in ("armv7s", "soft_float_abi"))
    nearest = replace(target, bits=64, os="linux", features=features)
    return replace(nearest, name=str(nearest))


def _lacks_instructions(error: DeviceError, target: Target) -> bool:
    if target.hvx:
        return "QEMU cannot run the float vectors" in str(error)
    return not target.native and "SIGILL" in str(error)


def _data(prepared: Prepared) -> str:
    call = prepared.bound.call
    given = {name: spell(layout.region) for name, layout in call.layouts.items()}
    given |= {name: str(value) for name, value in call.values.items() if name not in given}
    return " ".join(f"{name}={text}" for name, text in given.items())
