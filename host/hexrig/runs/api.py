"""Build, run, validate and measure one workload."""

from collections.abc import Sequence
from typing import Unpack

from hexrig.devices.runner import RunError
from hexrig.loading.arguments import Arguments
from hexrig.loading.cases import recorded_params
from hexrig.loading.catalog import WorkloadSource, file_of, name_of
from hexrig.loading.projects import macros_for_record
from hexrig.model.measurement import Power
from hexrig.model.power import Vote
from hexrig.model.results import Result
from hexrig.runs import provenance
from hexrig.runs.options import Options, requested_power, settings_for, using_device
from hexrig.runs.prepared import Run, prepare
from hexrig_toolchain import tools
from hexrig_toolchain.errors import HexrigError


def run(workload: WorkloadSource, arguments: Arguments | None = None, **options: Unpack[Options]) -> Run:
    """Build a workload, run it on a device, check its outputs and measure its cost.

    Wrong output gives the status "failed". Any other failure raises a HexrigError.
    """
    made = attempt(workload, arguments, **options)
    if made.error:
        raise made.error
    return made


def attempt(workload: WorkloadSource, arguments: Arguments | None = None, **options: Unpack[Options]) -> Run:
    """As `run`, but a failure becomes a result with the status "error"."""
    return attempt_modes(workload, arguments or {}, [options.get("power")], **options)[0]


def attempt_modes(
    workload: WorkloadSource, arguments: Arguments, modes: Sequence[str | Vote | None], **options: Unpack[Options]
) -> list[Run]:
    """As `attempt`, with one build and one connection, and a run for each power mode. An error ends the list."""
    runs: list[Run] = []
    try:
        with using_device(options) as device:
            options["device"] = device
            plans = [settings_for(device, {**options, "power": mode}) for mode in modes]
            prepared = prepare(workload, arguments, device, {**options, "power": modes[0]})
            for settings in plans:
                runs.append(prepared.run(settings))
    except HexrigError as error:
        options["power"] = modes[min(len(runs), len(modes) - 1)]
        runs.append(Run(error_result(error, workload, arguments, options), error=error))
    return runs


def error_result(error: HexrigError, workload: WorkloadSource, arguments: Arguments, options: Options) -> Result:
    """Make the result that records a run which ended in this error."""
    device = options.get("device", "sim")
    given = {**arguments, **macros_for_record(options.get("defines", ()))}
    result = Result(
        workload=name_of(workload),
        params=recorded_params(workload, given),
        device=device if isinstance(device, str) else device.name,
        target=options.get("target", "hexagon"),
        status="error",
        power=Power(requested_power(device, options), calls=error.power_calls if isinstance(error, RunError) else []),
        error=str(error),
        started=provenance.now(),
        tools=dict(tools.versions()),
    )
    result.defaults = [name for name in result.params if name not in given]
    return provenance.provenance_of(file_of(workload), None).stamp(result)
