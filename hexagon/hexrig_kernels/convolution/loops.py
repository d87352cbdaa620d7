"""The loops over a convolution's output."""

import halide as hl

from hexrig_kernels.convolution.stores import Stores
from hexrig_kernels.convolution.tasks import Tasks
from hexrig_kernels.machine import ceil_div


class Loops:
    """The loops that store the output, by name. They are made in order, since Halide cannot reorder a scatter."""

    def __init__(self, stores: Stores, tasks: Tasks) -> None:
        tiling = stores.tiling
        extents = {"lane": stores.size, "store": stores.per_run, "run": stores.runs}
        inner = ["tile"] if tasks.by_block else ["tile", "block"] if tiling.unrolled else ["block", "tile"]
        extents |= {name: tiling.tiles if name == "tile" else tiling.blocks for name in inner} | {"row": tasks.rows}
        self.innermost = inner[0]
        extents |= {"strip": ceil_div(tiling.rows, tasks.rows), "image": tiling.images}
        extents |= {"block": tiling.blocks, "whole": 1}
        domain = hl.RDom([(0, extent) for extent in extents.values()], "out")
        self._loops = {name: domain[index] for index, name in enumerate(extents)} | {"task": hl.RVar("task")}
        self.row = self["strip"] * tasks.rows + self["row"]
        if tiling.rows % tasks.rows:
            domain.where(self.row < tiling.rows)
            self.row = hl.min(self.row, tiling.rows - 1)

    def __getitem__(self, name: str) -> hl.RVar:
        return self._loops[name]
