"""How a tensor's integers stand for real numbers."""

from dataclasses import dataclass, replace

import numpy as np

from hexrig import Array


@dataclass(frozen=True, eq=False)
class Quantization:
    """How a tensor's integers stand for real numbers. The integer q stands for (q - zero) * scale.

    With `gains`, each channel or part has a scale of its own. Only operators that ask for such tensors get them.
    """

    scale: float
    zero: int
    bits: int = 8  # or 16, for a wide tensor
    gains: Array | None = None  # shares of `scale`, at most 1; they have the tensor's rank, and broadcast

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Quantization):
            return NotImplemented
        return (self.zero, self.bits) == (other.zero, other.bits) and np.array_equal(self.scales, other.scales)

    def __hash__(self) -> int:
        return hash((self.zero, self.bits))

    @classmethod
    def of_scales(cls, scales: Array, zero: int, bits: int) -> "Quantization":
        """The quantisation with these scales, which broadcast against the tensor."""
        for axis in range(scales.ndim):
            first = scales.take([0], axis)
            scales = first if (scales == first).all() else scales
        scale = float(np.float32(scales.max()))
        return cls(scale, zero, bits, scales.astype(np.float64) / scale if scales.size > 1 else None)

    @classmethod
    def covering(cls, low: float, high: float, bits: int = 8) -> "Quantization":
        """The finest quantisation that reaches both ends and holds zero exactly."""
        low, high, top = min(low, 0.0), max(high, 0.0), 2**bits - 1
        if high - low < 1e-30:
            return cls(1 / top, 0, bits)
        zero = min(max(round(top * low / (low - high)), int(low < 0)), top - int(high > 0))
        return cls(float(np.float32(max(-low / max(zero, 1), high / max(top - zero, 1)))), zero, bits)

    @property
    def is_wide(self) -> bool:
        """Whether the integers have 16 bits."""
        return self.bits > 8

    @property
    def is_plain(self) -> bool:
        """Whether it has bytes with one scale, which every operator takes."""
        return not self.is_wide and self.gains is None

    @property
    def scales(self) -> Array:
        """The scale of each value, in float32. They broadcast against the tensor."""
        return np.asarray(self.scale if self.gains is None else self.scale * self.gains, np.float32)

    @property
    def top(self) -> int:
        """The largest integer."""
        return (1 << self.bits) - 1

    @property
    def dtype(self) -> np.dtype[np.unsignedinteger]:
        """The type in which the integers are stored."""
        return np.dtype(np.uint16 if self.is_wide else np.uint8)

    @property
    def integers(self) -> Array:
        """Every integer of that type, in order."""
        return np.arange(self.top + 1)

    @property
    def limits(self) -> tuple[float, float]:
        """The lowest and the highest real number that can be held, with a gain of 1."""
        return -self.zero * self.scale, (self.top - self.zero) * self.scale

    def at_least(self, scale: float) -> "Quantization":
        """This quantisation, made coarser if its scale is below the one given."""
        return self if self.scale >= scale else replace(self, scale=float(np.float32(scale)))

    def quantize(self, values: Array | float) -> Array:
        """Round real numbers to the nearest integers. Those beyond the limits are clipped."""
        rounded = np.rint(np.asarray(values, np.float32) / self.scales)
        return np.asarray(np.clip(rounded + self.zero, 0, self.top), self.dtype)

    def clamp(self, low: float, high: float) -> tuple[int, int]:
        """A clamp of real values, as integers."""
        return int(self.quantize(low).min()), int(self.quantize(high).max())

    def dequantize(self, values: Array) -> Array:
        """The real numbers that these integers stand for."""
        return np.asarray((values.astype(np.float32) - np.float32(self.zero)) * self.scales)
