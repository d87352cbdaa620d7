"""The generator behind a `hexrig.CFunction`: a pipeline that is one call of that function."""

import json
from typing import Any

import halide as hl
import numpy as np


def _halide_type(name: str) -> Any:
    dtype = np.dtype(name)
    return (
        hl.Bool() if dtype.kind == "b" else {"i": hl.Int, "u": hl.UInt, "f": hl.Float}[dtype.kind](8 * dtype.itemsize)
    )


@hl.generator(name="c_function")
class Call:
    """A generator that passes its inputs to a C function, whose output is its own."""

    # JSON. Each argument has a name, a NumPy type and its dimensions, which are null for a scalar. The output is last.
    c_arguments = hl.GeneratorParam("")

    def configure(self: Any) -> None:
        *inputs, output = json.loads(self.c_arguments)
        for name, dtype, dimensions in inputs:
            kind = _halide_type(dtype)
            self.add_input(name, hl.InputScalar(kind) if dimensions is None else hl.InputBuffer(kind, dimensions))
        self.add_output(output[0], hl.OutputBuffer(_halide_type(output[1]), output[2]))

    def generate(self: Any) -> None:
        *inputs, (name, dtype, dimensions) = json.loads(self.c_arguments)
        passed = [hl.ExternFuncArgument(getattr(self, each)) for each, _, _ in inputs]
        getattr(self, name).define_extern(
            "hexrig_c_function", passed, _halide_type(dtype), dimensions, hl.NameMangling.C
        )
