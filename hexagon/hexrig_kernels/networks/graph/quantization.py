"""How a tensor's integers stand for real numbers."""

from dataclasses import dataclass, replace

import numpy as np

from hexrig import Array


@dataclass(frozen=True)
class Quantization:
    """How a tensor's integers stand for real numbers. The integer q stands for (q - zero) * scale."""

    scale: float
    zero: int
    bits: int = 8  # or 16, for a wide tensor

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
        """The lowest and the highest real number that can be held."""
        return -self.zero * self.scale, (self.top - self.zero) * self.scale

    def at_least(self, scale: float) -> "Quantization":
        """This quantisation, made coarser if its scale is below the one given."""
        return self if self.scale >= scale else replace(self, scale=float(np.float32(scale)))

    def quantize(self, values: Array | float) -> Array:
        """Round real numbers to the nearest integers. Those beyond the limits are clipped."""
        rounded = np.rint(np.asarray(values, np.float32) / np.float32(self.scale))
        return np.asarray(np.clip(rounded + self.zero, 0, self.top), self.dtype)

    def dequantize(self, values: Array) -> Array:
        """The real numbers that these integers stand for."""
        return (values.astype(np.float32) - np.float32(self.zero)) * np.float32(self.scale)
