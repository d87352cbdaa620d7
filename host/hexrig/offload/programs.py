"""Runs a program of the user's own whose `.hexagon()` stages go to the DSP."""

import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TextIO

from hexrig.devices.device import Device, open_device
from hexrig.platforms import emulators
from hexrig.platforms.fastrpc import dsp_record
from hexrig.platforms.fastrpc.dsp_record import DspUsage, read_record
from hexrig.platforms.fastrpc.dsps import SimulatedDsp, library_path
from hexrig.platforms.fastrpc.offload import DEFAULT_DEADLINE_SECONDS, OffloadSettings, fill_folder, offload_files
from hexrig.sites.site import Launch
from hexrig_toolchain.errors import DeviceError, UsageError
from hexrig_toolchain.processes import shell_status
from hexrig_toolchain.targets import HOST_ARCH, LATER_CORES, Target
from hexrig_toolchain.tools import DEFAULT_TIMEOUT_SECONDS
from hexrig_toolchain.zig import LLVM_OPTION_FOR_QEMU

_ELF_MACHINE, _AARCH64 = slice(18, 20), (183).to_bytes(2, "little")
_LATER_CORE = re.compile("|".join(f"hvx_v{core}" for core in LATER_CORES))
_ANDROID_LOADER = b"/system/bin/linker64"


@dataclass(frozen=True)
class Executed:
    """How a user's program ended, and what it did on the simulated DSP."""

    status: int  # as a shell gives it: 128 + N for a signal
    dsp: DspUsage | None  # None where the DSP is real


def execute(
    command: Sequence[str | Path],
    *,
    device: str | Device = "sim",
    config: Path | str | None = None,
    push: Sequence[str | Path] = (),
    timeout: float | None = None,
    dsp_timeout: float = DEFAULT_DEADLINE_SECONDS,
) -> Executed:
    """Run a program with its `.hexagon()` stages on the device's DSP. What it prints goes to this process's output.

    On this computer it may be any program. On another device it is an ARM program, and starts beside the files in
    `push`. `timeout` is for the whole program, and `dsp_timeout` for one call to the DSP.
    """
    if not command:
        raise UsageError("Name a program to run.")
    if timeout is not None and not timeout > 0:
        raise UsageError(f"The timeout must be above 0 seconds, not {timeout}.")
    words = [str(word) for word in command]
    with ExitStack() as stack:
        opened = device if isinstance(device, Device) else stack.enter_context(open_device(device, config))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hexrig-")))
        asked = opened.config
        opened.offer(Target.parse("offload"))
        settings = OffloadSettings(dsp_timeout, asked.clock_scaling, asked.threads, asked.priority, exits_if_stuck=True)
        if opened.is_remote:
            seconds = timeout or asked.timeout or DEFAULT_TIMEOUT_SECONDS
            status = _run_there(words, opened, settings, [Path(path) for path in push], seconds, folder)
        else:
            status = _run_here(words, opened, settings, timeout, folder)
        return Executed(status, None if asked.is_hardware else read_record(folder / dsp_record.FILE))


def _find(name: str) -> Path:
    if found := shutil.which(name):
        return Path(found)
    if Path(name).is_file():
        hint = "Make it executable with chmod +x." if os.sep in name else f"Name it as ./{name}."
        raise UsageError(f"Cannot run '{name}'. {hint}")
    raise UsageError(f"There is no program '{name}'.")


def _arm_system(program: Path) -> str | None:
    """The system that a 64-bit ARM program is for. None for any other program, or a script."""
    with program.open("rb") as file:
        start = file.read(4096)
    if not start.startswith(b"\x7fELF") or start[_ELF_MACHINE] != _AARCH64:
        return None
    return "android" if _ANDROID_LOADER in start else "linux"


def _run_there(
    words: list[str], device: Device, settings: OffloadSettings, push: list[Path], timeout: float, folder: Path
) -> int:
    path, dsp = _find(words[0]), device.dsp()
    if _arm_system(path) != dsp.cpu.os:
        raise UsageError(f"'{device.name}' runs programs built for arm-64-{dsp.cpu.os}-hvx, and '{path}' is not one.")
    program = dsp.program("program", {"program": path, **offload_files(dsp, settings)}, path)
    files = dict(program.files)
    for pushed in push:
        if not pushed.is_file():
            raise UsageError(f"There is no file '{pushed}' to push.")
        if pushed.name in files or pushed.name in program.addenda:
            raise UsageError(f"Cannot push '{pushed}': the name '{pushed.name}' is taken. Rename the file.")
        files[pushed.name] = pushed
    live = partial(_pass_on, sys.stdout), partial(_pass_on, sys.stderr)
    # As copies, so that the program finds its files beside itself and may change them.
    copies = ["program", *(pushed.name for pushed in push)]
    command = [*program.command, *words[1:]]
    environment = {**program.environment, **_for_jit(device, "")}
    launch = Launch(command, files, timeout, list(program.addenda), environment, copies, live)
    try:
        finished = device.site.launch(launch, folder)
    except _NoReaderError:
        return 128 + signal.SIGPIPE
    print(finished.stdout, end="", flush=True)
    print(finished.stderr, end="", file=sys.stderr, flush=True)
    if finished.timed_out:
        raise _too_slow(timeout)
    return finished.status


def _for_jit(device: Device, own_options: str) -> dict[str, str]:
    """The environment in which a program compiles code that QEMU runs rightly. The user's own choice stands."""
    if device.config.is_hardware or LLVM_OPTION_FOR_QEMU.partition("=")[0] in own_options:
        return {}
    return {"HL_LLVM_ARGS": f"{LLVM_OPTION_FOR_QEMU} {own_options}".strip()}


class _NoReaderError(Exception):
    """No OSError, which a transport would take for a lost connection."""


def _pass_on(stream: TextIO, block: bytes) -> None:
    try:
        stream.flush()
        if hasattr(stream, "buffer"):
            stream.buffer.write(block)
        else:  # a notebook's
            stream.write(block.decode(errors="replace"))
        stream.flush()
    except OSError:
        raise _NoReaderError from None


def _too_slow(timeout: float | None) -> DeviceError:
    return DeviceError(f"The program did not end within {timeout:g} s, and was stopped. --timeout allows longer.")


def _run_here(words: list[str], device: Device, settings: OffloadSettings, timeout: float | None, folder: Path) -> int:
    path, dsp = _find(words[0]), device.dsp()
    system = _arm_system(path)
    if system == "android":
        raise UsageError(f"'{path}' is for Android. Run it on a phone with -d, or build it for arm-64-linux-hvx.")
    emulated = system and HOST_ARCH != "arm"
    if isinstance(dsp, SimulatedDsp) and not emulated:
        dsp = replace(dsp, cpu=Target.parse("host"))
    fill_folder(folder, dsp, settings)
    environment = {**os.environ, **library_path(*dsp.more_folders, first=str(folder))}
    environment |= _for_jit(device, os.environ.get("HL_LLVM_ARGS", ""))
    for variable in ("HL_JIT_TARGET", "HL_TARGET"):
        if variable in environment:
            environment[variable] = _LATER_CORE.sub(_as_halide_has_it, environment[variable])
    libraries = [str(folder), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    if emulated:
        loader = emulators.arm_libraries()[emulators.ARM_LOADER]
        search = ":".join([*libraries, str(loader.parent)])
        words = [
            str(emulators.find_qemu("aarch64")),
            str(loader),
            "--library-path",
            search,
            str(path.absolute()),
            *words[1:],
        ]
    else:
        environment["LD_LIBRARY_PATH"] = ":".join(libraries)
    try:
        return _wait_for(words, environment, timeout)
    finally:
        _await_emulators(folder / dsp_record.FILE)


def _as_halide_has_it(feature: re.Match[str]) -> str:
    """Halide would abort on the name of a core that it does not know."""
    target = Target.parse(f"hexagon-{feature[0]}")
    print(f"hexrig: {' '.join(target.notes)}", file=sys.stderr)
    return f"hvx_v{target.hvx}"


def _wait_for(words: list[str], environment: dict[str, str], timeout: float | None) -> int:
    try:
        child = subprocess.Popen(words, env=environment)
    except OSError as error:
        raise UsageError(f"Cannot run '{words[0]}': {error.strerror}.") from None
    try:
        with _passing_signals_to(child):
            status = child.wait(timeout)
    except subprocess.TimeoutExpired:
        raise _too_slow(timeout) from None
    finally:
        child.kill()
        child.wait()
    return shell_status(status)


@contextmanager
def _passing_signals_to(child: "subprocess.Popen[bytes]") -> Iterator[None]:
    """The program decides what a signal means to it."""

    def pass_on(number: int, frame: object) -> None:
        # A terminal has sent its Ctrl-C to the program already.
        if number != signal.SIGINT or not os.isatty(0):
            child.send_signal(number)

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                stack.callback(signal.signal, number, signal.signal(number, pass_on))
        yield


def _await_emulators(record: Path) -> None:
    """Each holds a lock on the record. That of a killed program needs a moment to notice and to write its end."""
    with suppress(FileNotFoundError), record.open("rb") as file:
        for _ in range(400):
            with suppress(BlockingIOError):
                return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.005)
    return None
