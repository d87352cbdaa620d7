"""The shape of a uint8 tensor, and the variables that index one."""

from dataclasses import dataclass

import halide as hl

from hexrig_kernels.window import Window, require_addressable, require_at_least

Tensor = hl.Func | hl.ImageParam  # indexed (channel, x, y, batch), and stored densely

position, channel, x, y, batch = hl.vars("position channel x y batch")


@dataclass(frozen=True)
class Shape:
    """The size of a uint8 tensor. Its channels are adjacent in memory."""

    channels: int
    width: int
    height: int
    batch: int = 1

    def __post_init__(self) -> None:
        require_at_least(1, channels=self.channels, width=self.width, height=self.height, batch=self.batch)
        require_addressable(tensor=self.size)

    @property
    def extents(self) -> tuple[int, int, int, int]:
        """The four sizes in Halide's order. Reversed, they are the shape of the NumPy array."""
        return self.channels, self.width, self.height, self.batch

    @property
    def row(self) -> int:
        """The bytes in one row of one image."""
        return self.channels * self.width

    @property
    def pixels(self) -> int:
        """The pixels in all images together."""
        return self.width * self.height * self.batch

    @property
    def size(self) -> int:
        """The bytes in the whole tensor."""
        return self.row * self.height * self.batch

    def after(self, window: Window) -> "Shape":
        """The shape with one pixel for each place of the window."""
        return Shape(self.channels, *window.outputs(self.width, self.height), self.batch)

    def keep(self, func: hl.Func) -> None:
        """Store one operator's whole output densely, for the next to read."""
        func.compute_root()
        for variable, extent in zip(func.args(), self.extents, strict=True):
            func.bound(variable, 0, extent)

    def locate(self, along_row: hl.Expr, *, overshoot: bool = False) -> tuple[hl.Expr, hl.Expr]:
        """The channel and x of a position in a row."""
        # `likely` hides the sum from the simplifier until it has seen that the two halves form one address.
        # The promise lets a vector run past the row, as Halide's own loads of part of an HVX vector do.
        whole = hl.likely(along_row)
        whole = hl.unsafe_promise_clamped(whole, 0, self.row - 1) if overshoot else whole
        return whole % self.channels, whole / self.channels
