"""The pipeline that a caller sees: it checks the buffers and hands them to the network's driver."""

import json
import math
from typing import Any

import halide as hl

from hexrig_kernels.machine import require_dense


@hl.generator(name="network")
class Network:
    """`signature` has the driver's name, each buffer's NumPy shape, and where each output starts among the results."""

    signature = hl.GeneratorParam("{}")

    def configure(self: Any) -> None:
        signature = json.loads(self.signature)
        for name, shape in signature["inputs"].items():
            self.add_input(name, hl.InputBuffer(hl.UInt(8) if signature["quantized"] else hl.Float(32), len(shape)))
        self.add_input("weights", hl.InputBuffer(hl.UInt(8), 1))
        for name, shape in signature["outputs"].items():
            self.add_output(name, hl.OutputBuffer(hl.Float(32), len(shape)))

    def generate(self: Any) -> None:
        signature = json.loads(self.signature)
        inputs = {**signature["inputs"], "weights": [signature["weight_bytes"]]}
        for name, shape in inputs.items():
            require_dense(getattr(self, name), shape[::-1])
        outputs = [(getattr(self, name), shape[::-1]) for name, shape in signature["outputs"].items()]
        arguments = [getattr(self, name) for name in inputs]
        if len(outputs) == 1:
            outputs[0][0].define_extern(signature["function"], arguments, hl.Float(32), len(outputs[0][1]))
        else:
            _share_out(signature, arguments, outputs)
        for func, extents in outputs:
            require_dense(func.output_buffer(), extents)


def _share_out(signature: dict[str, Any], arguments: list[Any], outputs: list[tuple[hl.Func, list[int]]]) -> None:
    """An extern stage has one shape, so several outputs come end to end and are copied apart."""
    results, index = hl.Func("results"), hl.Var("index")
    results.define_extern(signature["function"], arguments, hl.Float(32), [index])
    # Halide aligns a CPU's buffers for that CPU's vectors, and the layers want HVX's alignment everywhere.
    results.compute_root().store_in(hl.MemoryType.Heap)
    for (func, extents), start in zip(outputs, signature["starts"], strict=True):
        at = [hl.Var() for _ in extents]
        func[at] = results[start + sum(variable * math.prod(extents[:d]) for d, variable in enumerate(at))]
