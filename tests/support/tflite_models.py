"""Small TensorFlow Lite models, written through the schema, and LiteRT's results for them."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter


class Model:
    def __init__(self):
        self.graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self.model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()])

    def tensor(self, shape, dtype="float32", scale=None, zero=0, axis=0):
        kind, name = getattr(schema.TensorType, dtype.upper()), f"v{len(self.graph.tensors)}"
        self.graph.tensors.append(tensor := schema.TensorT(shape=list(shape), type=kind, name=name))
        if scale is not None:
            scales = np.atleast_1d(scale).tolist()
            steps = {"scale": scales, "zeroPoint": [zero] * len(scales), "quantizedDimension": axis}
            tensor.quantization = schema.QuantizationParametersT(**steps)
        return len(self.graph.tensors) - 1

    def input(self, *arguments, **steps):
        self.graph.inputs.append(self.tensor(*arguments, **steps))
        return self.graph.inputs[-1]

    def constant(self, values, **steps):
        """A list is of int32."""
        values = np.array(values, np.int32) if isinstance(values, list | int) else np.asarray(values)
        index = self.tensor(values.shape, values.dtype.name, **steps)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        return index

    def add(self, kind, inputs, outputs, options=None, **fields):
        """`options` names the schema's table, or is the bytes of a custom operator. Returns the first output."""
        is_custom = not hasattr(schema.BuiltinOperator, kind)
        number = getattr(schema.BuiltinOperator, "CUSTOM" if is_custom else kind)
        code = schema.OperatorCodeT(min(number, 127), kind if is_custom else None, 1, number)
        operator = schema.OperatorT(len(self.model.operatorCodes), list(inputs), list(outputs))
        if is_custom:
            operator.customOptions = list(options or b"")
        elif options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return outputs[0]

    def save(self, folder, *outputs):
        self.graph.outputs = list(outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        (folder / "model.tflite").write_bytes(builder.Output())
        return folder / "model.tflite"


def litert(path, *inputs):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    for details, values in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(details["index"], values)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]
