"""A whole pipeline on the cDSP: an ARM launcher opens a skel that holds the pipeline and the runner."""

import re
import statistics
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from hexrig.model.measurement import Measurement, Power
from hexrig.platforms import emulators
from hexrig.platforms.base import Program
from hexrig.platforms.fastrpc.dsps import Dsp, RealDsp
from hexrig.platforms.qemu import counted
from hexrig.protocol.report import Report
from hexrig.sites.site import Finished
from hexrig_toolchain.linking import fastrpc, skels
from hexrig_toolchain.linking.symbols import Symbols
from hexrig_toolchain.pipelines import FUNCTION, Pipeline
from hexrig_toolchain.processes import gather
from hexrig_toolchain.targets import Target


@dataclass
class FastRpc:
    target: Target
    dsp: Dsp
    _support: list[Path] = field(default_factory=list)
    _skel: Path = field(default_factory=Path)

    @property
    def timed(self) -> bool:
        return isinstance(self.dsp, RealDsp)

    def get_ready(self) -> None:
        def support() -> None:
            self._support = skels.job_support(self.target)

        gather([support, self.dsp.files, lambda: fastrpc.launcher(self.dsp.cpu)])

    def program(self, pipeline: Pipeline) -> Program:
        self._skel = skels.job_skel(pipeline, self._support, self.dsp.hooks)
        files = {"launcher": fastrpc.launcher(self.dsp.cpu), skels.JOB_SKEL: self._skel}
        return self.dsp.program("launcher", files, self._skel)

    def explain(self, finished: Finished, report: Report) -> str | None:
        failure = explain_failure(self.dsp, finished, report)
        return failure and re.sub(rf"{skels.JOB_SKEL}\+0x(\w+)", self._with_function, failure)

    def _with_function(self, place: re.Match[str]) -> str:
        function = Symbols(self._skel).at(int(place[1], 16))
        return f"{place[0]} in {function.name.removeprefix(f'{FUNCTION}_')}" if function else place[0]

    def measure(self, finished: Finished, report: Report) -> Measurement:
        if not self.timed:
            return with_power(counted_calls(report, 1), self.dsp, report)
        seconds = [microseconds / 1e6 for microseconds in report.numbers("dsp")]
        timed = Measurement(seconds=seconds, cycles=[cycles for _, cycles in report.rows("dsp")])
        return with_power(timed, self.dsp, report)


def explain_failure(dsp: Dsp, finished: Finished, report: Report) -> str | None:
    if finished.timed_out:
        return None
    if failures := report.texts("fastrpc_failure"):
        return "\n".join([*failures, *report.texts("error"), dsp.system_log()]).strip()
    if finished.status in (126, 127) and not report.is_whole:
        return emulators.explain_missing_qemu("aarch64", finished) or (
            "The program for the CPU cannot start. It needs a `workdir` that allows execution and, on Linux, glibc.\n"
            f"{finished.stderr.strip()}"
        )
    return None


def counted_calls(report: Report, calls: int) -> Measurement:
    """The cost of the last `calls` calls to the simulated DSP."""
    runs = report.rows("dsp_run")[-calls:]
    if len(runs) < calls:
        # The record keeps only the latest calls, but the DSP's own count of packets is whole.
        return Measurement(packets=report.rows("dsp")[-1][1])
    return counted([sum(column) for column in zip(*runs, strict=True)], report)


def with_power(cost: Measurement, dsp: Dsp, report: Report) -> Measurement:
    """Adds what became of the power vote."""
    refusal, (clock_hz, scales) = report.last("vote_status"), report.rows("clock")[-1]
    ignored = scales == 1 and report.last("vote_pins_clock")
    power = Power(applied=None if refusal is None else not refusal and not ignored, calls=report.texts("power_call"))
    metrics, notes = dict(cost.metrics), list(cost.notes)
    if isinstance(dsp, RealDsp):
        power = structs.replace(power, clock_hz=clock_hz or None)
        metrics["round_trip_microseconds"] = statistics.median(report.numbers("round_trip")) / 1e3
    if refusal:
        notes.append(f"The DSP refused the power vote (error {refusal:#x}), and ran at its own clock.")
    elif power.applied is False:
        notes.append("The DSP took the power vote but still scales its clock, so timings may not repeat.")
    return structs.replace(cost, power=power, metrics=metrics, notes=notes)
