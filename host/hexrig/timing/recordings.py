"""Has QEMU record the call that it counted."""

import copy
import re
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from hexrig.devices.runner import RunError, Runner
from hexrig.protocol.job_file import Call, Settings
from hexrig.timing.programs import Program, read_program
from hexrig_toolchain.errors import DeviceError
from hexrig_toolchain.machine_code.recording import MAP_FILE, RECORDING_FILE


@dataclass(frozen=True)
class Recording:
    """One call's blocks and addresses, in a file. It can be replayed on any core."""

    program: Program
    path: Path
    mapped: list[range]  # the memory that could be read


@contextmanager
def record(runner: Runner, call: Call, settings: Settings, parts: Collection[str]) -> Iterator[Recording]:
    """Record one call, for the length of the block. `runner` must be one for QEMU. The file is removed afterwards."""
    program = read_program(runner.program.executable, parts)
    with run_recorder(runner, program.recorder, call, settings) as (path, mapped):
        yield Recording(program, path, mapped)


@contextmanager
def run_recorder(
    runner: Runner, executable: Path, call: Call, settings: Settings
) -> Iterator[tuple[Path, list[range]]]:
    """Run a recording copy of the runner's program. It gives the recording, and the memory that could be read."""
    recorder = copy.copy(runner)
    recorder.program = replace(runner.program, files={**runner.program.files, "runner": executable})
    with tempfile.TemporaryDirectory(prefix="hexrig-") as scratch:
        kept = {name: Path(scratch) / name for name in (RECORDING_FILE, MAP_FILE)}
        try:
            recorder.run(call, settings, kept)
        except RunError as error:
            # The recorder ends the process straight after the call, so there is never a report.
            if not kept[MAP_FILE].exists():
                where = f"which takes a few times as long as the call, and room in {Path(scratch).parent}"
                raise DeviceError(f"The call could not be recorded, {where}.\n{error}") from None
        rows = re.findall(r"^(\w+)-(\w+) r", kept[MAP_FILE].read_text(errors="replace"), re.MULTILINE)
        yield kept[RECORDING_FILE], [range(int(start, 16), int(end, 16)) for start, end in rows]
