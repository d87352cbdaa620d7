"""Reads an ONNX file and brings it to the opset that the operators' readers know."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import inliner

from hexrig import UsageError
from hexrig_kernels.networks.data.inputs import Input
from hexrig_kernels.networks.frontends.onnx.interface import describe_input
from hexrig_kernels.networks.frontends.onnx.protos import ONNX_DOMAINS
from hexrig_kernels.networks.frontends.onnx.quantized import as_qdq

OLDEST_OPSET = 7
# Later opsets only add types and attributes to the supported operators.
CONVERTED_OPSET = 22


@dataclass(frozen=True)
class OnnxFile:
    """A model, at the opset that it could be brought to."""

    name: str
    proto: onnx.ModelProto
    opset: int
    conversion_failure: str | None = None

    @property
    def inputs(self) -> dict[str, onnx.TypeProto]:
        """The inputs that a caller gives. Old models list their weights among them too."""
        weights = {tensor.name for tensor in self.proto.graph.initializer}
        return {value.name: value.type for value in self.proto.graph.input if value.name not in weights}

    @cached_property
    def described_inputs(self) -> dict[str, Input]:
        """The same inputs, with what the model does with those of integers."""
        return {name: describe_input(self.proto.graph, name, kind) for name, kind in self.inputs.items()}


def read_file(path: Path) -> OnnxFile:
    """Read an ONNX file, and upgrade it."""
    try:
        proto = onnx.load(path, format="protobuf")
    except (OSError, ValueError, DecodeError, onnx.checker.ValidationError) as error:
        raise UsageError(f"Cannot read {path} as an ONNX model: {error}") from None
    return upgrade(path.name, proto)


def upgrade(name: str, proto: onnx.ModelProto) -> OnnxFile:
    """Inline a model's functions, and convert it to the opset that the readers know."""
    opset = max((entry.version for entry in proto.opset_import if entry.domain in ONNX_DOMAINS), default=0)
    newest = onnx.defs.onnx_opset_version()
    if not proto.graph.output:
        raise UsageError(f"{name} holds no graph with outputs.")
    if not OLDEST_OPSET <= opset <= newest:
        raise UsageError(f"{name} uses opset {opset}. Opsets {OLDEST_OPSET} to {newest} are supported.")
    if proto.functions:
        proto = inliner.inline_local_functions(proto)
    if opset >= CONVERTED_OPSET:
        return OnnxFile(name, as_qdq(proto), opset)
    # From IR version 4 on, the weights that the converter adds need not be inputs.
    proto.ir_version = max(proto.ir_version, 4)
    # Before opset 22, a ceil-mode pool was declared with one window more than runtimes give it.
    del proto.graph.value_info[:]
    for output in proto.graph.output:
        output.type.tensor_type.ClearField("shape")
    try:
        return OnnxFile(name, as_qdq(onnx.version_converter.convert_version(proto, CONVERTED_OPSET)), CONVERTED_OPSET)
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        return OnnxFile(name, proto, opset, f"onnx cannot convert it from opset {opset}: {error}")
