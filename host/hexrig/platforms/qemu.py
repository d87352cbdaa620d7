"""QEMU: it counts a Hexagon pipeline's packets exactly, and only validates an ARM one."""

import signal
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec import structs

from hexrig.model.measurement import Measurement
from hexrig.platforms import emulators
from hexrig.platforms.base import Place, Program
from hexrig.platforms.cpu import require_arm_program
from hexrig.protocol.report import Report
from hexrig.sites.site import Finished
from hexrig_toolchain.errors import DeviceError
from hexrig_toolchain.linking import programs
from hexrig_toolchain.pipelines import Pipeline
from hexrig_toolchain.processes import gather
from hexrig_toolchain.targets import Target

# Halide gives each of its QuRT threads this much.
QURT_STACK_BYTES = 256 << 10


@dataclass
class Qemu:
    """The platform that runs a pipeline under QEMU. It counts packets on Hexagon, and measures nothing on ARM."""

    target: Target
    remote: bool
    timed: bool = False
    _support: list[Path] = field(default_factory=list)

    @classmethod
    def for_arm(cls, target: Target, place: Place) -> "Qemu":
        """Make the platform for an ARM target, which must be one for 64-bit Linux."""
        require_arm_program(target, "linux", place)
        return cls(target, place.is_remote)

    @property
    def _arch(self) -> str:
        return "hexagon" if self.target.arch == "hexagon" else "aarch64"

    def get_ready(self) -> None:
        gather([self._fetch_emulator, lambda: self._support.extend(programs.support(self.target))])

    def _fetch_emulator(self) -> None:
        emulators.qemu_command(self._arch, remote=self.remote)
        if self._arch == "aarch64":
            emulators.arm_libraries()

    def program(self, pipeline: Pipeline) -> Program:
        runner = programs.link_program(pipeline, self._support)
        if self._arch == "hexagon":
            command = [*emulators.qemu_command("hexagon", remote=self.remote), "./runner"]
            return Program(command, {"runner": runner}, runner)
        files = {"runner": runner, **emulators.arm_libraries()}
        return Program(emulators.arm_command("runner", remote=self.remote), files, runner)

    def explain(self, finished: Finished, report: Report) -> str | None:
        aborted = report.last("crash") in (signal.SIGILL, signal.SIGABRT)
        died = not finished.timed_out and (aborted or not report.is_whole)
        if missing := emulators.explain_missing_qemu(self._arch, finished):
            return missing
        if died and self.target.hvx == 68:
            return (
                "QEMU cannot run the float vectors of HVX v68, and stopped in its decoder. Run this on a device, "
                f"or leave the float Funcs unvectorised.\n{finished.stderr.strip()[-500:]}"
            )
        return None

    def measure(self, finished: Finished, report: Report) -> Measurement:
        tools = {} if self.remote else {"qemu": emulators.qemu_version(emulators.find_qemu(self._arch))}
        if self._arch == "hexagon":
            return structs.replace(counted(report.rows("counts")[-1], report), tools=tools)
        note = "Emulated ARM is validated only: an emulator's time says nothing of a device's."
        return Measurement(tools=tools, notes=[note])


def counted(counts: Sequence[int], report: Report) -> Measurement:
    """Make a measurement from QEMU's three counters, with notes on what the user should know of them."""
    packets, instructions, hvx_instructions = counts
    if packets < 2 or instructions < 2:
        raise DeviceError("This QEMU does not count packets in registers c20 to c22. Use QEMU 7.2 or 10.0.")
    notes = []
    if not hvx_instructions:
        notes.append("No HVX instruction ran. Vectorise the schedule, by 128 bytes, to use the vector unit.")
    if (report.last("stack") or 0) > QURT_STACK_BYTES:
        notes.append("The stack exceeds the 256 KiB of a QuRT worker thread; on a device it may overflow.")
    return Measurement(packets=packets, instructions=instructions, hvx_instructions=hvx_instructions, notes=notes)
