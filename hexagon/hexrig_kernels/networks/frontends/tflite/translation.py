"""A TensorFlow Lite model as an ONNX model, or the list of everything in it that cannot run."""

from collections import defaultdict

import numpy as np
import onnx
from onnx import helper

from hexrig_kernels.networks.frontends.onnx.files import CONVERTED_OPSET
from hexrig_kernels.networks.frontends.onnx.importer import refusal
from hexrig_kernels.networks.frontends.onnx.protos import Writer
from hexrig_kernels.networks.frontends.tflite.files import Operation, Tensor, TfliteFile
from hexrig_kernels.networks.frontends.tflite.operators import OPERATORS, with_activation
from hexrig_kernels.networks.frontends.tflite.steps import Step, Values
from hexrig_kernels.networks.ops.shared.onnx_node import UnsupportedError

_ACTIVATION_TYPES = ("float32", "int8", "uint8", "int16", "int32", "int64")
# What options or shapes that do not fit their operator raise.
_MISFITS = (AttributeError, IndexError, ValueError, ZeroDivisionError, OverflowError)


def translate(file: TfliteFile) -> onnx.ModelProto:
    """Quantised tensors become QDQ pairs. Inputs and outputs keep their names, their types and their NHWC shapes."""
    proto = helper.make_model(onnx.GraphProto(), opset_imports=[helper.make_opsetid("", CONVERTED_OPSET)])
    writer, problems = Writer(proto.graph), defaultdict[str, list[str]](list)
    values = Values(writer)
    for tensor in [*file.inputs, *file.outputs]:
        if tensor.dtype not in _ACTIVATION_TYPES or (tensor.scales is not None and tensor.scales.size > 1):
            problems[f"an input or output that is {tensor.dtype}, or has several scales"].append(tensor.name)
        elif tensor.is_open and tensor in file.inputs:
            problems["an input whose size is open; convert the model with a fixed one"].append(tensor.name)
    if problems:
        raise refusal(file.name, problems)
    for tensor in file.inputs:
        proto.graph.input.append(_declared(name := writer.fresh(tensor.name or "input"), tensor))
        real = name if tensor.scales is None else writer.node("DequantizeLinear", name, name, *values.steps(tensor))
        values.forms[tensor] = {False: real}
    outputs = {tensor: writer.fresh(tensor.name or "output") for tensor in file.outputs}
    for operation in file.operations:
        if problem := _add(values, operation):
            problems[problem].append(operation.outputs[0].name)
            # The operations after it are still checked.
            values.forms.update({tensor: {False: "?"} for tensor in operation.outputs})
    if missing := [each.name for each in outputs if each not in values.forms and each.cells is None]:
        problems["an output that no operation makes"] = missing
    if problems:
        raise refusal(file.name, problems)
    for tensor, name in outputs.items():
        kind, steps = ("Identity", []) if tensor.scales is None else ("QuantizeLinear", values.steps(tensor))
        writer.node(kind, name, values.get(tensor, False), *steps, output=name)
        proto.graph.output.append(_declared(name, tensor))
    return proto


def _declared(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(tensor.dtype)), tensor.shape)


def _add(values: Values, operation: Operation) -> str | None:
    """Translate an operation, or say why that cannot be done."""
    sources = [values.aliases.get(each, each) for each in operation.inputs if each]
    if operation.kind in ("DEQUANTIZE", "DENSIFY") and sources and sources[0].cells is not None:
        values.aliases.update(dict.fromkeys(operation.outputs, sources[0]))
        return None
    # The file declares every shape, so nothing needs the operations that work them out.
    is_about_shapes = operation.kind == "SHAPE" or not any(each in values.forms for each in sources)
    if is_about_shapes and all(each.dtype in ("int32", "int64") for each in operation.outputs):
        return None
    if operation.kind not in OPERATORS:
        return f"the operator {operation.kind}"
    try:
        for index, tensor in enumerate(operation.outputs):
            step = Step(values, operation, index)
            result = with_activation(step, OPERATORS[operation.kind](step))
            if tensor.scales is not None:
                steps = values.steps(tensor)
                result = step.add("DequantizeLinear", step.add("QuantizeLinear", result, *steps), *steps)
            values.forms[tensor] = {step.as_maps: result}
    except UnsupportedError as why:
        return f"{operation.kind}: {why}"
    except _MISFITS as error:
        return f"{operation.kind}: its options or shapes do not fit it: {error}"
    return None
