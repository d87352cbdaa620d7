"""A whole pipeline on the cDSP: an ARM launcher opens a skel that holds the pipeline and the runner."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from hexrig.model.measurement import Measurement, Power
from hexrig.platforms import emulators
from hexrig.platforms.base import Program
from hexrig.platforms.fastrpc.counters import timed_on_dsp
from hexrig.platforms.fastrpc.dsps import Dsp, RealDsp, SimulatedDsp, explained
from hexrig.platforms.fastrpc.votes import judge_vote
from hexrig.platforms.qemu import counted
from hexrig.protocol.report import Report
from hexrig.sites.site import Finished
from hexrig_toolchain.linking import fastrpc, skels
from hexrig_toolchain.pipelines import Pipeline
from hexrig_toolchain.processes import gather
from hexrig_toolchain.progress import progress
from hexrig_toolchain.targets import Target


@dataclass
class FastRpc:
    """The platform that runs a whole pipeline on a real or simulated DSP, through FastRPC."""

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

        with progress("Preparing the DSP's libraries"):
            gather([support, self.dsp.files, lambda: fastrpc.launcher(self.dsp.cpu)])

    def program(self, pipeline: Pipeline, timed_parts: Sequence[str] = ()) -> Program:
        """Link the pipeline into a skel, and say how its launcher is started.

        The report of a run also has the time of each call to one of `timed_parts`.
        """
        self._skel = skels.job_skel(pipeline, self._support, self.dsp.hooks, timed_parts)
        files = {"launcher": fastrpc.launcher(self.dsp.cpu), skels.JOB_SKEL: self._skel}
        return self.dsp.program("launcher", files, self._skel)

    def explain(self, finished: Finished, report: Report) -> str | None:
        return explain_failure(self.dsp, finished, report, self._skel)

    def measure(self, finished: Finished, report: Report) -> Measurement:
        cost = timed_on_dsp(report) if self.timed else counted_calls(self.dsp, report, 1)
        return with_power(cost, self.dsp, report)


def explain_failure(dsp: Dsp, finished: Finished, report: Report, skel: Path | None = None) -> str | None:
    """Why FastRPC failed, or the program that uses it did not start. None where neither happened."""
    if finished.timed_out:
        return None
    if failures := report.texts("fastrpc_failure"):
        return explained("\n".join([*failures, *report.texts("error")]), dsp, skel)
    if finished.status in (126, 127) and not report.is_whole:
        return emulators.explain_missing_qemu("aarch64", finished) or (
            "The program for the CPU cannot start. It needs a `workdir` that allows execution and, on Linux, glibc.\n"
            f"{finished.stderr.strip()}"
        )
    return None


def counted_calls(dsp: Dsp, report: Report, calls: int) -> Measurement:
    """The cost of the last `calls` calls to the simulated DSP."""
    assert isinstance(dsp, SimulatedDsp)
    runs = report.rows("dsp_run")[-calls:]
    if len(runs) < calls:
        # The record keeps only the latest calls, but the cycles are whole. In each, every thread runs one packet.
        threads = min(1 + (report.last("dsp_workers") or 0), dsp.board.hvx_units)
        return Measurement(packets=report.rows("dsp")[-1][1] * threads)
    return counted([sum(column) for column in zip(*runs, strict=True)], report)


def with_power(cost: Measurement, dsp: Dsp, report: Report) -> Measurement:
    """Adds what became of the power vote."""
    applied, note = judge_vote(report)
    power, metrics = Power(applied=applied, calls=report.texts("power_call")), dict(cost.metrics)
    if isinstance(dsp, RealDsp):
        power = structs.replace(power, clock_hz=report.last("clock") or None)
        metrics["round_trip_microseconds"] = statistics.median(report.numbers("round_trip")) / 1e3
    return structs.replace(cost, power=power, metrics=metrics, notes=cost.notes + ([note] if note else []))
