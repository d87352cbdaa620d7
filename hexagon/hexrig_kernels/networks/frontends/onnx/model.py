"""Any ONNX model as a workload."""

from functools import partial
from pathlib import Path

from hexrig_kernels.networks.binding import Model
from hexrig_kernels.networks.frontends.onnx.files import OnnxFile, read_file
from hexrig_kernels.networks.frontends.onnx.importer import import_graph, require_supported
from hexrig_kernels.networks.frontends.onnx.interface import integer_outputs
from hexrig_kernels.networks.workload import model_format


def as_model(file: OnnxFile) -> Model:
    """Describe an ONNX file's inputs, and how its graph is made once their shapes are known."""
    return Model(
        file.name,
        list(file.described_inputs.values()),
        partial(import_graph, file),
        partial(require_supported, file),
        output_types=integer_outputs(file.proto.graph),
    )


@model_format
def onnx_model(path: Path) -> Model:
    """Read an ONNX file."""
    return as_model(read_file(path))
