"""One built pipeline on one device, and the three jobs it can do: describe, query and run."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from msgspec import structs

from hexrig.devices.device import Device
from hexrig.model.layouts import Layout, spell
from hexrig.model.measurement import Measurement
from hexrig.model.samples import timing_warnings
from hexrig.model.workload import Array
from hexrig.protocol import job_file
from hexrig.protocol.conditions import Conditions
from hexrig.protocol.failures import describe_failure, with_what_was_printed
from hexrig.protocol.job_file import Action, Call, Settings
from hexrig.protocol.report import Report
from hexrig.protocol.signature import Argument, Kind, read_signature
from hexrig.sites.site import Finished, Launch
from hexrig_toolchain import cache
from hexrig_toolchain.errors import DeviceError, UsageError
from hexrig_toolchain.pipelines import Sources, compile_pipeline, for_runner
from hexrig_toolchain.processes import gather
from hexrig_toolchain.progress import progress
from hexrig_toolchain.targets import Target

# Halide's codes for a `bound` that is too small, an access outside a buffer, a constraint, and `specialize_fail`.
_SIZES_REJECTED = (-2, -4, -8, -31)
_FOR_FIRMWARE, _FROM_FIRMWARE = "hexrig.trial", "hexrig.found"  # see c/qemu/board_trial.c
_TRACED = "The pipeline has tracing built in, and its cost includes that. `hexrig trace` records the events."


@dataclass(frozen=True)
class Execution:
    """What one run of the runner left: the outputs, its report, how it ended, and any writes outside a buffer."""

    outputs: dict[str, Array]  # over their whole layouts
    report: Report
    finished: Finished
    stray_writes: list[str]


class QueryRefusedError(UsageError):
    """The pipeline's constraints rule out the shapes that it was asked about."""


class RunError(DeviceError):
    """A job failed after the runner had been started."""

    def __init__(self, message: str, power_calls: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.power_calls = list(power_calls)  # where a simulated device recorded them


class Runner:
    """Builds one pipeline for one device, and there describes it, asks for its bounds or runs it."""

    def __init__(self, sources: Sources, target: Target, device: Device) -> None:
        self.target, self.device, self.timeout = target, device, sources.main.timeout
        self.platform = device.platform(target)
        self.sources = sources
        built = []
        gather([self.platform.get_ready, lambda: built.append(compile_pipeline(sources, target))])
        self.pipeline = built[0]
        self.program = self.platform.program(for_runner(self.pipeline))

    @cached_property
    def signature(self) -> list[Argument]:
        """The pipeline's arguments, as the built pipeline describes them."""
        return read_signature(self._ask(Action.DESCRIBE, Call([])))

    @cached_property
    def _answering(self) -> "Runner":
        """A build of the same pipeline that answers bounds queries."""
        target = replace(self.target, features=self.target.features - {"no_bounds_query"})
        return self if target == self.target else Runner(self.sources, target, self.device)

    def query(self, call: Call) -> dict[str, Layout]:
        """Make a bounds query, and return the layouts that the pipeline proposes for those of the call."""
        report = self._answering._ask(Action.QUERY, call)
        if report.last("status"):
            raise QueryRefusedError("\n".join(["The pipeline refuses these arguments:", *report.texts("error")]))
        rows = iter(report.rows("bounds"))
        proposed = {}
        for argument in call.signature:
            if argument.kind != Kind.SCALAR:
                dimensions = [next(rows) for _ in range(argument.dimensions)]
                region = tuple(range(start, start + extent) for _, start, extent, _ in dimensions)
                proposed[argument.name] = Layout(region, tuple(row[3] for row in dimensions), argument.dtype)
        return proposed

    def _ask(self, action: Action, call: Call) -> Report:
        """These answers depend only on the code and the question, so a device is asked once."""

        def make(folder: Path) -> None:
            with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
                finished, report = self._launch(action, call, Settings(timeout=self.timeout), {}, [], Path(scratch))
                if action == Action.DESCRIBE or not (report.is_whole and report.last("status")):
                    self._raise_for(finished, report, call, Settings(timeout=self.timeout))
                (folder / "report").write_bytes((Path(scratch) / "report").read_bytes())

        key = (self.pipeline.objects, self.program.executable, job_file.encode(action, call, Settings()).hex())
        return Report((cache.cached("answer", key, make) / "report").read_bytes())

    def run(self, call: Call, settings: Settings, keep: Mapping[str, Path] | None = None) -> Execution:
        """Run the call on the device, and bring back its outputs.

        `keep` names more files that the run leaves, and where each should go.
        """
        named = {job_file.buffer_file(index): argument for index, argument in enumerate(call.signature)}
        outputs = {file: argument.name for file, argument in named.items() if argument.kind == Kind.OUTPUT}
        with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
            folder = Path(scratch)
            inputs = _write_inputs(call, settings.conditions, folder)
            with progress(f"Running on {self.device.name} ({self.target.name})"):
                finished, report = self._launch(Action.RUN, call, settings, inputs, [*outputs, *(keep or {})], folder)
            for file, path in (keep or {}).items():
                if (folder / file).exists():
                    shutil.move(folder / file, path)
            if report.last("status") in _SIZES_REJECTED:
                sizes = ", ".join(f"'{name}' is {spell(layout.region)}" for name, layout in call.layouts.items())
                raise UsageError("\n".join([f"The pipeline refuses these buffers: {sizes}.", *report.texts("error")]))
            self._raise_for(finished, report, call, settings)
            execution = Execution({}, report, finished, _stray_writes(report, call.signature))
            for file, name in outputs.items():
                self._read_output(folder / file, name, call.layouts[name], settings, execution)
        return execution

    def lay_out(self, call: Call, settings: Settings, folder: Path) -> None:
        """Fill a folder on this computer, so that the program's command would run the call there."""
        _write_inputs(call, settings.conditions, folder)
        (folder / "job").write_bytes(job_file.encode(Action.RUN, call, settings))
        for name, path in self.program.files.items():
            (folder / name).symlink_to(path)

    def measure(self, execution: Execution, settings: Settings) -> Measurement:
        """The platform's own measurement, with what the runner and the site report on every platform."""
        finished, report = execution.finished, execution.report
        cost, before, after = self.platform.measure(finished, report), finished.celsius_before, finished.celsius_after
        requested = str(settings.power) if settings.power else None
        is_traced = not settings.trace_bytes and b"halide_trace_helper" in self.pipeline.objects[0].read_bytes()
        return structs.replace(
            cost,
            power=structs.replace(cost.power, requested=requested, celsius_before=before, celsius_after=after),
            heap_bytes=report.last("heap"),
            stack_bytes=report.last("stack"),
            notes=cost.notes + timing_warnings(cost.seconds or [], before, after) + [_TRACED] * is_traced,
        )

    def _launch(
        self,
        action: Action,
        call: Call,
        settings: Settings,
        files: Mapping[str, Path],
        collect: Sequence[str],
        folder: Path,
    ) -> tuple[Finished, Report]:
        (folder / "job").write_bytes(job_file.encode(action, call, settings))
        program = self.program
        everything = {**program.files, **files, "job": folder / "job"}
        addenda = dict(program.addenda)
        if settings.take_turns:
            (folder / _FOR_FIRMWARE).write_bytes(job_file.encode_for_firmware(settings))
            everything[_FOR_FIRMWARE], addenda[_FROM_FIRMWARE] = folder / _FOR_FIRMWARE, _firmware_lines
        collected = ["report", *collect, *addenda]
        launch = Launch(program.command, everything, settings.timeout, collected, program.environment)
        finished = self.device.site.launch(launch, folder)
        added = "".join(read(folder / name) for name, read in addenda.items()).encode()
        return finished, Report(added + ((folder / "report").read_bytes() if (folder / "report").exists() else b""))

    def _raise_for(self, finished: Finished, report: Report, call: Call, settings: Settings) -> None:
        failure = self.platform.explain(finished, report)
        if failure or (report.rows("crash") and not finished.timed_out):
            failure = self._with_crash(failure, report, job_file.buffer_places(call, settings))
        if failure := failure or describe_failure(finished, report, settings.timeout):
            raise RunError(with_what_was_printed(failure, report), report.texts("power_call"))

    def _with_crash(self, explained: str | None, report: Report, buffers: Mapping[str, range]) -> str:
        """Describe the runner's own crash, or add to a platform's account of a failure if that was a DSP's crash."""
        from hexrig.platforms.fastrpc.logs import crash_addresses
        from hexrig.protocol.crashes import Crash

        program = self.program.executable, self.sources, self.target
        if not explained:
            return "\n".join([Crash.reported(report, *program).describe(report, buffers), *report.texts("error")])
        if not (addresses := crash_addresses(explained)):
            return explained
        crash, (first, _, rest) = Crash(*program, *addresses), explained.partition("\n")
        return "\n".join([first, f"It was running {crash.place}.", *crash.hints(report, buffers), rest])

    def _read_output(self, path: Path, name: str, layout: Layout, settings: Settings, execution: Execution) -> None:
        if not path.exists() or path.stat().st_size != layout.bytes:
            raise DeviceError(f"The output '{name}' did not come back whole from {self.device.name}.")
        memory = np.fromfile(path, np.uint8)
        if not layout.spare_cells_hold(memory, settings.conditions.output_byte):
            execution.stray_writes.append(f"The pipeline wrote past the end of '{name}', or between its rows.")
        execution.outputs[name] = layout.view(memory)


def _write_inputs(call: Call, conditions: Conditions, folder: Path) -> dict[str, Path]:
    files = {}
    for index, argument in enumerate(call.signature):
        if argument.kind == Kind.INPUT:
            array, layout = call.values[argument.name], call.layouts[argument.name]
            path = files[job_file.buffer_file(index)] = folder / job_file.buffer_file(index)
            if layout.spare_cells:
                memory = conditions.surrounding_bytes(layout.bytes)
                layout.view(memory)[...] = array
                memory.tofile(path)
            else:
                layout.write(array, path)
    return files


def _firmware_lines(path: Path) -> str:
    """Its races get a key of their own, since their addresses are not in the runner."""
    return path.read_text().replace("race ", "offloaded_race ") if path.exists() else ""


def _stray_writes(report: Report, signature: Sequence[Argument]) -> list[str]:
    found = [
        f"The pipeline wrote outside '{signature[index].name}', at byte {offset} from its start."
        for index, offset in report.rows("stray")
    ]
    found += [
        f"The pipeline wrote to its input '{signature[index].name}'." for index in report.numbers("input_changed")
    ]
    if report.numbers("stray_heap"):
        found.append("The pipeline wrote outside one of its own heap allocations.")
    return found
