"""The simulated DSP for Halide code in this very process: a script or a notebook."""

import ctypes
import os
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import TracebackType
from typing import Self

from hexrig.platforms.fastrpc import dsp_record
from hexrig.platforms.fastrpc.dsp_record import DspUsage
from hexrig.platforms.fastrpc.dsps import SimulatedDsp, library_path
from hexrig.platforms.fastrpc.offload import DEFAULT_DEADLINE_SECONDS, OffloadSettings, fill_folder
from hexrig_toolchain.linking import fastrpc
from hexrig_toolchain.targets import Target


@dataclass(frozen=True)
class Simulation:
    """The simulated DSP of this process, as `simulate_dsp` returns it.

    In a `with` block, a Halide error also carries the reason why the DSP failed.
    """

    _scratch: "tempfile.TemporaryDirectory[str]"
    _library: ctypes.CDLL

    def usage(self) -> DspUsage:
        """What has run since the last call of `simulate_dsp`."""
        return dsp_record.read_record(Path(self._scratch.name, dsp_record.FILE))

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error and "Hexagon" in str(error) and (reason := self._library.hexrig_offload_last_error()):
            error.add_note(reason.decode(errors="replace").strip())


def simulate_dsp(*, timeout: float = DEFAULT_DEADLINE_SECONDS) -> Simulation:
    """From now on, pipelines for `host-hvx` run their `.hexagon()` stages on the simulated DSP.

    `timeout` is the seconds that one call to the DSP may take. Calling this again starts the counts anew.
    """
    milliseconds = OffloadSettings(timeout).milliseconds
    simulation = _load()
    simulation._library.hexrig_offload_set_deadline(milliseconds)
    dsp_record.clear_record(Path(simulation._scratch.name, dsp_record.FILE))
    return simulation


@cache
def _load() -> Simulation:
    scratch = tempfile.TemporaryDirectory(prefix="hexrig-")
    folder = Path(scratch.name)
    fill_folder(folder, SimulatedDsp(Target.parse("host")), OffloadSettings())
    os.environ.update(library_path(first=str(folder)))
    # Once a library is loaded, its plain name finds it.
    ctypes.CDLL(str(folder / fastrpc.VENDOR_LIBRARY))
    library = ctypes.CDLL(str(folder / fastrpc.HOST_LIBRARY))
    library.hexrig_offload_last_error.restype = ctypes.c_char_p
    return Simulation(scratch, library)
