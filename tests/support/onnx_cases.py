"""ONNX's own node tests, for the operators that hexrig supports."""

import warnings
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module

import numpy as np
import onnx
from onnx.backend.test.case import node as node_cases

import hexrig
from hexrig_kernels.networks.onnx_binding import bind
from hexrig_kernels.networks.onnx_files import upgrade
from hexrig_kernels.networks.onnx_model import onnx_model
from hexrig_kernels.networks.onnx_operators import CONVERTERS

OPERATORS = {*CONVERTERS, "Constant"} - {"QuantizeLinear", "DequantizeLinear"}
MODULES = {"BatchNormalization": "batch_normalization"}


@dataclass
class Case:
    name: str
    operator: str
    proto: onnx.ModelProto
    inputs: dict
    expected: list
    relative: float
    absolute: float

    @property
    def model(self):
        copy = onnx.ModelProto()
        copy.CopyFrom(self.proto)
        return upgrade(self.name, copy)

    def bind(self):
        return bind(self.model, {name: value[None] for name, value in self.inputs.items()})

    def run(self, target):
        arguments = {"precision": "float32", **self.inputs}
        run = hexrig.run(partial(onnx_model, self.model), arguments, target=target, iterations=1)
        assert run.result.status == "passed", run.result.error
        return list(run.outputs.values())

    def check(self, outputs):
        for actual, expected in zip(outputs, self.expected, strict=True):
            np.testing.assert_allclose(actual, expected, self.relative, self.absolute, strict=True)


@cache
def cases():
    """Importing an operator's module makes its cases. Importing them all would take a minute."""
    with warnings.catch_warnings(action="ignore"):
        for operator in sorted(OPERATORS):
            import_module(f"{node_cases.__name__}.{MODULES.get(operator, operator.lower())}")
    return [_case(test) for test in node_cases._NodeTestCases if "_expanded" not in test.name]


def _case(test):
    (inputs, expected), graph = test.data_sets[0], test.model.graph
    given = {value.name: data for value, data in zip(graph.input, inputs, strict=True)}
    arrays = {name: np.asarray(data) for name, data in given.items() if isinstance(data, np.ndarray | np.generic)}
    return Case(test.name, graph.node[0].op_type, test.model, arrays, expected, test.rtol, test.atol)
