"""ONNX's own node tests, for the operators that hexrig supports."""

import pkgutil
import warnings
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module

import numpy as np
import onnx
from onnx.backend.test.case import node as node_cases

import hexrig
from hexrig_kernels.networks import ops
from hexrig_kernels.networks.frontends.onnx.model import onnx_model
from support.onnx_models import bound, imported

OPERATORS = {*ops.readers("ONNX"), "Constant"} - {"QuantizeLinear", "DequantizeLinear"}


@dataclass
class Case:
    name: str
    operator: str
    proto: onnx.ModelProto
    inputs: dict
    expected: list
    relative: float
    absolute: float

    def bind(self):
        return bound(self.proto, **self.inputs)

    def run(self, target):
        arguments = {"precision": "float32", **self.inputs}
        run = hexrig.run(partial(onnx_model, imported(self.proto)), arguments, target=target, iterations=1)
        assert run.result.status == "passed", run.result.error
        return list(run.outputs.values())

    def check(self, outputs):
        for actual, expected in zip(outputs, self.expected, strict=True):
            np.testing.assert_allclose(actual, expected, self.relative, self.absolute, strict=True)


@cache
def cases():
    """Importing an operator's module makes its cases. Importing them all would take a minute."""
    wanted = {operator.lower() for operator in OPERATORS}
    with warnings.catch_warnings(action="ignore"):
        for module in pkgutil.iter_modules(node_cases.__path__):
            if module.name.replace("_", "") in wanted:
                import_module(f"{node_cases.__name__}.{module.name}")
    return [_case(test) for test in node_cases._NodeTestCases if "_expanded" not in test.name]


def _case(test):
    (inputs, expected), graph = test.data_sets[0], test.model.graph
    given = {value.name: data for value, data in zip(graph.input, inputs, strict=True)}
    arrays = {name: np.asarray(data) for name, data in given.items() if isinstance(data, np.ndarray | np.generic)}
    return Case(test.name, graph.node[0].op_type, test.model, arrays, expected, test.rtol, test.atol)
