"""The checks of `hexrig doctor`, from this computer's tools to a kernel on the device."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from hexrig.devices.device import Device
from hexrig.model.workload import Workload
from hexrig.platforms import emulators
from hexrig.platforms.fastrpc.probe import DspFacts, probe_dsp
from hexrig.platforms.hexagon_sim import check_simulator
from hexrig.platforms.table import PLATFORMS, Need
from hexrig.runs.api import run
from hexrig.sites.site import Launch, run_at
from hexrig.transports.adb_client import AdbClient
from hexrig_toolchain import processes, tools
from hexrig_toolchain.errors import BuildError, DeviceError, HexrigError
from hexrig_toolchain.targets import DEFAULT_HVX, HVX_VERSIONS, Target

_SECONDS = 30
_NamedCheck = tuple[str, Callable[[], str]]


@dataclass(frozen=True)
class Check:
    """The outcome of one check."""

    name: str
    text: str  # what was found, or what is wrong and what to do
    error: HexrigError | None = None


@dataclass
class Examination:
    """The checks of one device for one target, and what they have found so far."""

    device: Device
    target: str
    is_connected: bool = False

    @cached_property
    def _needs(self) -> tuple[Need, ...]:
        offer = PLATFORMS[self.device.config.simulator].get(Target.parse(self.target).kind)
        return offer.needs if offer else ()

    @property
    def uses_fastrpc(self) -> bool:
        """Whether this target reaches a DSP there, real or simulated, through FastRPC."""
        return "fastrpc" in self._needs

    @cached_property
    def facts(self) -> DspFacts:
        """What the device says of its DSP. It is asked once."""
        return probe_dsp(self.device.dsp(), self.device.site)

    def checks(self) -> Iterator[_NamedCheck]:
        """Each check's name, and the function that makes it. That gives what it found, or raises the reason."""
        device, kind = self.device, Target.parse(self.target).kind
        yield "tools", partial(_check_tools, device)
        yield "connection", self._connect
        yield "OS and ABI", partial(check_system, device, needs_arm=kind != "host")
        yield "folder", partial(check_folder, device)
        if "hexagon-sim" in self._needs:
            yield "hexagon-sim", partial(check_simulator, device.site, device.config)
        for arch in ("hexagon", "aarch64"):
            if f"qemu-{arch}" in self._needs:
                yield "QEMU", partial(_check_qemu, device, arch)
        if self.uses_fastrpc:
            yield "FastRPC library", lambda: _check_library(self.facts)
            yield "unsigned process", lambda: _check_process(self.facts, signed=bool(device.config.sign))
            yield "HVX version", lambda: _check_hvx(self.facts, device)
        yield "tiny kernel", partial(check_kernel, device, "hexagon" if kind == "offload" else self.target)

    def _connect(self) -> str:
        config = self.device.config
        self.device.site.system()
        self.is_connected = True
        return f"ssh to {config.ssh.host}" if config.ssh else "adb" if config.adb else "this computer"


def _check_tools(device: Device) -> str:
    tools.halide_library_folder()
    try:
        zig = processes.run([tools.package_folder("ziglang") / "zig", "version"], timeout=_SECONDS)
    except OSError as error:
        raise BuildError(f"zig cannot start: {error}. Install hexrig again.") from None
    if zig.status:
        raise BuildError(f"zig cannot start: {zig.output}\nInstall hexrig again.")
    found = [f"Halide {tools.versions().get('halide')}", f"zig {zig.output}"]
    if device.config.adb:
        found.append(AdbClient(device.config.adb).command[0])
    return ", ".join(found)


def check_system(device: Device, *, needs_arm: bool = True) -> str:
    """Describe the device's system, and refuse one that hexrig cannot build programs for."""
    system = device.site.system()
    abi = system.facts.get("abi", "arm64")
    if needs_arm and device.config.is_hardware:
        if system.machine not in ("aarch64", "arm64"):
            raise DeviceError(
                f"'{device.name}' is {system.machine}, and a device must be 64-bit ARM. "
                "To simulate one there, give it `simulator: qemu`."
            )
        if not abi.startswith("arm64"):
            raise DeviceError(f"'{device.name}' runs a 32-bit Android ({abi}). Install a 64-bit image.")
    name = f"Android {system.facts.get('android', '')}" if system.os == "android" else "Linux"
    parts = [system.facts.get("model"), system.facts.get("soc"), f"{name} on {system.machine}"]
    return ", ".join(filter(None, parts))


def check_folder(device: Device) -> str:
    """Prove that a pushed program runs on the device, and that a file which it writes comes back."""
    shell = "/system/bin/sh" if device.site.system().os == "android" else "/bin/sh"
    with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
        script = Path(scratch, "script")
        script.write_text(f"#!{shell}\npwd > where\n")
        script.chmod(0o700)
        done = device.site.launch(Launch(["./probe"], {"probe": script}, _SECONDS, ["where"]), Path(scratch))
        if done.status or not Path(scratch, "where").exists():
            setting = "`workdir`" if device.is_remote else "TMPDIR"
            raise DeviceError(
                f"Programs cannot run in its folder: {done.stderr.strip()}\n"
                f"As {setting}, try /data/local/tmp on Android or your home folder on Linux."
            )
        where = Path(Path(scratch, "where").read_text().strip())
    return f"programs run in {where.parents[2 if device.is_remote else 1]}"


def _check_qemu(device: Device, arch: str) -> str:
    command = [*emulators.qemu_command(arch, remote=device.is_remote), "--version"]
    done = run_at(device.site, Launch(command, {}, _SECONDS))
    if done.status:
        missing = emulators.explain_missing_qemu(arch, done)
        raise DeviceError(missing or f"qemu-{arch} cannot start: {done.stderr.strip()}\nInstall it again.")
    return done.stdout.partition("\n")[0]


def _check_library(facts: DspFacts) -> str:
    if not facts.has_library:
        raise DeviceError(f"{facts.problem}\nThe CPU does not need it: `hexrig doctor -t arm` checks that alone.")
    return "libcdsprpc.so loads"


def _check_process(facts: DspFacts, *, signed: bool) -> str:
    if facts.problem:
        raise DeviceError(facts.problem)
    return "the DSP opened hexrig's " + ("library, signed by your command" if signed else "unsigned library")


def _check_hvx(facts: DspFacts, device: Device) -> str:
    built = device.config.hvx or DEFAULT_HVX
    if facts.hvx is None:
        return f"the device does not say; code is built for v{built}"
    if facts.hvx_units == 0 or facts.hvx < HVX_VERSIONS[0]:
        raise DeviceError(f"Its DSP (v{facts.hvx}) has no HVX that Halide can use. Only `-t arm` will run there.")
    if facts.hvx < min(built, HVX_VERSIONS[-1]):
        raise DeviceError(f"Its DSP is v{facts.hvx}, but code is built for v{built}. Give it `hvx: v{facts.hvx}`.")
    parts = [f"v{facts.hvx}", facts.hvx_units and f"{facts.hvx_units} HVX units"]
    parts += [facts.vtcm_bytes and f"{facts.vtcm_bytes >> 10} KiB of VTCM"]
    if built < min(facts.hvx, HVX_VERSIONS[-1]):
        parts.append(f"code is built for v{built} until you give it `hvx: v{facts.hvx}`")
    elif facts.hvx > HVX_VERSIONS[-1]:
        parts.append(f"code is built for v{HVX_VERSIONS[-1]}, the newest that Halide generates")
    return ", ".join(str(part) for part in parts if part)


def tiny_kernel() -> Workload:
    """A vectorised, parallel pipeline with its inputs and its reference."""
    return Workload(
        Path(__file__).with_name("kernel.py"),
        inputs={"image": "random:256x4"},
        outputs={"brighter": (256, 4)},
        reference=lambda image: image // 2 + 100,
    )


def check_kernel(device: Device, target: str) -> str:
    """Build and run the tiny kernel, and check its output."""
    result = run(tiny_kernel(), device=device, target=target, iterations=3).result
    if result.status != "passed":
        raise DeviceError(f"It ran and gave wrong output: {result.error}")
    ignored = ", but the power vote did not take effect" if result.power.applied is False else ""
    return f"right output for {result.halide_target}{ignored}"
