"""What the pytest plugin's fixtures do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack

import msgspec
import pytest

from hexrig.batches.execution import run_in_turn
from hexrig.batches.job import Job, name_as_written
from hexrig.batches.processor import using_processor
from hexrig.devices.device import Device, open_device
from hexrig.formats import history
from hexrig.loading.arguments import Arguments
from hexrig.loading.catalog import WorkloadSource, split_name
from hexrig.model.measurement import Measure, measures_of
from hexrig.model.results import Result
from hexrig.model.samples import format_seconds
from hexrig.reports.cases import failure_text, measure, place, title
from hexrig.runs.api import error_result
from hexrig.runs.options import Options, settings_for, using_device
from hexrig.runs.prepared import Run, prepare
from hexrig.runs.sweeps import Sweep, sweep
from hexrig_toolchain.errors import HexrigError, UnsupportedError
from hexrig_toolchain.targets import Target


@contextmanager
def failing_plainly() -> Iterator[None]:
    """Turn a hexrig error in the block into a test failure without a traceback.

    hexrig's messages name their cause, and a traceback through the harness would bury them.
    """
    try:
        yield
    except HexrigError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None


def check_targets(names: Sequence[str]) -> None:
    """Refuse target names that are not valid. A misspelt target would skip every marked test, and pass."""
    try:
        for name in names:
            Target.parse(name)
    except HexrigError as error:
        raise pytest.UsageError(f"--hexrig-target: {error}") from None


def check_results_file(path: Path) -> None:
    """Refuse, before any test runs, to replace a file that holds no results."""
    try:
        history.RESULTS_FILE.check(path)
    except HexrigError as error:
        raise pytest.UsageError(f"--hexrig-json: {error}") from None


def connect(name: str, config: Path | None) -> Device:
    """Open a device and reach it once, so that a fault shows before any test runs on it."""
    device = open_device(name, config)
    # Here, a device that is down is waited for once, and not by every test.
    device.site.system()
    return device


def save_records(path: Path, records: Sequence[str]) -> None:
    """Write the tests' results, which are given as JSON, to a results file. If that fails, pytest exits."""
    try:
        history.save_results(path, [msgspec.json.decode(stored, type=Result, strict=False) for stored in records])
    except HexrigError as error:
        pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)


def _time_of(result: Result) -> Measure | None:
    return next((each for each in measures_of(result) if each.unit in ("seconds", "estimate")), None)


@dataclass
class TestRunner:
    """The function that the `hexrig_run` fixture gives a test. It runs a workload and keeps the result."""

    __test__ = False

    test: pytest.Item
    device: Device
    target: str
    power: str | None
    core: str | None = None
    records: list[tuple[str, str]] = field(default_factory=list)  # a line on each run, and its result as JSON
    _count: int = 0

    def __call__(
        self,
        workload: WorkloadSource,
        arguments: Arguments | None = None,
        *,
        max_packets: int | None = None,
        max_seconds: float | None = None,
        check: bool = True,
        **options: Unpack[Options],
    ) -> Run:
        """Takes what `hexrig.run` takes. With `check=False`, a run that is wrong or broken is returned too.

        `max_seconds` is for the median time on hardware, and for the estimated time where a simulator runs `hexagon`.
        """
        __tracebackhide__ = True
        usual: Options = {"device": self.device, "target": self.target, "power": self.power, "core": self.core}
        if max_seconds is not None or self.core:
            usual["estimate"] = "auto"
        run = self._attempt(workload, arguments or {}, usual | options)
        result = run.result
        if isinstance(run.error, UnsupportedError):
            pytest.skip(str(run.error))
        self._publish(result, max_packets, max_seconds)
        name = f"{title(result)} on {place(result)}"
        if check and result.status in ("failed", "error"):
            pytest.fail("\n".join(filter(None, (f"{name}:", failure_text(result), run.text))))
        if max_packets is not None and result.packets is not None and result.packets > max_packets:
            over = result.packets - max_packets
            pytest.fail(f"{name} takes {result.packets:,} packets, {over:,} over its budget of {max_packets:,}.")
        if max_seconds is not None and (time := _time_of(result)) and time.value > max_seconds:
            why = f" {result.estimate.bound}" if result.estimate else ""
            pytest.fail(f"{name} takes {time}, over its budget of {format_seconds(max_seconds)}.{why}")
        return run

    def sweep(
        self,
        workload: WorkloadSource,
        arguments: Arguments | None = None,
        *,
        strides: bool = True,
        origins: bool = True,
        check: bool = True,
        **options: Unpack[Options],
    ) -> Sweep:
        """Takes what `hexrig.sweep` takes. With `check=False`, a sweep that found a failure is returned too."""
        __tracebackhide__ = True
        config = self.test.config.getoption("hexrig_config")
        usual: Options = {"device": self.device, "target": self.target, "power": self.power}
        usual["config"] = config and self.test.config.invocation_params.dir / config
        job, source = self._locate(workload, arguments or {})
        with failing_plainly(), using_processor():
            try:
                found = sweep(source, job.located().arguments, strides=strides, origins=origins, **(usual | options))
            except UnsupportedError as error:
                pytest.skip(str(error))
        result = next(case.run.result for case in (found.failure, *found.cases) if case and case.run)
        name_as_written(result, job)
        result.notes.append(f"This is one case of a sweep of {found.summary}.")
        self._record(result, found.summary)
        self.test.user_properties += [("hexrig.sweep.passed", found.passed), ("hexrig.sweep.skipped", found.skipped)]
        if check and found.failure:
            pytest.fail("\n".join([f"{result.workload} on {place(result)}, {found.summary}.", *found.findings]))
        return found

    def _locate(self, workload: WorkloadSource, arguments: Arguments) -> tuple[Job, WorkloadSource]:
        # A file is looked for beside the test first, so that pytest can be started from any folder.
        folder = self.test.path.parent
        elsewhere = isinstance(workload, str | Path) and not (folder / split_name(str(workload))[0]).exists()
        job = Job(workload, arguments, folder=folder)
        return job, workload if elsewhere else job.located().workload

    def _attempt(self, workload: WorkloadSource, arguments: Arguments, options: Options) -> Run:
        job, source = self._locate(workload, arguments)
        try:
            with using_device(options) as device:
                settings = settings_for(device, options)
                with using_processor():
                    prepared = prepare(source, job.located().arguments, device, options)
                run = run_in_turn(prepared, settings)[0]
        except HexrigError as error:
            run = Run(error_result(error, source, arguments, options), error=error)
        name_as_written(run.result, job)
        return run

    def _record(self, result: Result, line: str) -> None:
        self.records.append((f"{result.device}, {result.target}: {line}", history.encode_json(result).decode()))

    def _publish(self, result: Result, max_packets: int | None, max_seconds: float | None) -> None:
        cost = measure(result)
        line = str(cost or ("validated only" if result.status == "passed" else result.status))
        if max_packets is not None and result.status == "passed":
            line += f", budget {max_packets:,}" + (" packets (not checked here)" if result.packets is None else "")
        estimates = [each for each in measures_of(result) if each.unit == "estimate"]
        line += "".join(f", {each}" for each in estimates)
        if max_seconds is not None and result.status == "passed":
            line += f", budget {format_seconds(max_seconds)}" + ("" if _time_of(result) else " (not checked here)")
        self._record(result, line)
        history.record([result])

        self._count += 1
        prefix = "hexrig" if self._count == 1 else f"hexrig.{self._count}"
        figures = {"workload": title(result), "device": result.device, "target": result.target, "status": result.status}
        properties = [*figures.items(), *([cost] if cost else []), *estimates, *result.metrics.items()]
        self.test.user_properties += [(f"{prefix}.{name}", value) for name, value in properties]
