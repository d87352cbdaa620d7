"""Opens the run that fails in lldb."""

import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

from hexrig.checking.verdict import Observation
from hexrig.devices.device import open_device
from hexrig.devices.runner import RunError, Runner
from hexrig.loading.arguments import Arguments
from hexrig.loading.catalog import WorkloadSource
from hexrig.platforms import emulators
from hexrig.protocol.conditions import MEASURED, UNUSUAL
from hexrig.protocol.job_file import Settings
from hexrig.runs.options import Options, settings_for
from hexrig.runs.prepared import Prepared, prepare
from hexrig_toolchain import zig
from hexrig_toolchain.errors import DeviceError, HexrigError, UnsupportedError, UsageError
from hexrig_toolchain.listings.listing import FORMS
from hexrig_toolchain.pipelines import FUNCTION, Sources
from hexrig_toolchain.targets import Target

_OLDEST_QEMU = 10
_LLDB_NAMES = ("lldb", *(f"lldb-{version}" for version in range(30, 13, -1)))
_CONNECT = (
    "settings set stop-disassembly-display never",
    "process connect --plugin gdb-remote unix-connect://socket",
    # The runner keeps QEMU's counters from wrapping with this signal.
    "process handle SIGVTALRM --pass true --stop false --notify false",
    "continue",
)
_START_SECONDS = 30
# The runner's own alarm must not end it while a person thinks.
_A_MONTH = 30 * 24 * 3600


@dataclass(frozen=True)
class Debugging:
    """A run that is ready for the debugger."""

    prepared: Prepared
    settings: Settings
    finding: str  # what went wrong in it
    crashes: bool
    lldb: str
    qemu: Path | None  # None for `host`

    def open(self, commands: Sequence[str] = ()) -> int:
        """Start lldb on this terminal, stopped at the crash or else at the pipeline's start. Returns its status.

        With `commands`, lldb runs those and quits.
        """
        with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
            folder = Path(scratch)
            self.prepared.runner.lay_out(self.prepared.bound.call, replace(self.settings, timeout=_A_MONTH), folder)
            steps = [] if self.crashes else [f"breakpoint set --name {FUNCTION}"]
            steps += _CONNECT if self.qemu else ["run"]
            words = [word for step in [*steps, *commands] for word in ("--one-line", step)]
            # After a crash, lldb goes on with these instead.
            words += [word for step in [*commands, "quit"] * bool(commands) for word in ("--one-line-on-crash", step)]
            with _waiting_for_lldb(self.qemu, folder):
                return _interactively([self.lldb, *["--batch"] * bool(commands), *words, "runner"], folder)


def debug(
    workload: WorkloadSource,
    arguments: Arguments | None = None,
    *,
    qemu: Path | None = None,
    **options: Unpack[Options],
) -> Debugging:
    """Build a workload for `hexagon` or `host`, and find the run that fails. `open` then starts lldb."""
    with open_device() as device:
        kind = device.target(options.get("target", "hexagon")).kind
        if kind not in ("hexagon", "host"):
            raise UnsupportedError("Only `-t hexagon` and `-t host` can be debugged.")
        qemu = _checked(qemu or emulators.find_qemu("hexagon")) if kind == "hexagon" else None
        if not (lldb := next(filter(None, map(shutil.which, _LLDB_NAMES)), None)):
            raise DeviceError("There is no lldb on PATH. Install it with `sudo apt-get install lldb-19`.")
        prepared = prepare(workload, arguments or {}, device, options, instrument=_with_debug_info)
        _link_from_assembly(prepared.runner)
        if qemu:
            prepared.runner.program = replace(prepared.runner.program, command=[str(qemu), "./runner"])
        return Debugging(prepared, *_failing_run(prepared, settings_for(device, options)), lldb, qemu)


def _with_debug_info(sources: Sources, target: Target) -> tuple[Sources, Target]:
    return replace(sources, also_emit=FORMS, c_flags=["-g"]), target


def _link_from_assembly(runner: Runner) -> None:
    """Halide gives no line numbers, and lldb cannot decode most packets. So the assembly becomes the source."""
    objects, flags = list(runner.pipeline.objects), [*zig.vector_flags(runner.target), "-g"]
    for index in range(1 + len(runner.sources.parts)):
        objects[index] = zig.compile_c(objects[index].with_suffix(".s"), runner.target, flags)
    runner.program = runner.platform.program(replace(runner.pipeline, objects=objects))


def _checked(qemu: Path) -> Path:
    if not shutil.which(qemu):
        raise UsageError(f"There is no program '{qemu}'.")
    qemu = Path(shutil.which(qemu) or "").absolute()
    version = emulators.qemu_version(qemu)
    if not (major := re.match(r"\d+", version)) or int(major[0]) < _OLDEST_QEMU:
        raise DeviceError(
            f"lldb needs QEMU {_OLDEST_QEMU} or later, and {qemu} is {version or 'not QEMU'}: an older one hangs up at "
            "the first step. Debian 13 has it, and so have Debian 12's backports. It need not be installed:\n"
            "  apt-get download qemu-user/bookworm-backports && dpkg-deb -x qemu-user_*.deb qemu10\n"
            "Then add --qemu qemu10/usr/bin/qemu-hexagon."
        )
    return qemu


def _failing_run(prepared: Prepared, usual: Settings) -> tuple[Settings, str, bool]:
    """The first of a check's runs that goes wrong, what went wrong, and whether it crashed."""
    bound, runs = prepared.bound, [replace(usual, conditions=each) for each in (MEASURED, *UNUSUAL)]
    for settings in runs:
        which = "" if settings is runs[0] else "This shows only with poisoned scratch and tasks in another order.\n"
        try:
            execution = prepared.runner.run(bound.call, settings)
        except RunError as error:
            return settings, f"{which}{error}", "crashed" in str(error).partition("\n")[0]
        seen = Observation(bound.cropped(execution.outputs), {}, execution.stray_writes)
        try:
            failures = list(prepared.check.judge(seen).failures)
        except HexrigError as error:
            failures = [str(error)]
        if failures:
            return settings, which + "\n".join(failures), False
    return runs[0], "No run crashes or gives a wrong value.", False


@contextmanager
def _waiting_for_lldb(qemu: Path | None, folder: Path) -> Iterator[None]:
    """QEMU listens on a socket in the private folder, since its TCP port would be open to the network."""
    if not qemu:
        yield
        return
    command = [str(qemu), "-g", "socket", "./runner"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, process_group=0) as process:
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not (folder / "socket").exists():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise DeviceError(f"{qemu} did not start to wait for the debugger.")
                time.sleep(0.02)
            yield
        finally:
            process.kill()


def _interactively(command: Sequence[str], folder: Path) -> int:
    """Ctrl-C is lldb's meanwhile. A handler, unlike SIG_IGN, is not inherited."""
    usual = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.run(command, cwd=folder, check=False).returncode
    finally:
        signal.signal(signal.SIGINT, usual)
