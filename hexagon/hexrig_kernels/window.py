"""The geometry of a sliding window, and the checks of an operator's arguments."""

from dataclasses import dataclass
from typing import Any

import hexrig

# Halide indexes a buffer with 32 bits, and the kernels compute addresses a little past its ends.
MAX_TENSOR_BYTES = 2**30


def require_at_least(minimum: int, **values: int) -> None:
    """Refuse, by its name, any value that is below `minimum`."""
    for name, value in values.items():
        if value < minimum:
            raise hexrig.UsageError(f"{name} must be at least {minimum}, not {value}.")


def require_bytes(**values: int) -> None:
    """Refuse, by its name, any value that does not fit a uint8."""
    for name, value in values.items():
        if not 0 <= value <= 255:
            raise hexrig.UsageError(f"{name} must be from 0 to 255, not {value}.")


def require_addressable(**sizes: int) -> None:
    """Refuse, by its name, any tensor with more bytes than a kernel can address."""
    for name, size in sizes.items():
        if size > MAX_TENSOR_BYTES:
            raise hexrig.UsageError(f"The {name} would hold {size:,} bytes; the most is {MAX_TENSOR_BYTES:,}.")


@dataclass(frozen=True)
class Axis:
    """A window along one axis. `before` and `after` are its padding."""

    filter: int = 1
    stride: int = 1
    before: int = 0
    after: int = 0
    dilation: int = 1
    unread: int = 0
    """Pixels at the end of the input that are there only to align its rows."""

    def __post_init__(self) -> None:
        require_at_least(1, filter=self.filter, stride=self.stride, dilation=self.dilation)
        require_at_least(0, pad=min(self.before, self.after))

    @property
    def span(self) -> int:
        """How many input pixels lie from the first tap to the last, with the dilation."""
        return (self.filter - 1) * self.dilation + 1

    def outputs(self, extent: int, name: str = "extent") -> int:
        """How many windows fit along an input of this extent."""
        require_at_least(1, **{name: extent})
        padded = self.before + extent - self.unread + self.after
        if padded < self.span:
            raise hexrig.UsageError(
                f"The filter spans {self.span}, but the {name} is {extent} ({padded} with padding). "
                "Use a smaller filter or more padding."
            )
        return (padded - self.span) // self.stride + 1

    def source(self, output: Any, tap: Any) -> Any:
        """The input coordinate under one tap of one window, for integers, arrays and Exprs alike."""
        return output * self.stride + tap * self.dilation - self.before

    def reach(self, outputs: int) -> int:
        """How much of the padded input this many neighbouring windows cover."""
        return (outputs - 1) * self.stride + self.span


@dataclass(frozen=True)
class Window:
    """A filter that slides over an image. Each place at which it reads a pixel is a tap."""

    x: Axis = Axis()
    y: Axis = Axis()

    @classmethod
    def square(cls, filter: int, stride: int = 1, pad: int = 0, dilation: int = 1) -> "Window":
        """A window that is the same along both axes, and padded alike on every side."""
        axis = Axis(filter, stride, pad, pad, dilation)
        return cls(axis, axis)

    @property
    def taps(self) -> int:
        """How many pixels one window reads."""
        return self.x.filter * self.y.filter

    def outputs(self, width: int, height: int) -> tuple[int, int]:
        """The output's width and height."""
        return self.x.outputs(width, "width"), self.y.outputs(height, "height")
