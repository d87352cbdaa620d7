"""Walks the chain from this computer's tools to a kernel on the device, and stops at the first break."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from hexrig.config import find_device_file, load_devices
from hexrig.devices.device import Device, open_device
from hexrig.model.workload import Workload
from hexrig.platforms import emulators
from hexrig.platforms.fastrpc.probe import DspFacts, probe_dsp
from hexrig.platforms.hexagon_sim import check_simulator
from hexrig.platforms.table import PLATFORMS
from hexrig.runs.api import run
from hexrig.sites.site import Launch
from hexrig.transports.adb_client import AdbClient
from hexrig_toolchain import processes, tools
from hexrig_toolchain.errors import BuildError, DeviceError, HexrigError, UsageError
from hexrig_toolchain.progress import progress
from hexrig_toolchain.targets import DEFAULT_HVX, HVX_VERSIONS, Target

_SECONDS = 30
_Step = tuple[str, Callable[[], str]]


@dataclass(frozen=True)
class Check:
    name: str
    text: str  # what was found, or what is wrong and what to do
    error: HexrigError | None = None


def diagnose(device: str = "sim", config: Path | str | None = None, target: str = "hexagon") -> Iterator[Check]:
    """Each check as it is made. One with an error is the last."""
    path = Path(config) if config else None
    try:
        count, file = len(load_devices(path)), find_device_file(path)
        opened = open_device(device, path)
    except UsageError as error:
        yield Check("device file", str(error), error)
        return
    yield Check("device file", f"{file}, with {count} device{'s' * (count != 1)}" if file else "none")
    with opened:
        for name, step in _steps(opened, target):
            try:
                with progress(f"Checking: {name}"):
                    text = step()
            except HexrigError as error:
                yield Check(name, str(error), error)
                return
            yield Check(name, text)


def _steps(device: Device, target: str) -> Iterator[_Step]:
    kind = Target.parse(target).kind
    needs = offer.needs if (offer := PLATFORMS[device.config.simulator].get(kind)) else ()
    yield "tools", partial(_check_tools, device)
    yield "connection", partial(_check_connection, device)
    yield "OS and ABI", partial(check_system, device, needs_arm=kind != "host")
    yield "folder", partial(check_folder, device)
    if "hexagon-sim" in needs:
        yield "hexagon-sim", partial(check_simulator, device.site, device.config)
    for arch in ("hexagon", "aarch64"):
        if f"qemu-{arch}" in needs:
            yield "QEMU", partial(_check_qemu, device, arch)
    if "fastrpc" in needs:
        facts = cache(lambda: probe_dsp(device.dsp(), device.site))
        yield "FastRPC library", lambda: _check_library(facts())
        yield "unsigned process", lambda: _check_process(facts(), signed=bool(device.config.sign))
        yield "HVX version", lambda: _check_hvx(facts(), device)
    yield "tiny kernel", partial(_check_kernel, device, "hexagon" if kind == "offload" else target)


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


def _check_connection(device: Device) -> str:
    device.site.system()
    return f"ssh to {device.config.ssh.host}" if device.config.ssh else "adb" if device.config.adb else "this computer"


def check_system(device: Device, *, needs_arm: bool = True) -> str:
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
    with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
        done = device.site.launch(Launch(command, {}, _SECONDS), Path(scratch))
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
    return ", ".join(str(part) for part in parts if part)


def _check_kernel(device: Device, target: str) -> str:
    workload = Workload(
        Path(__file__).with_name("kernel.py"),
        inputs={"image": "random:256x4"},
        outputs={"brighter": (256, 4)},
        reference=lambda image: image // 2 + 100,
    )
    result = run(workload, device=device, target=target, iterations=3).result
    if result.status != "passed":
        raise DeviceError(f"It ran and gave wrong output: {result.error}")
    ignored = ", but the device ignored the power vote" if result.power.applied is False else ""
    return f"right output for {result.halide_target}{ignored}"
