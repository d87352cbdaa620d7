"""Devices with a simulated DSP, some with a fault, and one that hexrig takes for real hardware."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import hexrig
from hexrig.config.model import DeviceConfig
from hexrig.platforms import emulators
from hexrig.platforms.fastrpc.board import Board
from hexrig.platforms.fastrpc.dsp_record import read_record
from hexrig.platforms.fastrpc.dsps import ARM_LINUX, SimulatedDsp
from hexrig.runs.options import settings_for
from hexrig.runs.prepared import prepare
from hexrig.sites.local import LocalSite
from hexrig.sites.site import System
from hexrig_toolchain import zig
from hexrig_toolchain.linking import android, programs

PIPELINES = Path(__file__).with_name("dsp_pipelines.py")
BRIGHTEN = (f"{PIPELINES}:brighten", {"input": "random:256x64", "gain": 3})
REFUSED = (f"{PIPELINES}:brighten", {"input": "random:256x64", "gain": 200})
# QEMU 7.2 and 10.0 lay out memory differently, and both leave this distance from a buffer unmapped.
CRASH = (f"{PIPELINES}:stray", {"input": "random:256", "output": "256", "offset": -1_500_000_000, "steps": 1})
HANG = (f"{PIPELINES}:stray", {"input": "random:256", "output": "256", "offset": 0, "steps": 2_000_000_000})

# A run's power calls, around its runs.
SURVEYED = ["start-up vote cancelled", "compute client", "read each mode's clock"]
TAKEN = [*SURVEYED, "turbo", "HVX on"]
GIVEN_BACK = ["read clock", "read clock scaling", "HVX off", "default"]


@dataclass(frozen=True)
class Faulty(hexrig.Device):
    board: Board = field(default_factory=Board)

    def dsp(self, target=None):
        return replace(super().dsp(target), board=self.board)


def sim_board(board=None, **settings):
    return Faulty("board", DeviceConfig(simulator="fastrpc", **settings), LocalSite(), board or Board())


@dataclass
class PretendHardware:
    """An ARM device as hexrig sees one. Behind the site are QEMU and the simulated vendor software."""

    os: str = "linux"
    vendor: dict = field(default_factory=lambda: SimulatedDsp(ARM_LINUX).files())
    log: str = ""
    launches: list = field(default_factory=list)

    def system(self):
        return System(self.os, "aarch64")

    def launch(self, launch, into):
        self.launches.append(launch)
        if not launch.files:
            return LocalSite().launch(replace(launch, command=["echo", self.log]), into)
        start = next(index for index, word in enumerate(launch.command) if word.startswith("./"))
        command = [*emulators.arm_command(launch.command[start][2:], remote=False), *launch.command[start + 1 :]]
        files = {**launch.files, **self.vendor, **emulators.arm_libraries()}
        if self.os == "android":
            files |= dict.fromkeys(android.LIBRARIES, bionic_stand_in())
        return LocalSite().launch(replace(launch, command=command, files=files), into)

    def close(self):
        pass


def pretend_hardware(site=None, **settings):
    return hexrig.Device("phone", DeviceConfig(**settings), site or PretendHardware())


def pretend_board(board, **settings):
    """Hardware whose DSP is this simulated one, with its made-up clocks."""
    return pretend_hardware(PretendHardware(vendor=SimulatedDsp(ARM_LINUX, board=board).files()), **settings)


def usage_of(case, device, folder, **options):
    """What the simulated firmware recorded of a run that is warmed up."""
    prepared = prepare(*case, device, options)
    settings = replace(settings_for(device, options), timed=True, iterations=options.get("iterations", 1))
    prepared.runner.run(prepared.bound.call, settings, keep={"record": folder / "record"})
    return read_record(folder / "record")


def bionic_stand_in():
    code = zig.compile_c(Path(__file__).with_name("dsp_bionic.c"), ARM_LINUX)
    return programs.link_for_cpu("libc.so", [code], ARM_LINUX, shared=True)


def emulators_under(folder):
    """The ids of the DSP emulators whose firmware is somewhere in this folder."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            words = path.read_bytes().split(b"\0")
        except OSError:
            continue
        if len(words) > 1 and words[1].startswith(bytes(folder)) and words[1].endswith(b"/firmware"):
            found.append(int(path.parent.name))
    return found
