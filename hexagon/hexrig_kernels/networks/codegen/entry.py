"""The pipeline that a caller sees: it checks the buffers and hands them to the network's driver."""

import json
import keyword
import re
from collections.abc import Iterable
from typing import Any

import halide as hl

from hexrig_kernels.machine import require_dense
from hexrig_kernels.networks.codegen.kernels.base import TYPES

_TYPES = {**TYPES, "int64": hl.Int(64)}
# Halide gives these names to its own values, and makes way for an output but not for an input.
_TEMPORARY = re.compile(r"t\d+")


@hl.generator(name="network")
class Network:
    """`signature` has the driver's name, and each buffer's NumPy shape and type."""

    signature = hl.GeneratorParam("{}")

    def configure(self: Any) -> None:
        signature = json.loads(self.signature)
        for name, shape in signature["inputs"].items():
            self.add_input(name, hl.InputBuffer(_TYPES[signature["types"][name]], len(shape)))
        self.add_input("weights", hl.InputBuffer(hl.UInt(8), 1))
        for name, shape in signature["outputs"].items():
            self.add_output(name, hl.OutputBuffer(_TYPES[signature["types"][name]], len(shape)))

    def generate(self: Any) -> None:
        signature = json.loads(self.signature)
        inputs = {**signature["inputs"], "weights": [signature["weight_bytes"]]}
        for name, shape in inputs.items():
            require_dense(getattr(self, name), shape[::-1])
        outputs = [(getattr(self, name), shape[::-1]) for name, shape in signature["outputs"].items()]
        # An extern stage has one output, so the driver is handed the others as arguments, and Halide leaves them alone.
        *others, (last, extents) = outputs
        types = [_TYPES[signature["types"][name]] for name in signature["outputs"]]
        for (func, shape), kind in zip(others, types, strict=False):
            func[[hl.Var() for _ in shape]] = hl.undef(kind)
        arguments = [*(getattr(self, name) for name in inputs), *(func.output_buffer() for func, _ in others)]
        last.define_extern(signature["function"], arguments, types[-1], len(extents))
        for func, extents in outputs:
            require_dense(func.output_buffer(), extents)


def buffer_names(names: Iterable[str], role: str, taken: Iterable[str] = ()) -> dict[str, str]:
    """Give each of a model's inputs or outputs a name that Halide accepts, as near to its own as can be."""
    used, chosen = {"weights", "generator_params", *dir(Network), *taken}, dict[str, str]()
    for name in names:
        plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
        candidate = plain if plain[:1].isalpha() else f"{role}_{plain}".strip("_")
        while (
            candidate in used or keyword.iskeyword(candidate) or (role == "input" and _TEMPORARY.fullmatch(candidate))
        ):
            candidate = f"{candidate}_{role}"
        used.add(chosen.setdefault(name, candidate))
    return chosen
