"""A pipeline's arguments, as its own metadata gives them."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np

from hexrig.protocol.report import Report
from hexrig_toolchain.errors import UsageError

MAX_DIMENSIONS = 32
MAX_ARGUMENTS = 6000
_HANDLE, _BFLOAT = 3, 4


class Kind(IntEnum):
    """Whether an argument is a scalar, an input buffer or an output buffer."""

    SCALAR = 0
    INPUT = 1
    OUTPUT = 2


@dataclass(frozen=True)
class Argument:
    """One argument of a pipeline: its name, its type, and the estimates and values that its generator declares."""

    name: str
    kind: Kind
    type_code: int
    type_bits: int
    dimensions: int
    estimates: dict[int, range] = field(default_factory=dict)  # by dimension
    scalars: dict[str, Any] = field(default_factory=dict)  # those of default, min, max and estimate that it has

    @property
    def is_handle(self) -> bool:
        """Whether its type is a pointer, as the user context's is."""
        return self.type_code == _HANDLE

    @property
    def dtype(self) -> np.dtype[Any]:
        """Its type, or that of its cells, as NumPy has it."""
        if self.type_code == _BFLOAT:
            import ml_dtypes

            bfloat: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
            return bfloat
        code: str = "?" if self.type_bits == 1 else f"<{'iufu'[self.type_code]}{self.type_bits // 8}"
        return np.dtype(code)


def read_signature(report: Report) -> list[Argument]:
    """Read the pipeline's arguments from the runner's answer to `Action.DESCRIBE`."""
    arguments = [
        Argument(name, Kind(kind), code, bits, dimensions)
        for name, (kind, code, bits, dimensions) in zip(report.texts("name"), report.rows("argument"), strict=True)
    ]
    if len(arguments) > MAX_ARGUMENTS or any(argument.dimensions > MAX_DIMENSIONS for argument in arguments):
        raise UsageError(f"A pipeline may have up to {MAX_ARGUMENTS} arguments of up to {MAX_DIMENSIONS} dimensions.")
    for index, dimension, start, extent in report.rows("estimate"):
        arguments[index].estimates[dimension] = range(start, start + extent)
    for role in ("default", "min", "max", "estimate"):
        for index, word in report.rows(f"scalar_{role}"):
            argument = arguments[index]
            argument.scalars[role] = np.frombuffer(np.int64(word).tobytes(), argument.dtype)[0]
    return arguments
