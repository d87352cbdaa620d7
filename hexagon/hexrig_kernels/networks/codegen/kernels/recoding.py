"""The kernel that turns the integers of a model's inputs and outputs into what the layers store, and back."""

from collections.abc import Sequence
from dataclasses import replace

import halide as hl
import numpy as np

from hexrig_kernels.machine import Machine
from hexrig_kernels.networks.codegen.kernels.base import TYPES, Kernel, Operand, sweep
from hexrig_kernels.networks.graph.encoding import Encoding

# Every whole number up to this is a float32, and fits an int32.
_LARGEST = 2**24


class Recode(Kernel, frozen=True):
    """Takes a list of cells. If neither side has floats, both have one scale. An int64 is seen as two int32."""

    source: Encoding
    result: Encoding

    def build(self, inputs: Sequence[Operand], output: Operand, machine: Machine) -> None:
        source, result, at = self.source, self.result, output.variables()
        cell = inputs[0].func[0, at[-1]] if source.dtype == "int64" else inputs[0].func[at[-1]]
        if result.is_float:
            value = hl.f32(hl.i32(cell) - source.zero) * hl.f32(source.scale)
        else:
            limits = np.iinfo(result.dtype)
            low, high = max(int(limits.min), -_LARGEST), min(int(limits.max), _LARGEST)
            if source.is_float:
                whole = hl.i32(hl.clamp(hl.round(cell / hl.f32(result.scale)) + result.zero, low, high))
            else:
                whole = hl.clamp(hl.i32(cell) + (result.zero - source.zero), low, high)
            value = hl.cast(TYPES.get(result.dtype, hl.Int(32)), whole)
            if source.is_short and result.is_short and source.quantization == result.quantization:
                # At most the sign differs, and this sum wraps round as it should.
                value = hl.cast(value.type(), cell) + hl.cast(value.type(), hl.i32(result.zero - source.zero))
        if result.dtype == "int64":
            value = hl.select(at[0] == 0, value, value >> 31)
        output.func[at] = value
        if result.dtype == "int64":
            output.func.bound(at[0], 0, 2).unroll(at[0])
        has_floats = source.is_float or result.is_float
        if has_floats and machine.offload:
            machine = replace(machine, hvx=False, offload=False, vector_bytes=16)
        sweep(replace(output, is_float=has_floats), at, machine, along=len(at) - 1)
