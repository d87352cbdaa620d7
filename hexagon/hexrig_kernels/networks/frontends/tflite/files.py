"""Reads a .tflite file through LiteRT's published schema."""

import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from hexrig import Array, UsageError
from hexrig_kernels.window import require_addressable

_OPERATORS, _TYPES = (
    {number: name for name, number in vars(kind).items() if name.isupper()}
    for kind in (schema.BuiltinOperator, schema.TensorType)
)
_NUMBERS = ("float16", "float32", "float64", "int8", "uint8", "int16", "uint16", "int32", "int64")
# What reading past a damaged file's offsets raises.
_DAMAGE = (struct.error, IndexError, TypeError, ValueError, OverflowError)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor of the model. A constant has `cells`, and a quantised tensor has `scales` and `zeros`."""

    name: str
    shape: tuple[int, ...]
    dtype: str
    cells: Array | None
    scales: Array | None  # these two broadcast against the tensor
    zeros: Array | None
    is_open: bool  # whether the model leaves an extent open, other than the batch

    @property
    def real(self) -> Array:
        """A constant's values, as float32 unless they are plain integers."""
        assert self.cells is not None
        if self.scales is not None and self.zeros is not None:
            return np.asarray((self.cells.astype(np.int64) - self.zeros) * self.scales, np.float32)
        return self.cells.astype(np.float32) if self.cells.dtype.kind == "f" else self.cells


@dataclass(frozen=True)
class Operation:
    """One use of an operator. An optional input that is left out is None."""

    kind: str
    inputs: list[Tensor | None]
    outputs: list[Tensor]
    options: Any  # the schema's object, or the bytes of a custom operator


@dataclass(frozen=True)
class TfliteFile:
    """The model's first subgraph, which is the one that runs."""

    name: str
    inputs: list[Tensor]
    outputs: list[Tensor]
    operations: list[Operation]


def read_file(path: Path) -> TfliteFile:
    """Read a .tflite file."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if not schema.Model.ModelBufferHasIdentifier(data, 0):
        raise UsageError(f"{path} is not a TensorFlow Lite model: it starts with {data[:8]!r}.")
    try:
        return _unpacked(path.name, data)
    except _DAMAGE as error:
        raise UsageError(f"{path} is damaged or cut short: {error}") from None


def _unpacked(name: str, data: bytes) -> TfliteFile:
    model = schema.ModelT.InitFromPackedBuf(data, 0)
    graph = model.subgraphs[0]
    tensors = [_tensor(each, model.buffers[each.buffer], data) for each in graph.tensors]
    operations = []
    for each in graph.operators or []:
        code = model.operatorCodes[each.opcodeIndex]
        # Codes up to 127 may be in the older field alone.
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        kind, options = _OPERATORS.get(number, f"number {number}"), each.builtinOptions
        if kind == "CUSTOM":
            kind, options = _text(code.customCode), bytes(_listed(each.customOptions))
        inputs = [tensors[index] if index >= 0 else None for index in _listed(each.inputs)]
        operations.append(Operation(kind, inputs, [tensors[index] for index in _listed(each.outputs)], options))
    inputs, outputs = ([tensors[index] for index in _listed(each)] for each in (graph.inputs, graph.outputs))
    return TfliteFile(name, list(inputs), list(outputs), operations)


def _listed(vector: Any) -> list[Any]:
    return [] if vector is None else list(np.asarray(vector).tolist())


def _text(raw: bytes | None) -> str:
    return (raw or b"").decode(errors="replace")


def _tensor(tensor: Any, buffer: Any, data: bytes) -> Tensor:
    shape, dtype = tuple(_listed(tensor.shape)), _TYPES.get(tensor.type, "unknown").lower()
    require_addressable(tensor=math.prod(shape))
    # A large model keeps its constants after the flatbuffer.
    raw = data[buffer.offset : buffer.offset + buffer.size] if buffer.offset > 1 else buffer.data
    cells = scales = zeros = None
    if raw is not None and len(raw) and dtype in _NUMBERS:
        cells = np.frombuffer(raw, np.dtype(dtype).newbyteorder("<"))
        cells = _densified(cells, shape, tensor.sparsity) if tensor.sparsity else cells.reshape(shape)
    if (steps := tensor.quantization) and _listed(steps.scale) and "int" in dtype:
        layout = [1] * len(shape)
        if len(steps.scale) > 1:
            # Old converters give a depthwise layer's bias the axis of its weights.
            layout[min(steps.quantizedDimension, len(shape) - 1)] = -1
        scales = np.reshape(steps.scale, layout)
        zeros = np.broadcast_to(_listed(steps.zeroPoint) or 0, scales.size).reshape(layout)
        np.broadcast_to(scales, shape)
    return Tensor(_text(tensor.name), shape, dtype, cells, scales, zeros, -1 in _listed(tensor.shapeSignature)[1:])


def _densified(values: Array, shape: tuple[int, ...], sparsity: Any) -> Array:
    """Each level of the traversal is dense, or lists its indices for each place in the levels before it."""
    order, blocked = _listed(sparsity.traversalOrder), _listed(sparsity.blockMap)
    places = np.zeros((1, 0), int)
    for level in sparsity.dimMetadata:
        if level.format == schema.DimensionType.DENSE:
            counts, indices = level.denseSize, np.tile(np.arange(level.denseSize), len(places))
        else:
            counts, indices = np.diff(_listed(level.arraySegments.values)), np.array(_listed(level.arrayIndices.values))
        places = np.column_stack([places.repeat(counts, 0), indices.astype(int)])
    axes = [places[:, order.index(axis)] for axis in range(len(shape))]
    for inner, axis in enumerate(blocked, len(shape)):
        axes[axis] = axes[axis] * sparsity.dimMetadata[order.index(inner)].denseSize + places[:, order.index(inner)]
    dense = np.zeros(shape, values.dtype)
    dense[tuple(axes)] = values
    return dense
