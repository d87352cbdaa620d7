"""Qualcomm's hexagon-sim, whose timing model gives cycles. The SDK links the program where the simulator is."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from hexrig.config.model import DeviceConfig
from hexrig.model.measurement import Measurement
from hexrig.platforms.base import Program
from hexrig.platforms.sdk import SIMULATOR_FILES, find_tools
from hexrig.protocol.report import Report
from hexrig.sites.site import Finished, Launch, Site, run_at
from hexrig_toolchain import cache, tools, zig
from hexrig_toolchain.errors import BuildError, DeviceError
from hexrig_toolchain.fingerprints import file_digest
from hexrig_toolchain.linking import programs
from hexrig_toolchain.pipelines import Pipeline, halide_runtime
from hexrig_toolchain.targets import Target

# The standalone runtime's own sizes are too small for real buffers.
_MEMORY = ("-Wl,--defsym=HEAP_SIZE=0x40000000", "-Wl,--defsym=STACK_SIZE=0x400000")
_MISSING_LIBRARY = re.compile(r"error while loading shared libraries: (\S+?):")


@dataclass
class HexagonSim:
    """The platform that runs a pipeline on Qualcomm's hexagon-sim, and counts its cycles."""

    target: Target
    config: DeviceConfig
    site: Site
    timed: bool = False
    _tools: str = ""
    _support: list[Path] = field(default_factory=list)

    def get_ready(self) -> None:
        self._tools = find_tools(self.site, self.config.sdk, SIMULATOR_FILES)
        # Standalone mode has no QuRT, so parallel loops run on one hardware thread.
        runtime = halide_runtime(replace(self.target, os="noos"))
        self._support = [*zig.compile_all((*programs.RUNNER, "runner/main.c"), self.target), runtime]

    def program(self, pipeline: Pipeline) -> Program:
        objects = {f"{number}.o": path for number, path in enumerate([*pipeline.objects, *self._support])}
        sources = {name: tools.C_FOLDER / "runner" / name for name in ("runner.h", "job.h")}
        sources["port.c"] = tools.C_FOLDER / "ports" / "hexagon_sim.c"
        sources["HalideRuntime.h"] = tools.halide_header("HalideRuntime.h")
        core = f"-mv{self.config.core_for(self.target)}"
        flags = [core, "-mhvx", "-mhvx-length=128B", "-G0", "-O2", "-I.", *_MEMORY]
        command = [f"{self._tools}/bin/hexagon-clang", *flags, "port.c", *objects, "-lhexagon", "-lm", "-o", "runner"]

        def make(folder: Path) -> None:
            done = self.site.launch(
                Launch(command, objects | sources, tools.DEFAULT_TIMEOUT_SECONDS, ["runner"]), folder
            )
            if done.status or not (folder / "runner").exists():
                raise BuildError(_missing_library(done) or f"The SDK cannot link the pipeline:\n{done.stderr.strip()}")

        key = (
            command,
            objects,
            [file_digest(path) for path in sources.values()],
            repr((self.config.ssh, self.config.adb)),
        )
        runner = cache.cached("link", key, make) / "runner"
        simulator = [f"{self._tools}/bin/hexagon-sim", core, "--timing", "--simulated_returnval", "./runner"]
        return Program(simulator, {"runner": runner}, runner, warms_up=True)

    def explain(self, finished: Finished, report: Report) -> str | None:
        return _missing_library(finished)

    def measure(self, finished: Finished, report: Report) -> Measurement:
        if not any(cycles := report.numbers("cycles")):
            raise DeviceError("hexagon-sim counted no cycles.")
        core = self.config.core_for(self.target)
        return Measurement(
            cycles=cycles,
            tools={"hexagon-tools": Path(self._tools).parent.name},
            notes=[f"The cycles are hexagon-sim's, on one thread of a v{core}; power modes do not change them."],
        )


def _missing_library(finished: Finished) -> str | None:
    if missing := _MISSING_LIBRARY.search(finished.stderr):
        return f"The SDK's programs cannot start without {missing[1]}. Install the package that has it."
    return None


def check_simulator(site: Site, config: DeviceConfig) -> str:
    """Find hexagon-sim at the site, check that it starts, and return its folder."""
    folder = find_tools(site, config.sdk, SIMULATOR_FILES)
    done = run_at(site, Launch([f"{folder}/bin/hexagon-sim", "--version"], {}, 60))
    if done.status in (126, 127):
        raise DeviceError(_missing_library(done) or f"{folder}/bin/hexagon-sim cannot start: {done.stderr.strip()}")
    return folder
