"""Fails a simulated run in which the user's own C or assembly makes a misaligned scalar access.

Halide's code assumes no alignment that it has not proved or asserted, so a pipeline without such files is left alone.
"""

import json
import math
from dataclasses import replace
from pathlib import Path

from hexrig.devices.runner import Runner
from hexrig.protocol.job_file import Call, Settings
from hexrig.runs.closer_builds import users_c_objects
from hexrig_toolchain import cache
from hexrig_toolchain.errors import DeviceError, UnsupportedError
from hexrig_toolchain.linking.symbols import Symbols
from hexrig_toolchain.zig import UndefinedSymbolsError

# Each item of a stack takes a launch of its own.
_MOST_ITEMS = 256


def require_aligned(runner: Runner, call: Call, settings: Settings) -> list[str]:
    """Run the call once more with its accesses checked, where that is needed. It returns notes for the result."""
    target = runner.target
    # Only QEMU counts packets. Whatever else runs Hexagon code faults by itself.
    if not (target.kind == "hexagon" and users_c_objects(runner) and runner.device.offer(target).cost == "packets"):
        return []
    from hexrig.timing.estimates import qemu_runner
    from hexrig.timing.recordings import run_recorder
    from hexrig_toolchain.machine_code.alignment import Site, first_misaligned

    try:
        runner = qemu_runner(runner, runner.sources)
        folder = _checking_program(runner)
    except (UndefinedSymbolsError, UnsupportedError) as error:
        return [f"The C was not checked for misaligned accesses, which crash a real core. {error}"]
    sites = [Site(*fields) for fields in json.loads((folder / "sites").read_text())]
    items, settings = call.items or 1, replace(settings, threads=None, timed=False)
    for item in range(0, items, math.ceil(items / _MOST_ITEMS)):
        with run_recorder(runner, folder / "runner", call.every(items, item), settings) as (path, _):
            site = first_misaligned(path.read_bytes(), sites)
        if site:
            raise DeviceError(
                f"The pipeline makes a misaligned scalar access in {site.function}, of {site.size} bytes"
                f"{f', on item {item}' if call.items else ''}. "
                "QEMU allows that, but a real core faults. Align the data."
            )
    return []


def _checking_program(runner: Runner) -> Path:
    from hexrig_toolchain.machine_code.alignment import write_checking_program
    from hexrig_toolchain.machine_code.recording import rewriter_key

    def make(folder: Path) -> None:
        functions = {function.name for code in users_c_objects(runner) for function in Symbols(code).functions}
        sites = write_checking_program(runner.program.executable, functions, folder / "runner")
        (folder / "sites").write_text(json.dumps(sites))

    return cache.cached("alignment", (runner.program.executable, rewriter_key()), make)
