"""The loops over a convolution's output."""

import halide as hl

from hexrig_kernels.convolution.stretches import Stretches
from hexrig_kernels.convolution.tasks import Tasks
from hexrig_kernels.machine import ceil_div


class Loops:
    """Halide does not reorder the loops of a scatter, so they are declared in their order."""

    def __init__(self, stretches: Stretches, tasks: Tasks) -> None:
        tiling = stretches.tiling
        extents = {"lane": stretches.piece, "piece": stretches.pieces, "stretch": stretches.count}
        extents |= {} if tasks.by_block else {"block": tiling.blocks}
        extents |= {"tile": tiling.tiles, "row": tasks.rows}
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
