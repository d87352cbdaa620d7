"""A real CPU under Linux: this computer's, or a board's."""

from dataclasses import dataclass, field
from pathlib import Path

from hexrig.model.results import Result
from hexrig.platforms.base import Program
from hexrig.protocol.report import Report
from hexrig.sites.site import Finished
from hexrig_toolchain.linking import programs
from hexrig_toolchain.pipelines import Pipeline
from hexrig_toolchain.targets import Target


@dataclass
class Cpu:
    target: Target
    timed: bool = True
    _support: list[Path] = field(default_factory=list)

    def get_ready(self) -> None:
        self._support = programs.support(self.target)

    def program(self, pipeline: Pipeline) -> Program:
        runner = programs.link_program(pipeline, self._support)
        return Program(["./runner"], {"runner": runner}, runner)

    def explain(self, finished: Finished, report: Report) -> str | None:
        if finished.status in (126, 127) and not report.is_whole:
            return (
                "The runner cannot start. It needs a folder that allows execution (the device's `workdir`, or "
                f"TMPDIR here) and, on Linux, glibc.\n{finished.stderr.strip()}"
            )
        return None

    def measure(self, finished: Finished, report: Report, result: Result) -> None:
        result.seconds = [nanoseconds / 1e9 for nanoseconds in report.numbers("nanoseconds")]
