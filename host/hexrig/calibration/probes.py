"""Which runs are timed, and which figure each of them decides."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hexrig.model.workload import Workload
from hexrig.timing.cores import Core

_KERNELS = Path(__file__).with_name("kernels.py")
_LANES, _ROWS_IN_A_KIB, _ROW_MULTIPLE = 32, 8, 32
# This many rows take tens of microseconds at least, which any timer resolves.
_ENOUGH_ROWS = 1 << 14
_STENCILS = ("sum", "weighted")


@dataclass(frozen=True)
class Probe:
    """One run of a kernel of kernels.py."""

    kind: str
    kib: int  # of data, over all tasks
    tasks: int = 1
    repeats: bool = True  # a short one goes over its data again and again

    @property
    def workload(self) -> Workload:
        """The generator with its data."""
        rows = max(self.kib * _ROWS_IN_A_KIB // self.tasks // _ROW_MULTIPLE, 1) * _ROW_MULTIPLE
        data = np.zeros((self.tasks, rows, _LANES), np.int32)
        if self.kind in _STENCILS:
            extents = (_LANES, rows - 2, self.tasks)
            return Workload(f"{_KERNELS}:stencil", {"kind": self.kind}, {"data": data}, {"output": extents})
        passes = max(_ENOUGH_ROWS // (rows * self.tasks), 1) if self.repeats else 1
        inputs = {"data": data, "rows": rows, "passes": passes}
        return Workload(f"{_KERNELS}:reduction", {"kind": self.kind}, inputs, {"output": (_LANES, self.tasks)})  # type: ignore[arg-type]

    def __str__(self) -> str:
        return f"{self.kind}, {self.kib:,} KiB, {self.tasks} task{'s' * (self.tasks > 1)}"


# It waits for nothing but its own results, so its time gives the clock.
CLOCK_PROBE = Probe("arithmetic", 4)


def choices(core: Core) -> dict[str, tuple[list[float], list[Probe]]]:
    """The figures that have only a few likely values, each with those and with the runs that tell them apart."""
    l2, units = int(core.figures["l2_kib"]), int(core.figures["hvx_units"])
    return {
        "hvx_units": ([*range(units, 0, -1)], [Probe("arithmetic", 48, 12)]),
        "l2_kib": ([l2, l2 // 2, l2 // 4], [Probe("scalars", l2 * 3 // 8), Probe("scalars", l2 * 3 // 4)]),
    }


def deciding_probes(core: Core) -> dict[str, Probe]:
    """The other figures that are fitted, each with the run that depends on it most. Each needs those before it."""
    l2, tasks = int(core.figures["l2_kib"]), int(core.figures["hvx_units"])
    in_l2, past_l2, in_ddr = l2 // 8, l2 * 2, max(int(core.figures["system_cache_kib"]), l2) * 5
    return {
        "store_to_load_cycles": Probe("stored", 4),
        "l1_miss_cycles": Probe("scalars", in_l2),
        "system_cache_latency_ns": Probe("scalars", past_l2),
        "ddr_latency_ns": Probe("scalars", in_ddr),
        "miss_slots": Probe("vectors", in_ddr),
        "wake_ns": Probe("arithmetic", 4 * tasks, tasks, repeats=False),
        "task_cycles": Probe("arithmetic", 1024, 256, repeats=False),
        "l2_cycles_per_vector": Probe("vectors", in_l2, tasks),
        "system_cache_gb_per_s": Probe("prefetched", past_l2, tasks),
        "ddr_gb_per_s": Probe("prefetched", in_ddr, tasks),
        "l2fetch_slots": Probe("prefetched", in_ddr),
    }


def held_out_probes(core: Core) -> list[Probe]:
    """Runs of other kernels, which show how far the fitted core can be trusted."""
    l2, tasks = int(core.figures["l2_kib"]), 2 * int(core.figures["hvx_units"])
    return [Probe(kind, kib, count) for kind in _STENCILS for kib in (l2 // 8, l2 * 4) for count in (1, tasks)]
