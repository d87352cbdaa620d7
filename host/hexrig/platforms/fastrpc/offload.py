"""A CPU program whose `.hexagon()` stages go to the DSP, through hexrig's libhalide_hexagon_host.so."""

import math
import shutil
import statistics
import struct
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from hexrig.model.measurement import Measurement
from hexrig.platforms.base import Program
from hexrig.platforms.fastrpc.counters import timed_on_dsp
from hexrig.platforms.fastrpc.dsps import Dsp, RealDsp, explained, file_holding
from hexrig.platforms.fastrpc.whole_pipeline import counted_calls, explain_failure, with_power
from hexrig.protocol.report import Report
from hexrig.sites.site import Finished
from hexrig_toolchain.errors import UsageError
from hexrig_toolchain.linking import fastrpc, programs, skels
from hexrig_toolchain.pipelines import Pipeline
from hexrig_toolchain.processes import gather
from hexrig_toolchain.progress import progress
from hexrig_toolchain.targets import Target

SETTINGS_FILE = "hexrig_offload.settings"
DEFAULT_DEADLINE_SECONDS = 60.0
_MOST_SECONDS = 2_000_000
_LAST_MESSAGES = 10


@dataclass(frozen=True)
class OffloadSettings:
    """The settings of hexrig's offload library, as c/offload/host.h reads them."""

    deadline: float = 0  # seconds for one call to the DSP; 0 is none
    clock_scaling: bool = False
    threads: int | None = None
    priority: int | None = None
    exits_if_stuck: bool = False  # where the device cannot end an overdue call, the whole program ends

    @property
    def milliseconds(self) -> int:
        """The deadline in milliseconds. One that is out of range is refused."""
        if not 0 <= self.deadline <= _MOST_SECONDS:
            raise UsageError(f"The DSP's timeout must be from 0 to {_MOST_SECONDS} seconds, not {self.deadline}.")
        return math.ceil(self.deadline * 1000)

    def encode(self) -> bytes:
        """Pack the settings as the library reads them."""
        fields = self.milliseconds, self.clock_scaling, self.threads or 0, self.priority or 0, self.exits_if_stuck
        return struct.pack("<5i", *fields)


def offload_files(dsp: Dsp, settings: OffloadSettings) -> dict[str, Path]:
    """What an offloading program needs in its library folder."""
    library, skel = gather([lambda: fastrpc.host_library(dsp.cpu), lambda: skels.offload_skel(dsp.hooks)])
    return {fastrpc.HOST_LIBRARY: library, skels.OFFLOAD_SKEL: skel, SETTINGS_FILE: file_holding(settings.encode())}


def fill_folder(folder: Path, dsp: Dsp, settings: OffloadSettings) -> None:
    """A library folder on this computer. It holds copies, since a program may outlive an entry of the cache."""
    with progress("Preparing the DSP's libraries"):
        for files in gather([lambda: offload_files(dsp, settings), dsp.files]):
            for name, path in files.items():
                if name == "qemu-hexagon":
                    (folder / name).symlink_to(path)
                else:
                    shutil.copy(path, folder / name)


@dataclass
class Offload:
    """The platform that runs a pipeline on a CPU, with its `.hexagon()` stages on a real or simulated DSP."""

    target: Target
    dsp: Dsp
    serial: bool = False  # one thread unless more are asked for, as for `hexagon` on plain QEMU
    _support: list[Path] = field(default_factory=list)
    _files: dict[str, Path] = field(default_factory=dict)

    @property
    def timed(self) -> bool:
        return isinstance(self.dsp, RealDsp)

    def get_ready(self) -> None:
        def support() -> None:
            self._support = fastrpc.offload_support(self.target)

        def files() -> None:
            self._files = offload_files(self.dsp, OffloadSettings(threads=1 if self.serial else None))

        with progress("Preparing the DSP's libraries"):
            gather([support, files, self.dsp.files])

    def program(self, pipeline: Pipeline) -> Program:
        runner = programs.link_program(pipeline, self._support)
        program = self.dsp.program("runner", {"runner": runner, **self._files}, runner)
        return replace(program, usual_threads=1) if self.serial else program

    def explain(self, finished: Finished, report: Report) -> str | None:
        if failure := explain_failure(self.dsp, finished, report):
            return failure
        if finished.timed_out or "Hexagon" not in "".join(errors := report.texts("error")):
            return None
        # Halide's own error says nothing of the cause, which it prints just before.
        return explained("\n".join([*errors, *report.texts("print")[-_LAST_MESSAGES:]]), self.dsp)

    def measure(self, finished: Finished, report: Report) -> Measurement:
        calls, bytes_copied, _ = report.rows("offload")[-1]
        metrics: dict[str, float] = {"dsp_calls": calls, "bytes_copied": bytes_copied}
        if not self.timed:
            nothing = Measurement(packets=0, instructions=0, hvx_instructions=0)
            cost = counted_calls(self.dsp, report, calls) if calls else nothing
        else:
            on_dsp = timed_on_dsp(report) if calls else Measurement(seconds=[0])
            metrics |= {"dsp_microseconds": statistics.median(on_dsp.seconds or []) * 1e6, **on_dsp.metrics}
            cost = structs.replace(on_dsp, seconds=[nanoseconds / 1e9 for _, _, nanoseconds in report.rows("offload")])
        idle = [] if calls else ["Nothing ran on the DSP. Schedule a stage with `.hexagon()` to send it there."]
        return with_power(structs.replace(cost, metrics=metrics, notes=cost.notes + idle), self.dsp, report)
