"""How the cells of a network's input or output buffer stand for the real values of its tensor."""

from dataclasses import dataclass

import numpy as np

from hexrig import Array
from hexrig_kernels.networks.graph.quantization import Quantization


@dataclass(frozen=True)
class Encoding:
    """The cell c stands for (c - zero) * scale. Floats stand for themselves."""

    dtype: str = "float32"
    scale: float = 1.0
    zero: int = 0

    @classmethod
    def of(cls, quantization: Quantization, dtype: str | None = None) -> "Encoding":
        """The cells that hold a quantised tensor's integers. A signed type of the same width moves the zero point."""
        dtype = dtype or quantization.dtype.name
        return cls(dtype, quantization.scale, quantization.zero + int(np.iinfo(dtype).min))

    @property
    def is_float(self) -> bool:
        """Whether the cells are float32."""
        return self.dtype == "float32"

    @property
    def is_short(self) -> bool:
        """Whether the cells are integers of up to 16 bits, as a quantised tensor's are."""
        return np.dtype(self.dtype).itemsize <= 2

    @property
    def quantization(self) -> Quantization:
        """How short integers are stored between layers, where all are unsigned."""
        limits = np.iinfo(self.dtype)
        return Quantization(self.scale, self.zero - int(limits.min), limits.bits)

    def encode(self, values: Array) -> Array:
        """Round real values to the nearest cells. Those beyond the type's range are clipped."""
        if self.is_float:
            return values
        limits, steps = np.iinfo(self.dtype), np.rint(np.asarray(values, np.float32) / np.float32(self.scale))
        return np.asarray(np.clip(steps + self.zero, limits.min, limits.max), self.dtype)

    def decode(self, cells: Array) -> Array:
        """The real values that these cells stand for."""
        return cells if self.is_float else (cells.astype(np.float32) - np.float32(self.zero)) * np.float32(self.scale)
