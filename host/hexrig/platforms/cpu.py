"""A real CPU under Linux: this computer's, or a board's."""

from dataclasses import dataclass, field
from pathlib import Path

from hexrig.model.measurement import Measurement
from hexrig.platforms.base import Place, Program
from hexrig.protocol.report import Report
from hexrig.sites.site import Finished
from hexrig_toolchain.errors import UnsupportedError
from hexrig_toolchain.linking import programs
from hexrig_toolchain.pipelines import Pipeline
from hexrig_toolchain.targets import HOST_ARCH, Target


@dataclass
class Cpu:
    """The platform that runs a pipeline on a real CPU, and times it."""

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

    def measure(self, finished: Finished, report: Report) -> Measurement:
        return Measurement(seconds=[nanoseconds / 1e9 for nanoseconds in report.numbers("nanoseconds")])


def this_computer(target: Target, place: Place) -> Cpu:
    """The platform for the `host` target."""
    if place.is_remote or target.arch != HOST_ARCH:
        raise UnsupportedError(f"'{target.name}' runs only on this computer's own processor, not on '{place.name}'.")
    return Cpu(target)


def arm_device(target: Target, place: Place) -> Cpu:
    """The platform for a phone's or a board's own CPU."""
    system = place.site.system()
    if system.machine not in ("aarch64", "arm64"):
        raise UnsupportedError(
            f"'{place.name}' is {system.machine}, not 64-bit ARM. With `simulator: qemu` it would emulate one."
        )
    require_arm_program(target, system.os, place)
    return Cpu(target)


def require_arm_program(target: Target, system: str, place: Place) -> None:
    """Refuse a target that is not 64-bit ARM for this operating system."""
    if target.bits != 64 or target.os != system:
        raise UnsupportedError(f"'{place.name}' cannot run {target}. Use `-t arm`, or export it with `hexrig build`.")
