"""An ONNX model as a graph, or the list of everything in it that cannot run."""

import math
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from hexrig import Array, UsageError
from hexrig_kernels.networks import ops
from hexrig_kernels.networks.frontends.onnx.files import OnnxFile
from hexrig_kernels.networks.frontends.onnx.protos import MOVES, ONNX_DOMAINS, attributes_of, declared_shape
from hexrig_kernels.networks.graph.graph import Graph, Shape, Tensor
from hexrig_kernels.networks.ops.shared.onnx_node import Node, Reader, UnsupportedError, Values

_NEVER_CONSTANT = ("Random", "Bernoulli", "Multinomial", "If", "Loop", "Scan")
# Shape inference reads the values of inputs such as axes and pads, which are never longer than this.
_SHAPE_VALUES = 64
# The types of the inputs that may serve as shapes, axes and switches.
_SETTINGS = (TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL)
_INFERENCE_ERRORS = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError)


def import_graph(model: OnnxFile, shapes: Mapping[str, Shape], fixed: Mapping[str, Array]) -> Graph:
    """Make the graph for inputs of these shapes, with its buffers under their ONNX names.

    `fixed` has the values of inputs that are the same in every call. Those may serve as weights or as shapes.
    """
    return _Importer(model, shapes, fixed).run().finish()


def require_supported(model: OnnxFile) -> None:
    """Refuse what can be refused before the inputs' shapes are known."""
    _Importer(model, {}, {}).run()


def refusal(model: str, problems: Mapping[str, list[str]], *more: str) -> UsageError:
    """Make the error that lists each problem with the nodes that have it."""
    lines = [f"{problem} ({_some(nodes)})" for problem, nodes in problems.items()]
    return UsageError("\n  ".join([f"{model} has what hexrig cannot run:", *lines, *more]))


class _Importer:
    """Goes on past a node that it refuses. What depends on that node's shape is still checked by name and attribute."""

    def __init__(self, model: OnnxFile, shapes: Mapping[str, Shape], fixed: Mapping[str, Array]) -> None:
        self.model = model
        self.values = Values(fixed_inputs=dict(fixed))
        self.problems: dict[str, list[str]] = defaultdict(list)  # with the nodes that have them
        self.element_types: dict[str, int] = {}
        self.unknown_constants: set[str] = set()
        self.inputs: dict[str, str] = {}
        graph = model.proto.graph
        self.outputs = [value.name for value in graph.output]
        self.read = {name for node in graph.node for name in node.input}.union(self.outputs)
        self.values.constants.update({tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer})
        for name, kind in model.inputs.items():
            element = kind.tensor_type.elem_type
            wanted = model.described_inputs[name]
            if not wanted.is_activation and name in fixed and element in _SETTINGS:
                self.values.constants[name] = fixed[name]
            elif not wanted.is_activation:
                type_name = TensorProto.DataType.Name(element).lower() if element else "not a tensor"
                self.problems[f"an input that is {type_name}, not float32"].append(name)
            elif name in shapes and not model.conversion_failure:
                self.inputs[name] = self.values.tensors[name] = self.values.builder.tensor(name, shapes[name])
                if wanted.encoding:
                    self.element_types[name], self.values.integers[name] = element, wanted.encoding
                    is_exact = (wanted.encoding.scale, wanted.encoding.zero) == (1, 0)
                    self.values.builder.tensors[name] = Tensor(shapes[name], wanted.stored, is_exact=is_exact)
                    self.values.fixed_inputs.pop(name, None)

    def run(self) -> "_Importer":
        for node in self.model.proto.graph.node:
            self._add(node)
        for name in filter(self._is_known, self.outputs):
            is_computed = self._element(name) == TensorProto.FLOAT or name in self.values.integers
            if not is_computed or not math.prod(self.values.shape(name)):
                self.problems["an output that is empty, or is neither float32 nor integers that vary"].append(name)
        if self.problems or self.model.conversion_failure:
            raise refusal(self.model.name, self.problems, *filter(None, [self.model.conversion_failure]))
        return self

    def _add(self, node: onnx.NodeProto) -> None:
        label = node.name or next(iter(node.output), "")
        try:
            if self._is_constant(node):
                self._fold(node)
            else:
                self._convert(node, label)
        except (UnsupportedError, UsageError, *_INFERENCE_ERRORS) as why:
            self.problems[f"{node.op_type}: {str(why).splitlines()[0]}"].append(label)

    def _is_known(self, name: str) -> bool:
        return not name or name in self.values.constants or name in self.values.tensors

    def _is_constant(self, node: onnx.NodeProto) -> bool:
        if node.domain not in ONNX_DOMAINS or node.op_type.startswith(_NEVER_CONSTANT):
            return False
        constant = (not name or name in self.values.constants or name in self.unknown_constants for name in node.input)
        return node.op_type in ("Shape", "Size") or all(constant)

    def _fold(self, node: onnx.NodeProto) -> None:
        from onnx.reference import ReferenceEvaluator

        values = self.values
        self.unknown_constants.update(node.output)
        if not all(map(self._is_known, node.input)):
            return
        # Shape and Size read no values, so a view of one zero stands for a tensor.
        operands = {
            name: values.constants.get(name, np.broadcast_to(np.float32(0), values.shape(name)))
            for name in filter(None, node.input)
        }
        try:
            results = ReferenceEvaluator(node, opsets={node.domain: self.model.opset}).run(None, operands)
        except (RuntimeError, ValueError, TypeError, IndexError) as error:
            raise UnsupportedError(f"its constant value cannot be computed: {error}") from None
        values.constants.update(zip(node.output, map(np.asarray, results), strict=False))
        if node.op_type == "DequantizeLinear":
            self._note_scales(node, *operands.values())

    def _note_scales(self, node: onnx.NodeProto, integers: Array, scales: Array, *_: Array) -> None:
        if scales.ndim <= 1 <= integers.ndim:
            shape = [1] * integers.ndim
            shape[attributes_of(node).get("axis", 1) if scales.size > 1 else 0] = scales.size
            self.values.scales[node.output[0]] = scales.reshape(shape)

    def _convert(self, node: onnx.NodeProto, label: str) -> None:
        reader: Reader | None = ops.readers("ONNX").get(node.op_type) if node.domain in ONNX_DOMAINS else None
        if reader is None:
            self.problems[f"the operator {node.domain}{'.' if node.domain else ''}{node.op_type}"].append(label)
            self._stand_in_for(node)
            return
        attributes = attributes_of(node)
        used = [index for index, name in enumerate(node.output) if not index or (name and name in self.read)]
        faults = [f"its output {index}" for index in used[1:] if not reader.reads_every_output]
        for name, value in attributes.items():
            allowed = reader.attributes.get(name, None if self._is_older_form(node, name) else [])
            if allowed is not None and value not in allowed:
                faults.append(f"the attribute {name}={value}")
        for fault in faults:
            self.problems[f"{node.op_type}: {fault}"].append(label)
        self._stand_in_for(node)
        if faults or self.model.conversion_failure or not all(map(self._is_known, node.input)):
            return
        shapes = self._output_shapes(node, used[-1] + 1)
        for index in used:
            output = node.output[index]
            view = Node(label, list(node.input), output, attributes, shapes[index], self.values, shapes[:index])
            if (result := reader.read(view)) not in self.values.builder.tensors:
                raise UnsupportedError("its reader does not return the name of its result")
            self.values.tensors[output] = result
        if not reader.takes_integers:
            self._keep_integers(node)

    def _is_older_form(self, node: onnx.NodeProto, attribute: str) -> bool:
        """In a model that could not be converted, an attribute that a later opset made an input is no fault."""
        failed = self.model.conversion_failure is not None
        return failed and attribute in onnx.defs.get_schema(node.op_type, self.model.opset).attributes

    def _keep_integers(self, node: onnx.NodeProto) -> None:
        sources = node.input[: len(node.input) if node.op_type == "Concat" or node.op_type not in MOVES else 1]
        stored = {self.values.integers.get(name) for name in sources}
        if not any(stored):
            return
        if node.op_type not in MOVES or len(stored) > 1:
            raise UnsupportedError("it computes on integers, with no DequantizeLinear or Cast before it")
        self.values.integers.update(dict.fromkeys(node.output, self.values.integers[node.input[0]]))

    def _stand_in_for(self, node: onnx.NodeProto) -> None:
        """Where the shape of a node's result can be told, the nodes after it are checked in full even if it fails."""
        if all(map(self._is_known, node.input)):
            with suppress(UnsupportedError, *_INFERENCE_ERRORS, onnx.defs.SchemaError):
                self.values.tensors[node.output[0]] = self.values.builder.tensor("?", self._output_shapes(node, 1)[0])

    def _output_shapes(self, node: onnx.NodeProto, count: int) -> list[Shape]:
        names, constants = list(filter(None, node.input)), self.values.fixed_inputs | self.values.constants
        types = {name: helper.make_tensor_type_proto(self._element(name), self.values.shape(name)) for name in names}
        small = [name for name in names if name in constants and constants[name].size <= _SHAPE_VALUES]
        data = {name: numpy_helper.from_array(constants[name]) for name in small}
        schema = onnx.defs.get_schema(node.op_type, self.model.opset, node.domain.removeprefix("ai.onnx"))
        kinds, shapes = onnx.shape_inference.infer_node_outputs(schema, node, types, data), []
        for name in node.output[:count]:
            kind = kinds.get(name, onnx.TypeProto())
            shape = declared_shape(kind)
            if shape is None or None in shape:
                raise UnsupportedError("its result is empty, or its shape depends on the data")
            self.element_types[name] = kind.tensor_type.elem_type
            shapes.append(tuple(filter(None, shape)))
        return shapes

    def _element(self, name: str) -> int:
        if name in self.values.constants:
            return helper.np_dtype_to_tensor_dtype(self.values.constants[name].dtype)
        return self.element_types.get(name, TensorProto.FLOAT)

    def finish(self) -> Graph:
        if missing := [name for name in self.outputs if not self._is_known(name)]:
            raise UsageError(
                f"No nodes of {self.model.name}, taken in order, lead from its inputs to {_some(missing)}."
            )
        graph = self.values.builder.finish(self.inputs, {name: self.values.tensor(name) for name in self.outputs})
        used = {*graph.outputs.values(), *(name for layer in graph.layers for name in layer.inputs)}
        tensors = dict(graph.tensors)
        for name, tensor in graph.outputs.items():
            if (stored := self.values.integers.get(name)) and stored.is_short and not tensors[tensor].quantization:
                is_exact = not graph.prescribes_quantization
                tensors[tensor] = Tensor(tensors[tensor].shape, stored.quantization, is_exact=is_exact)
        return replace(
            graph, tensors=tensors, inputs={name: tensor for name, tensor in self.inputs.items() if tensor in used}
        )


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
