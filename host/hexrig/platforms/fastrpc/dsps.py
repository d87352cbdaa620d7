"""How a CPU program reaches a DSP: through the vendor's library, or through the simulated one."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from hexrig.config.model import DeviceConfig
from hexrig.platforms import emulators
from hexrig.platforms.base import Program
from hexrig.platforms.fastrpc import dsp_record, logs
from hexrig.platforms.fastrpc.board import Board
from hexrig.platforms.sdk import find_tools
from hexrig.sites.local import LocalSite
from hexrig.sites.site import Site
from hexrig_toolchain import cache
from hexrig_toolchain.errors import UnsupportedError
from hexrig_toolchain.linking import fastrpc, skels
from hexrig_toolchain.processes import gather
from hexrig_toolchain.targets import Target

ARM_LINUX = Target.parse("arm")
_ANDROID_FOLDER = "/data/local/tmp"


def file_holding(contents: bytes) -> Path:
    """Return a file in the cache that has these contents."""
    key = hashlib.sha256(contents).hexdigest()
    return cache.cached("bytes", key, lambda folder: (folder / "file").write_bytes(contents)) / "file"


def library_path(*more: str, first: str = "{folder}") -> dict[str, str]:
    """Return the environment variables that tell FastRPC where to look for skels.

    Where DSP_LIBRARY_PATH is set it replaces the older variable, which is all that older devices read.
    """
    return dict.fromkeys(("DSP_LIBRARY_PATH", "ADSP_LIBRARY_PATH"), ";".join([first, *more]))


@dataclass(frozen=True)
class SimulatedDsp:
    """A DSP under QEMU, which a program reaches through hexrig's stand-in for the vendor's FastRPC library."""

    cpu: Target
    remote: bool = False
    board: Board = field(default_factory=Board)
    hooks: skels.Hooks = field(default_factory=skels.Hooks)
    more_folders: tuple[str, ...] = ()

    def files(self) -> dict[str, Path]:
        """What takes the place of the vendor's software."""
        library, firmware = gather([lambda: fastrpc.simulated_library(self.cpu), fastrpc.simulated_firmware])
        files = {fastrpc.VENDOR_LIBRARY: library, "firmware": firmware, "board": file_holding(self.board.encode())}
        return files if self.remote else files | {"qemu-hexagon": emulators.find_qemu("hexagon")}

    def program(self, name: str, files: Mapping[str, Path], code: Path) -> Program:
        """Starts `name`, one of the files. `code` is the one with the pipeline."""
        everything, environment = {**files, **self.files()}, library_path(*self.more_folders)
        if self.cpu.native:
            command = _with_own_libraries(name)
        else:
            command = emulators.arm_command(name, remote=self.remote)
            everything |= emulators.arm_libraries()
        addenda = {dsp_record.FILE: _report_lines}
        threads = self.board.hvx_units
        return Program(command, everything, code, environment, addenda, warms_up=True, usual_threads=threads)

    def system_log(self, *, with_crash: bool = False) -> str:
        """Return nothing, since the simulated library has put its lines in the message already."""
        return ""


@dataclass(frozen=True)
class RealDsp:
    """A device's own DSP, which a program reaches through the vendor's FastRPC library."""

    cpu: Target
    site: Site
    hooks: skels.Hooks = field(default_factory=skels.Hooks)
    more_folders: tuple[str, ...] = ()
    workdir: str | None = None

    def files(self) -> dict[str, Path]:
        """Return no files, since the device has the vendor's software."""
        return {}

    def program(self, name: str, files: Mapping[str, Path], code: Path) -> Program:
        """Say how to start `name`, one of the files. `code` is the one with the pipeline."""
        # FastRPC copies the DSP's own messages to the system's log only for a program that has this file.
        everything = {**files, f"{name}.farf": file_holding(b"0x1f\n")}
        return Program(_with_own_libraries(name), everything, code, library_path(*self.more_folders))

    def system_log(self, *, with_crash: bool = False) -> str:
        """The last lines about the DSP, under a heading, or nothing."""
        return logs.excerpt(logs.dsp_log_lines(self.site), with_crash=with_crash)


Dsp = SimulatedDsp | RealDsp


def explained(problem: str, dsp: Dsp, skel: Path | None = None) -> str:
    """A problem that the C code has reported, with the device's log and what only hexrig's side knows of its cause."""
    if "library cannot be loaded" in problem and isinstance(dsp, RealDsp) and _hides_vendor_libraries(dsp):
        problem += (
            f"\nAndroid lets only programs under {_ANDROID_FOLDER} load the vendor's libraries, and `workdir` is "
            f"{dsp.workdir}. Take it out of the device file."
        )
    log = dsp.system_log(with_crash="crashed" in problem)
    return logs.interpreted(f"{problem.strip()}\n{log}".strip(), skel)


def _hides_vendor_libraries(dsp: RealDsp) -> bool:
    return dsp.cpu.os == "android" and not PurePosixPath(dsp.workdir or _ANDROID_FOLDER).is_relative_to(_ANDROID_FOLDER)


def _with_own_libraries(name: str) -> list[str]:
    """The device's own LD_LIBRARY_PATH stays, since it may be how libcdsprpc.so is found."""
    return ["sh", "-c", 'LD_LIBRARY_PATH="$PWD${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" exec "$@"', "sh", f"./{name}"]


def _report_lines(record: Path) -> str:
    usage = dsp_record.read_record(record)
    lines = [f"power_call {call}" for call in usage.power_calls]
    lines += [f"dsp_run {packets:x} {instructions:x} {hvx:x}" for packets, instructions, hvx in usage.latest_runs]
    return "\n".join([*lines, f"dsp_workers {len(usage.worker_priorities):x}", ""])


def dsp_of(name: str, config: DeviceConfig, site: Site, target: Target | None = None) -> Dsp:
    """The device's DSP, for a `hexagon` or an `offload` target."""
    remote = config.is_remote
    core = config.core_for(target)
    hooks = hooks_of(config, target)
    cpu = target if target and target.kind == "offload" else None
    if not config.is_hardware:
        if cpu and (cpu.os != "linux" or cpu.bits != 64 or (remote if cpu.native else cpu.arch != "arm")):
            raise UnsupportedError(f"'{name}' cannot run {cpu}. Use `-t offload`, or export it with `hexrig build`.")
        return SimulatedDsp(cpu or ARM_LINUX, remote, Board(core), hooks, config.dsp_library_path)
    system = site.system()
    if system.machine not in ("aarch64", "arm64"):
        raise UnsupportedError(
            f"'{name}' is {system.machine}, so it has no Hexagon DSP. With `simulator: fastrpc` it would simulate one."
        )
    if cpu and (cpu.arch, cpu.bits, cpu.os) != ("arm", 64, system.os):
        raise UnsupportedError(f"'{name}' cannot run {cpu}. Use `-t offload`, or export it with `hexrig build`.")
    return RealDsp(cpu or Target.parse("arm", os=system.os), site, hooks, config.dsp_library_path, config.workdir)


def hooks_of(config: DeviceConfig, target: Target | None) -> skels.Hooks:
    """How a skel is linked and signed for this device."""
    return skels.Hooks(config.linker or _linker_of_sdk(config), config.sign or (), config.link, config.core_for(target))


def _linker_of_sdk(config: DeviceConfig) -> tuple[str, ...]:
    if not config.sdk or config.sdk_is_at_site:
        return ()
    return (f"{find_tools(LocalSite(), config.sdk, ['bin/hexagon-link'])}/bin/hexagon-link",)
