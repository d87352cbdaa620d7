"""Any ONNX model as a workload."""

from functools import partial
from pathlib import Path

import onnx

from hexrig_kernels.networks.binding import Model
from hexrig_kernels.networks.data.inputs import Input
from hexrig_kernels.networks.frontends.onnx.files import OnnxFile, declared_shape, read_file
from hexrig_kernels.networks.frontends.onnx.importer import import_graph, require_supported
from hexrig_kernels.networks.workload import model_format


def as_model(file: OnnxFile) -> Model:
    """Describe an ONNX file's inputs, and how its graph is made once their shapes are known."""
    inputs = [
        Input(name, declared_shape(kind), kind.tensor_type.elem_type == onnx.TensorProto.FLOAT)
        for name, kind in file.inputs.items()
    ]
    return Model(file.name, inputs, partial(import_graph, file), partial(require_supported, file))


@model_format
def onnx_model(path: Path) -> Model:
    """Read an ONNX file."""
    return as_model(read_file(path))
